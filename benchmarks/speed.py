"""Times the doctor against the commands that people already wait for, side by side on one environment.

python benchmarks/speed.py ENV [VLLM] [--brief]

ENV is the lab's healthy-torch-and-tensorflow, and VLLM an environment after `pip install vllm`.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DOCTOR = str(Path(sys.executable).with_name("envdoctor"))
ROUNDS = 5
SLOW_ROUNDS = 3  # against the imports, which take ten seconds
TRAINING = """
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))

    def forward(self, x):
        return self.layers(x)

def main():
    x = np.random.default_rng(0).normal(size=(64, 8)).astype(np.float32)
    data = DataLoader(TensorDataset(torch.from_numpy(x), torch.randint(2, (64,))), batch_size=8, shuffle=True)
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3)
    for epoch in range(3):
        for inputs, labels in data:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        schedule.step()
    torch.save(model.state_dict(), "model.pt")

if __name__ == "__main__":
    raise SystemExit(main())
"""


def seconds(command, variables):
    started = time.perf_counter()
    done = subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    assert done.returncode in ((0, 1) if DOCTOR in command else (0,)), command  # 1: it found errors
    return time.perf_counter() - started


def in_turns(steps, variables, rounds):
    """Return each step's median time. They run in turns, so that a busy moment slows all.

    A step is a command, with a function that prepares for it. The first round only warms the caches.
    """
    times = [[(before(), seconds(command, variables))[1] for command, before in steps] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def nothing():
    pass


def against(one, other):
    return f"{one / other:.2f}x ({one:.3f} s against {other:.3f} s)"


def ratio(ours, theirs, variables, rounds=ROUNDS):
    return against(*in_turns([(ours, nothing), (theirs, nothing)], variables, rounds))


def private_kb(pid):
    """Of a process and its children. Mapped files are not counted."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss_Anon")) + sum(map(private_kb, children))


def peak_megabytes(command, variables):
    child, peak = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL), 0
    while child.poll() is None:
        peak = max(peak, private_kb(child.pid))
        time.sleep(0.02)
    return peak // 1024


def file_operations(arguments, variables):
    """As Python's own calls count them. Each is a round trip on a cluster's file system."""
    script = (
        "import os, sys\nfrom envdoctor.cli.main import main\ncount = [0]\n"
        "def counted(call):\n    return lambda *a, **k: (count.append(1), call(*a, **k))[1]\n"
        "for name in ('stat', 'lstat', 'open', 'scandir', 'listdir', 'readlink'):\n"
        "    setattr(os, name, counted(getattr(os, name)))\n"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "main(sys.argv[1:])\nprint(len(count))"
    )
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=variables, capture_output=True, text=True)
    return int(done.stdout.split()[-1])


def cost_of_calls(environment, variables, program=TRAINING):
    """What the call-time pass adds to a first `check --for`. Both are timed in one process, in CPU seconds."""
    script = (
        "import sys, time\nimport envdoctor.probes.imports as probe\nfrom envdoctor.cli.main import main\n"
        "def timed(*arguments, call=probe.probe_calls):\n"
        "    global spent\n    spent = -time.process_time()\n    faults = call(*arguments)\n"
        "    spent += time.process_time()\n    return faults\n"
        "probe.probe_calls = timed\nmain(sys.argv[1:])\nprint(spent, time.process_time() - spent)"
    )
    Path(".program").mkdir(exist_ok=True)
    Path(".program/train.py").write_text(program)
    command = [sys.executable, "-c", script, "check", environment, "--no-cache", "--for", ".program/train.py"]
    runs = [subprocess.run(command, env=variables, capture_output=True, text=True) for _ in range(ROUNDS + 1)][1:]
    calls, rest = (statistics.median(float(run.stdout.split()[index]) for run in runs) for index in (-2, -1))
    return f"{calls / rest:.0%} ({calls:.2f} s on top of {rest:.2f} s)"


def lay_out(site, name, files, metadata=""):
    info = f"{name}-1.0.dist-info"
    files = {**files, f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n{metadata}"}
    files[f"{info}/RECORD"] = "".join(f"{path},,{len(text)}\n" for path, text in files.items())
    for path, text in files.items():
        (site / path).parent.mkdir(exist_ok=True)
        (site / path).write_text(text)


def generated(folder, packages, modules=40):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(Path(folder).glob("lib/python*/site-packages"))
    body = "import os\nfrom p0 import m0\n" + "def function(value):\n    return value + 1\n" * 50
    for number in range(packages):
        files = {f"p{number}/m{module}.py": body for module in range(modules)}
        files[f"p{number}/__init__.py"] = f"import p{number // 2}\n" + "".join(
            f"from . import m{m}\n" for m in range(modules)
        )
        lay_out(site, f"p{number}", files, f"Requires-Dist: p{number // 2}>=1\n")
    return [DOCTOR, "check", "--no-cache", folder]


def against_imports(environment, statement, variables, *, changes):
    """Time a first check, and with `changes` the later ones that cannot use the whole result."""
    copy, count = os.path.abspath(".copy"), itertools.count()

    def empty_cache():
        Path("train.py").unlink(missing_ok=True)
        shutil.rmtree(f"{variables['XDG_CACHE_HOME']}/envdoctor", ignore_errors=True)

    def relink():  # as uv links files from its cache
        subprocess.run(["sh", "-c", 'rm -rf "$2"; cp -al "$1" "$2"', "-", environment, copy], check=True)

    def install():
        name = f"small{next(count)}"
        lay_out(next(Path(copy).glob("lib/python*/site-packages")), name, {f"{name}.py": "import json, math, os, re\n"})

    def edit():
        Path("train.py").write_text(f"{TRAINING}# {next(count)}\n")

    first = [DOCTOR, "check", environment]
    steps = {"first check": (first, empty_cache)}
    later = {"in a second environment": relink, "after one small install": install, "after editing a script": edit}
    steps |= {label: ([DOCTOR, "check", copy], change) for label, change in later.items() if changes}
    imports = [f"{environment}/bin/python", "-c", statement], nothing
    theirs, *ours = in_turns([imports, *steps.values()], variables, SLOW_ROUNDS)
    print(f"against `{statement}`, on {len(os.sched_getaffinity(0))} CPUs")
    for label, time_taken in zip(steps, ours, strict=True):
        print(f"  {label}:", against(time_taken, theirs))
    empty_cache()
    print("  peak private memory of a first check, workers included:", peak_megabytes(first, variables), "MB")


def cost_of_report(folder, variables):
    """On 500 packages, of which 20 import a name that is not there."""
    generated(folder, 480, modules=2)
    site = next(Path(folder).glob("lib/python*/site-packages"))
    for number in range(20):
        lay_out(site, f"broken{number}", {f"broken{number}.py": f"from p{number} import gone{number}\n"})
    return ratio(*([DOCTOR, command, "--no-cache", folder] for command in ("report", "check")), variables)


def main(environment, vllm, brief):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        variables |= {"XDG_CACHE_HOME": f"{scratch}/.cache", "XDG_STATE_HOME": f"{scratch}/.state"}
        variables |= {"PYTHONPYCACHEPREFIX": f"{scratch}/.bytecode", "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
        check, pip_check = [DOCTOR, "check", environment], [f"{environment}/bin/python", "-m", "pip", "check"]
        against_imports(environment, "import torch, tensorflow", variables, changes=True)
        print("repeated check, against pip check:", ratio(check, pip_check, variables, 15))
        if vllm:
            against_imports(vllm, "from vllm import LLM", variables, changes=False)
        if brief:
            return
        print("report, against check:", cost_of_report(f"{scratch}/.broken", variables))
        print("the call-time pass adds to a first check --for:", cost_of_calls(environment, variables))
        print("--help, against starting Python:", ratio([DOCTOR, "--help"], [sys.executable, "-c", ""], variables, 30))
        counts = (file_operations([*check[1:], *flags], variables) for flags in (["--no-cache"], []))
        print("file operations: {} without the cache, {} with it".format(*counts))
        small, large = generated(f"{scratch}/.small", 200), generated(f"{scratch}/.large", 2000)
        growth = peak_megabytes(large, variables) / peak_megabytes(small, variables)
        print(f"ten times the packages and files: time {ratio(large, small, variables, 3)}, memory {growth:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("environment", type=os.path.abspath)
    parser.add_argument("vllm", type=os.path.abspath, nargs="?")
    parser.add_argument("--brief", action="store_true", help="only first and later checks, and their memory")
    main(**vars(parser.parse_args()))
