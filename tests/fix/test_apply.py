"""Applying a change, with a real uv that is really interrupted after it has replaced one of two packages."""

import contextlib
import errno
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envdoctor.fix.apply.journal import Entry, Journal
from envdoctor.fix.resolve.sources import find_uv
from tests.fix.local_index import contents

# In the real environment it installs the first package only, and then does what the test asks.
UV = """#!/bin/bash
if [[ " $* " == *" {python} "* && $2 == install ]]; then
    {uv} "${{@:1:$#-1}}"
    echo $$ >{marker}.new && mv {marker}.new {marker}
    {then}
fi
exec {uv} "$@"
"""


@pytest.fixture
def broken(index, env):
    """The fix replaces two packages, and one of them loses a folder and gains another."""
    index.publish("arrays", "1.0", files={"arrays/__init__.py": "flag = 1", "arrays/old/a.py": ""}, years_ago=2)
    index.publish("arrays", "2.0", files={"arrays/__init__.py": "", "arrays/new/b.py": ""})
    index.publish("plots", "1.0", years_ago=2)
    index.publish("plots", "2.0", requires=["arrays>=2"])
    index.install(env, arrays="2.0", plots="2.0")
    Path("train.py").write_text("from arrays import flag")
    return contents(env)


@pytest.fixture
def half_way(broken, env, tmp_path, monkeypatch):
    """Starts `fix --yes` in a process, and returns it when the environment is half changed."""
    marker, started = tmp_path / "half-way", []

    def start(then):
        wrapper = tmp_path / "bin" / "uv"
        wrapper.parent.mkdir()
        wrapper.write_text(UV.format(python=env.python, uv=find_uv(), marker=marker, then=then))
        wrapper.chmod(0o755)
        variables = {**os.environ, "PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
        argv = [sys.executable, "-m", "envdoctor", "fix", str(env), "--yes"]
        # A shell starts a background job with SIGINT ignored. A child inherits that, but not a handler.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(
            subprocess.Popen(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        signal.signal(signal.SIGINT, earlier)
        while not marker.exists():
            assert started[0].poll() is None or marker.exists(), started[0].stdout.read()
            time.sleep(0.02)
        return started[0], int(marker.read_text())

    yield start
    for child in started:
        child.kill()
        child.wait()
        child.stdout.close()


def test_undo_restores_the_exact_files_without_an_index(broken, fix, env, index, doctor):
    assert fix("--yes")["moved"] == {"arrays": "1.0", "plots": "1.0"}
    assert subprocess.run([env.python, "-c", "import arrays.old.a"], env={}, check=False).returncode == 0
    index.stop()
    assert fix("--undo")["applied"] is False
    assert fix("--undo", "--yes")["moved"] == {"arrays": "2.0", "plots": "2.0"}
    assert contents(env) == broken
    assert "there is no fix to undo" in doctor("fix", env, "--undo").err


def test_undo_keeps_what_was_installed_since_and_refuses_what_changed_again(broken, fix, env):
    fix("--yes")
    env.install("later", "1.0", {"later.py": ""})
    info = env.site / "plots-1.0.dist-info" / "METADATA"
    text = info.read_text()
    info.unlink()
    info.write_text(text.replace("Version: 1.0", "Version: 1.5"))
    assert "plots changed again" in fix("--undo", "--yes")["refusal"]
    info.write_text(text)
    assert fix("--undo", "--yes")["applied"]
    assert env.run("import later, arrays.new.b").returncode == 0


def test_after_an_error_the_environment_is_put_back(half_way, broken, env):
    child, _ = half_way("echo 'error: No space left on device (os error 28)' >&2; exit 2")
    said = child.communicate()[0]
    assert child.returncode == 2
    assert "the environment is back as it was: error: No space left on device" in said
    assert contents(env) == broken


def test_an_installer_that_does_only_part_of_its_work_is_noticed(half_way, broken, env):
    child, _ = half_way("exit 0")
    assert "the installer did not write" in child.communicate()[0]
    assert contents(env) == broken


def test_ctrl_c_puts_it_back_and_a_second_run_is_kept_out_meanwhile(half_way, broken, env, doctor):
    child, _ = half_way("exec sleep 60")
    assert contents(env) != broken
    assert "another 'envdoctor fix'" in doctor("fix", env, "--yes").err
    child.send_signal(signal.SIGINT)
    assert child.wait() in (130, -signal.SIGINT)
    assert contents(env) == broken


def test_after_a_kill_the_next_run_offers_to_put_it_back(half_way, broken, env, doctor):
    child, installer = half_way("exec sleep 60")
    child.kill()
    child.wait()
    assert "or its installer, is at work" in doctor("fix", env, "--yes").err
    os.kill(installer, signal.SIGKILL)
    while (offered := doctor("fix", env)).status == 2:
        assert "is at work" in offered.err
    assert offered.status == 1
    assert "envdoctor fix --undo --yes" in " ".join(offered.out.split())
    assert contents(env) != broken
    assert doctor("fix", env, "--undo", "--yes").status == 0
    assert contents(env) == broken


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked(broken, env, answer, status):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    argv = [sys.executable, "-m", "envdoctor", "fix", str(env)]
    child = subprocess.Popen(
        argv, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # EIO, once the child has gone
        while more := terminal.read(4096):
            shown += more
    assert child.wait() == status
    assert [text in shown for text in (b"trying versions in a copy", b"attempt 1: ", b"Apply?")] == [True] * 3
    assert (contents(env) == broken) == bool(status)


def test_a_disk_too_full_for_the_journal_changes_nothing(broken, env, doctor, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("envdoctor.fix.apply.journal.write_atomically", full)
    done = doctor("fix", env, "--yes")
    assert (done.status, contents(env)) == (2, broken)
    assert "nothing was changed" in done.err
    assert not (env.prefix / ".envdoctor").exists()


@pytest.mark.parametrize("hard_links", [True, False])
def test_the_journal_restores_any_kind_of_change(env, monkeypatch, hard_links):
    env.install("one", "1.0", {"one/a.py": "a", "one/shared.py": "one", "one.pth": "", "one/was_file": ""})
    (env.site / "empty").mkdir()
    (env.prefix / "train.py").write_text("a venv may share its folder with the project")
    before, journal, entry = contents(env), Journal(str(env)), Entry()
    if not hard_links:
        monkeypatch.setattr(os, "link", lambda *_: os.stat("/no/hard/links"))
    journal.begin(entry, {str((env.site / "one/shared.py").relative_to(env.prefix))})
    (env.site / "one/shared.py").write_text("two")  # in place, as an installer that copies does
    (env.site / "one.pth").write_text("more")
    (env.site / "one/a.py").rename(env.site / "~a.py")
    (env.site / "one/was_file").unlink()
    (env.site / "one/was_file/deep").mkdir(parents=True)
    (env.site / "empty").rmdir()
    env.python.unlink()
    env.python.symlink_to("elsewhere")
    (env.prefix / "model.pt").write_text("the user's")
    journal.roll_back(entry)
    assert contents(env) == {**before, env.prefix / "model.pt": b"the user's"}
    assert journal.unfinished() is None
