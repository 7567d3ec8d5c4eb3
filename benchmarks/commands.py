"""Times every command through the command line, the zipapp, the Python API and the notebook's magic.

python benchmarks/commands.py SMALL LARGE [envdoctor.pyz]

SMALL and LARGE are healthy environments with NumPy, of this Python's version. Each cell is the median in seconds, on
the small one and on the large one. The API and the magic are timed from before `import envdoctor`.
Let no installer run meanwhile: a new hard link to one of their files makes the doctor's cache stale.
"""

import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
DOCTOR = str(Path(sys.executable).with_name("envdoctor"))
ROUNDS = 3
FIRST = "check, first"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 2, in <module>\n    np.float_\n'
    "AttributeError: `np.float_` was removed in the NumPy 2.0 release. Use `np.float64` instead.\n"
)
LOG_LINES = (10, 100_000)  # of a training's progress, before the traceback
# The command line, the call of the API, and the magic's line. ENV stands for the environment.
COMMANDS = {
    FIRST: ("check ENV", "check(everything=True)", ""),
    "check, repeated": ("check ENV", "check(everything=True)", ""),
    "check --for": ("check ENV --for train.py", "check(program='train.py')", "--for train.py"),
    "explain": ("explain crash.log --env ENV", "explain(open('crash.log').read())", None),
    "report": ("report ENV", "report()", None),
    "snapshot": ("snapshot ENV -o now.json", None, None),
    "snapshot, as requirements": ("snapshot ENV --format requirements -o requirements.txt", None, None),
    "check requirements.txt": ("check requirements.txt", None, None),
    "check Dockerfile": ("check Dockerfile --driver 535 --gpu A100", None, None),
    "diff": ("diff now.json ENV", None, None),
    "run": ("run -- ENV/bin/python -S train.py", None, None),
    "fix, nothing to do": ("fix ENV --for train.py", None, None),
    "rules": ("rules", None, None),
}
# The examined Python borrows the doctor and IPython from this one, after its own packages.
INSIDE = """
import sys, time
sys.path += {paths!r}
{before}
started = time.perf_counter()
{timed}
print(time.perf_counter() - started)
"""
SHELL = "from IPython import InteractiveShell\nshell = InteractiveShell()"


def outside(start, line, environment):
    argv = [*start, *(word.replace("ENV", environment) for word in line.split())]
    started = time.perf_counter()
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode in (0, 1), (argv, done.stderr)
    return time.perf_counter() - started


def inside(before, timed, environment):
    code = INSIDE.format(paths=[str(CHECKOUT), sysconfig.get_path("purelib")], before=before, timed=timed)
    done = subprocess.run([f"{environment}/bin/python", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def ways(zipapp):
    """Return, by name, a function that times a command in an environment, and which spelling of it that takes."""
    magic = "shell.run_line_magic('load_ext', 'envdoctor'); repr(shell.run_line_magic('envdoctor', {!r}))"
    return {
        "command line": (lambda line, where: outside([DOCTOR], line, where), 0),
        "zipapp": (lambda line, where: outside([sys.executable, zipapp], line, where), 0),
        "Python API": (lambda call, where: inside("", f"import envdoctor; repr(envdoctor.{call})", where), 1),
        "magic": (lambda line, where: inside(SHELL, magic.format(line), where), 2),
    }


def column(timed, spelling, environment):
    cache = Path(os.environ["XDG_CACHE_HOME"], "envdoctor")
    shutil.rmtree(cache, ignore_errors=True)
    cache.mkdir(parents=True)  # the zipapp uses the cache only if it is there
    return {
        name: statistics.median(timed(spellings[spelling], environment) for _ in range(1 if name == FIRST else ROUNDS))
        for name, spellings in COMMANDS.items()
        if spellings[spelling] is not None
    }


def main(environments, zipapp):
    with tempfile.TemporaryDirectory() as scratch:
        if zipapp is None:
            zipapp = f"{scratch}/envdoctor.pyz"
            subprocess.run([sys.executable, CHECKOUT / "tools/build_pyz.py", zipapp], check=True, capture_output=True)
        os.mkdir(f"{scratch}/project")
        os.chdir(f"{scratch}/project")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update({f"XDG_{name}_HOME": f"{scratch}/{name}" for name in ("CACHE", "STATE")})
        os.environ.update(PYTHONPYCACHEPREFIX=f"{scratch}/bytecode", IPYTHONDIR=f"{scratch}/ipython")
        Path("train.py").write_text("def train():\n    import numpy\n")
        Path("Dockerfile").write_text("FROM python:3.11-slim\nCOPY . .\nRUN pip install -r requirements.txt\n")
        columns = {name: [] for name in ways(zipapp)}
        for number, (environment, lines) in enumerate(zip(environments, LOG_LINES, strict=True)):
            Path("crash.log").write_text("".join(f"step {n}: loss 0.25\n" for n in range(lines)) + TRACEBACK)
            for name, (timed, spelling) in ways(zipapp).items():
                if number == 0:  # so that no first check compiles the doctor
                    timed(COMMANDS[FIRST][spelling], environment)
                columns[name].append(column(timed, spelling, environment))
    print(f"| Command | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name in COMMANDS:
        cells = ("; ".join(f"{one[name]:.2f}" for one in sizes if name in one) for sizes in columns.values())
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    paths = [os.path.abspath(path) for path in sys.argv[1:]]
    main(paths[:2], paths[2] if paths[2:] else None)
