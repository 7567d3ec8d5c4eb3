"""The command as a process of its own, in unkind places."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from envdoctor.targets.local import LocalView
from tests.environments import Environment, brief, write_files

DOCTOR = str(Path(sys.executable).with_name("envdoctor"))
AUDITED = """
import sys
seen = []
def hook(event, args):
    if event.startswith("socket.") or (event == "open" and isinstance(args[2], int) and args[2] & 3):
        seen.append((event, str(args[0])))
sys.addaudithook(hook)
from envdoctor.cli.main import main
main(sys.argv[1:])
print(seen, file=sys.stderr)
"""


def run(*argv, **variables):
    return subprocess.run(list(map(str, argv)), env=os.environ | variables, capture_output=True, text=True, timeout=60)


def tree(folder):
    return {path: path.lstat().st_mtime_ns for path in Path(folder).rglob("*")}


def test_a_check_writes_nothing_opens_no_socket_and_runs_nothing_of_the_target(env, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    env.install("alpha", "1.0", {"alpha.py": trap, "alpha.pth": "import alpha"})
    write_files(".", {"train.py": trap})
    before = tree(tmp_path) | tree(".")
    done = run(sys.executable, "-B", "-c", AUDITED, "check", env, "--no-cache")
    assert "No problems" in done.stdout
    assert set(eval(done.stderr)) <= {("open", os.devnull)}
    assert tree(tmp_path) | tree(".") == before


@pytest.mark.parametrize(
    ("argument", "redirect"), [("rules", ">&-"), ("rules", ">/dev/full"), ("--help", ">/dev/full")]
)
def test_a_closed_or_full_output_is_a_plain_error(argument, redirect):
    script = f'"$0" -m envdoctor {argument} {redirect}'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("envdoctor: cannot write to standard output: ")


def test_fifos_loops_and_odd_names(tmp_path, monkeypatch):
    env = Environment(tmp_path / "env")
    env.install("core", "2.0", {"core.py": "", "core_data/one.py": ""})
    env.install("front", "1.0", {"front.py": "from core import old"})
    os.remove(env.site / "core_data/one.py")
    for path in (env.site / "core_data/one.py", "train.py", "setup.py", "pyproject.toml"):
        os.mkfifo(path)
    os.symlink("loop", env.site / "loop")
    os.symlink(".", "again")
    write_files(".", {"__init__.py": "", os.fsdecode(b"caf\xe9.py"): "import front"})
    moved = env.prefix.rename(tmp_path / os.fsdecode(b"my env \xff'$x"))
    for form in ("text", "json", "sarif"):
        done = run(
            DOCTOR, "check", moved, "--format", form, LANG="C", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0"
        )
        assert (done.returncode, done.stderr) == (1, "")
        assert "missing-name" in done.stdout


def test_what_cannot_be_read_is_not_taken_for_fine(env, doctor, monkeypatch):
    env.install("core", "2.0", {"core/__init__.py": "old = 1"})
    env.install("front", "1.0", {"front.py": "from core import old"})
    real = LocalView.listdir

    def listdir(view, path):
        if path.endswith("/core"):
            raise PermissionError(13, "Permission denied")
        return real(view, path)

    monkeypatch.setattr(LocalView, "listdir", listdir)  # root, who runs many a CI, may read anything
    report = doctor("check", env, "--format", "json").json()
    assert report["findings"] == []
    assert "core cannot be read" in report["skipped"][0]["reason"]


@pytest.mark.parametrize("start", [[DOCTOR], [sys.executable, "-m", "envdoctor"]])
def test_a_project_that_shadows_our_modules(env, start):
    write_files(
        ".", {f"{name}.py": "raise SystemExit(9)" for name in ("packaging", "rich", "json", "argparse", "distro")}
    )
    done = run(*start, "check", env, "--format", "json")
    assert {finding["rule"] for finding in json.loads(done.stdout)["findings"]} == {"shadowed-package"}


def test_a_closed_pipe(env):
    child = subprocess.Popen([DOCTOR, "snapshot", env.python], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == (b"", 141)


def test_ctrl_c_leaves_no_child(tmp_path):
    # More than a pipe holds, so the doctor is waiting for it by the time that the file is written.
    write_files(tmp_path, {"python": f"#!/bin/sh\nhead -c 200000 /dev/zero\necho $$ >{tmp_path}/pid\nexec sleep 99\n"})
    (tmp_path / "python").chmod(0o755)
    child = subprocess.Popen([DOCTOR, "check", tmp_path / "python"], stderr=subprocess.PIPE)
    while not (tmp_path / "pid").exists() or not (tmp_path / "pid").read_text():
        time.sleep(0.02)
    child.send_signal(signal.SIGINT)
    assert (child.stderr.read(), child.wait()) == (b"", 130)
    assert not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}")


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_of_80_columns(env, variables, coloured):
    env.install("front", "1.0", requires=["a-package-with-a-long-name>=1.0,<2", "and-another-with-a-long-name"])
    leader, follower = pty.openpty()
    plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    subprocess.run([DOCTOR, env.python], stdout=follower, env=plain | {"TERM": "xterm", "COLUMNS": "80"} | variables)
    text = os.read(leader, 1 << 16).decode()
    assert ("\x1b[" in text) == coloured
    assert coloured or all(len(line) <= 80 for line in text.splitlines() if str(env) not in line)


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, lambda path: Path(path).write_bytes(bytes(range(256)))])
def test_a_target_that_cannot_be_read_gets_one_line(doctor, make):
    make("target")
    result = doctor("check", "target")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert "target" in result.err


def test_a_bug_of_ours_is_shown_and_the_rest_still_reports(doctor, env, monkeypatch):
    env.install("front", "1.0", requires=["absent"])
    monkeypatch.delenv("ENVDOCTOR_DEBUG")
    monkeypatch.setattr("envdoctor.probes.installed.probe_cuda", lambda context: 1 / 0)
    result = doctor("check", env, "--format", "json")
    assert (result.status, brief(result.json()["findings"])) == (
        2,
        [("broken-requirement", "warning", "front", "absent")],
    )
    assert "ZeroDivisionError" in result.json()["skipped"][0]["reason"]


def test_file_operations_are_few_and_data_is_never_crawled(env, doctor, monkeypatch):
    modules = {f"alpha/m{number}.py": "import os" for number in range(200)}
    env.install("alpha", "1.0", {"alpha/__init__.py": "from . import m1", **modules})
    write_files(".", {"train.py": "import alpha, data", **{f"data/images/{number}.png": "" for number in range(50)}})
    asked = Counter()
    for name in ("stat", "listdir", "read", "map"):
        real = getattr(LocalView, name)
        monkeypatch.setattr(LocalView, name, lambda *given, real=real: asked.update([given[1]]) or real(*given))
    doctor("check", env, "--no-cache")
    assert not [path for path in asked if "images" in path]
    assert sum(count for path, count in asked.items() if "/alpha/" in path) < 10


def test_help_imports_next_to_nothing():
    done = run(sys.executable, "-X", "importtime", DOCTOR, "--help")
    assert "usage: envdoctor" in done.stdout
    assert not {"argparse", "typing", "dataclasses", "rich"} & set(done.stderr.split())
