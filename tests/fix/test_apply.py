"""Applying a change, with a real uv that is really interrupted after it has replaced one of two packages."""

import contextlib
import errno
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envdoctor.fix.apply.journal import Journal
from envdoctor.fix.processes import running
from envdoctor.fix.resolve.uv import find_uv
from envdoctor.render.fix import render_fix
from tests.environments import write_files
from tests.fix.local_index import contents

# In the real environment it installs the first package only, and then does what the test asks.
UV = """#!/bin/bash
if [[ " $* " == *" {python} "* && $2 == install && " $* " != *" --prefix "* ]]; then
    head -n 1 "${{@: -1}}" >{marker}.txt && {uv} "${{@:1:$#-1}}" {marker}.txt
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
    info = (env.site / "plots-1.0.dist-info").rename(env.site / "plots-1.5.dist-info")
    assert "plots changed again" in fix("--undo", "--yes")["refusal"]
    info.rename(env.site / "plots-1.0.dist-info")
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


def test_after_a_kill_the_next_run_offers_to_put_it_back_and_keeps_what_came_since(half_way, broken, env, doctor):
    child, installer = half_way("exec sleep 60")
    child.kill()
    child.wait()
    assert "or its installer, is at work" in doctor("fix", env, "--yes").err
    os.kill(installer, signal.SIGKILL)
    while (offered := doctor("fix", env)).status == 2:
        assert "is at work" in offered.err
    assert offered.status == 1
    assert "envdoctor fix --undo --yes" in " ".join(offered.out.split())
    assert "arrays  1.0 → 2.0" in offered.out
    half = contents(env)
    env.install("later", "1.0", {"later.py": "", "arrays/plugin.py": ""})
    (env.site / "sitecustomize.py").write_text("")
    since = {path: data for path, data in contents(env).items() if path not in half}
    (env.site / "~lots").mkdir()  # as pip leaves it
    assert doctor("fix", env, "--undo", "--yes").status == 0
    assert contents(env) == {**broken, **since}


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
    assert [text in shown for text in (b"trying versions", b"attempt 1: ", b"Apply?")] == [True] * 3
    assert (contents(env) == broken) == bool(status)


def test_a_disk_too_full_for_the_journal_changes_nothing(broken, env, doctor, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("envdoctor.fix.apply.journal.write_atomically", full)
    done = doctor("fix", env, "--yes")
    assert (done.status, contents(env)) == (2, broken)
    assert "nothing was changed" in done.err
    assert not (env.prefix / ".envdoctor").exists()


def test_nothing_is_applied_if_the_environment_has_changed_since_the_search(broken, env, doctor, monkeypatch):
    def meanwhile(*arguments):
        env.install("later", "1.0")
        return render_fix(*arguments)

    monkeypatch.setattr("envdoctor.cli.fix.render_fix", meanwhile)
    done = doctor("fix", env, "--yes")
    assert (done.status, "something else has changed the environment" in done.err) == (2, True)
    assert (env.site / "arrays-2.0.dist-info").exists()


def test_undo_keeps_a_package_that_a_later_install_needs(index, env, fix):
    index.publish("codecs2", "1.0", years_ago=3)
    index.publish("helper", "1.0", requires=["codecs2"], years_ago=3)
    index.publish("arrays", "1.0", "flag = 1", requires=["helper"], years_ago=2)
    index.publish("arrays", "2.0")
    index.install(env, arrays="2.0")
    Path("train.py").write_text("from arrays import flag")
    assert fix("--yes")["moved"] == {"arrays": "1.0", "helper": "1.0", "codecs2": "1.0"}
    time.sleep(0.02)
    env.install("app", "1.0", {"app.py": "import helper, codecs2"}, requires=["helper", "arrays<2"])
    undone = fix("--undo", "--yes")
    assert (undone["moved"], env.run("import app").returncode) == ({"arrays": "2.0"}, 0)
    assert "helper stays, because app needs it." in undone["notes"]
    assert "app 1.0, which was installed since, needs arrays<2." in undone["notes"]


def test_undo_does_not_overwrite_an_edit(broken, fix, env):
    fix("--yes")
    time.sleep(0.02)
    edited = env.site / "arrays" / "__init__.py"
    edited.unlink()
    edited.write_text("flag = 'mine'")
    assert "arrays/__init__.py would be lost" in fix("--undo", "--yes")["refusal"]
    assert edited.read_text() == "flag = 'mine'"


@pytest.mark.parametrize("linked", ["", "arrays"])
def test_packages_on_another_disk_are_put_back_too(broken, doctor, env, tmp_path, linked):
    """uv can fail half way through a package that is a link."""
    (env.site / linked).rename(tmp_path / "disk")
    (env.site / linked).symlink_to(tmp_path / "disk")
    before = contents(env), contents(tmp_path / "disk")
    done = doctor("fix", env, "--yes")
    assert "back as it was" in done.err or doctor("fix", env, "--undo", "--yes").status == 0
    assert (contents(env), contents(tmp_path / "disk")) == before


def test_a_signal_as_the_installer_starts_does_not_leave_it_running(tmp_path, monkeypatch):
    started, popen = [], subprocess.Popen

    def interrupted(*arguments, **keywords):
        started.append(popen(*arguments, **keywords))
        signal.raise_signal(signal.SIGINT)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", interrupted)
    with (
        open(tmp_path / "out", "wb") as output,
        pytest.raises(KeyboardInterrupt),
        running(output, ["sleep", "60"], os.environ),
    ):
        pytest.fail("the signal was lost")
    assert started[0].poll() is not None


@pytest.mark.parametrize("hard_links", [True, False])
def test_the_journal_restores_any_kind_of_change_to_the_touched_files(env, monkeypatch, hard_links):
    files = {"one/a.py": "a", "one/shared.py": "one", "one.pth": "", "one/was_file": "", "one/data/x": ""}
    env.install("one", "1.0", files)
    (env.site / "one/data").chmod(0o2775)
    site = env.site.relative_to(env.prefix)
    before, journal = contents(env), Journal(str(env))
    if not hard_links:
        monkeypatch.setattr(os, "link", lambda *_: os.stat("/no/hard/links"))
    touched = [str(site / path) for path in (*files, "one/was_file/deep/b.py", "two/c.py")]
    journal.begin((), touched, {str(site / "one/shared.py")})
    (env.site / "one/shared.py").write_text("two")  # in place, as an installer that copies does
    (env.site / "one.pth").write_text("more")
    (env.site / "one/a.py").rename(env.site / "one/~.py")
    (env.site / "one/was_file").unlink()
    shutil.rmtree(env.site / "one/data")
    write_files(env.site, {"one/was_file/deep/b.py": "", "two/c.py": "", "two/__pycache__/c.cpython-311.pyc": ""})
    (env.site / "one/model.pt").write_text("the user's")
    journal.take_back(journal.unfinished())
    assert contents(env) == {**before, env.site / "one/model.pt": b"the user's"}
    assert (env.site / "one/data").stat().st_mode & 0o7777 == 0o2775
    assert journal.unfinished() is None
