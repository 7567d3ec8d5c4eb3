"""Times all the smoke tests of a program against the slowest of them alone.

python benchmarks/smoke.py ENV      ENV has torch, ninja and setuptools, as the lab's healthy-compile-cpu does
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DOCTOR = str(Path(sys.executable).with_name("envdoctor"))
START = "import torch\nimport torch.distributed\nimport torch.utils.cpp_extension\nimport torch.utils.data\n"
USES = {
    "torch_compile": "torch.compile(torch.sin)(torch.ones(4))",
    "build_extension": "torch.utils.cpp_extension.load_inline('seven', 'int f() { return 7; }', functions='f')",
    "all_reduce": "torch.distributed.init_process_group()",
    "data_loader": "torch.utils.data.DataLoader([1], num_workers=2)",
}


def smoke(environment, uses):
    """Return what --smoke adds to a repeated check, and each test's own time."""
    Path("train.py").write_text(START + "\n".join(uses))
    check = [DOCTOR, "check", environment, "--for", "train.py", "--format", "json"]
    seconds = []
    for flags in ([], [], ["--smoke"]):
        started = time.perf_counter()
        done = subprocess.run([*check, *flags], capture_output=True, check=True)
        seconds.append(time.perf_counter() - started)
    tests = json.loads(done.stdout)["smoke"]
    assert all(test["outcome"] == "passed" for test in tests), tests
    return seconds[2] - seconds[1], {test["test"]: test["seconds"] for test in tests}


def main(environment):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/.cache"
        whole, each = smoke(environment, USES.values())
        slowest = max(USES, key=each.get)
        alone = smoke(environment, [USES[slowest]])[1][slowest]
        print(f"{len(each)} tests on {os.cpu_count()} CPUs:", ", ".join(f"{name} {each[name]} s" for name in each))
        print(f"--smoke, against its slowest test in that run: {whole / each[slowest]:.2f}x")
        print(f"--smoke, against that test alone: {whole / alone:.2f}x ({whole:.1f} s against {alone:.1f} s)")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
