"""Time `envdoctor fix -- CMD` against one run of the command and one check. Needs uv, and a package index.

    python benchmarks/fix.py [--new] [CASE...]

With --new it times `fix --new` against uv's install of the final set and one run. That needs Pythons 3.7 to 3.13.
Each case is fixed once to fill uv's cache, and is then timed. CPU time counts every child process.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = {
    "numpy-inf": (["numpy==2.2.6"], "import numpy\ndef best(): return numpy.Inf\nbest()"),
    "scipy-simps": (["scipy==1.15.3", "numpy==1.26.4"], "from scipy.integrate import simps"),
    "pandas-append": (["pandas==2.2.3", "numpy==1.26.4"], "import pandas\npandas.DataFrame().append({}, True)"),
    "httpx-proxies": (["openai==1.40.0", "httpx==0.28.1"], "import openai\nopenai.OpenAI(api_key='unused')"),
    "gym-step": (
        ["gym==0.26.2", "numpy==1.26.4"],
        "import gym\nenv = gym.make('CartPole-v1')\nenv.reset()\na, b, c, d = env.step(0)",
    ),
}
PROJECTS = {
    "current": (["numpy", "scipy"], "import scipy.stats\nscipy.stats.norm.fit([1, 2, 3])"),
    "old-pins": (
        ["numpy==1.19.5", "scikit-learn==0.24.2"],
        "import sklearn.svm\nsklearn.svm.SVC().fit([[0], [1]], [0, 1])",
    ),
    "half-pinned": (["pandas==1.5.3"], "import pandas\npandas.DataFrame({'a': [1]}).describe()"),
    "removed-name": (["scipy"], "from scipy.integrate import simps\nsimps([1, 2, 3])"),
    "old-wheel-only": (["scikit-learn"], "from sklearn.datasets import load_boston\nload_boston()"),
}
DOCTOR = [sys.executable, "-m", "envdoctor"]


def timed(argv, folder, status):
    """Return wall and CPU seconds."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    done = subprocess.run(argv, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode not in status:
        sys.exit(f"{argv} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(requirements, code):
    """Return the times of one run, one first check, and one fix that is applied."""
    with tempfile.TemporaryDirectory() as folder:
        python = f"{folder}/.venv/bin/python"
        timed(["uv", "venv", "--python", sys.executable, ".venv"], folder, [0])
        timed(["uv", "pip", "install", "--python", python, *requirements], folder, [0])
        Path(folder, "train.py").write_text(code)
        timed([*DOCTOR, "fix", "--yes", "--", python, "train.py"], folder, [0])
        timed([python, "train.py"], folder, [0])  # which compiles what the next run imports
        run = timed([python, "train.py"], folder, [0])
        timed([*DOCTOR, "fix", python, "--undo", "--yes"], folder, [0])
        timed([python, "train.py"], folder, [1])
        check = timed([*DOCTOR, "check", python, "--no-cache"], folder, [0, 1])
        return run, check, timed([*DOCTOR, "fix", "--yes", "--", python, "train.py"], folder, [0])


def measure_new(requirements, code):
    """Return the times of one run, a plain install of what was verified, and one `fix --new`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "requirements.txt").write_text("\n".join(requirements))
        Path(folder, "train.py").write_text(code)
        fix = [*DOCTOR, "fix", "--new", ".venv", "--yes", "--format", "json", "--", "python", "train.py"]
        made = json.loads(subprocess.run(fix, cwd=folder, capture_output=True, check=True).stdout)
        python, pins = (
            os.path.realpath(f"{folder}/.venv/bin/python"),
            [f"{c['package']}=={c['to']}" for c in made["changes"]],
        )
        shutil.rmtree(f"{folder}/.venv")
        script = 'uv venv --python "$0" plain && uv pip install --python plain "$@"'
        install = timed(["sh", "-c", script, python, *pins], folder, [0])
        return timed(["plain/bin/python", "train.py"], folder, [0]), install, timed(fix, folder, [0])


def main():
    names = [word for word in sys.argv[1:] if word != "--new"]
    cases, way, other = (PROJECTS, measure_new, "install") if "--new" in sys.argv else (CASES, measure, "check")
    ratios = []
    print(f"{'wall s / CPU s':16}{'run':>14}{other:>14}{'fix':>14}{f'fix/(run+{other})':>18}")
    for name in names or cases:
        run, check, fix = way(*cases[name])
        ratios.append([fix[kind] / (run[kind] + check[kind]) for kind in (0, 1)])
        cells = (f"{wall:.1f} / {cpu:.1f}" for wall, cpu in (run, check, fix, ratios[-1]))
        print(f"{name:16}" + "{:>14}{:>14}{:>14}{:>18}".format(*cells), flush=True)
    wall, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"median: {wall:.1f} times in wall time, {cpu:.1f} times in CPU time")


if __name__ == "__main__":
    main()
