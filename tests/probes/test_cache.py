"""The cache is never stale, and never in the way."""

import errno
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from envdoctor.api import evaluating
from envdoctor.api.checking import check_snapshot
from envdoctor.api.examine import Request, examine
from envdoctor.probes import installed
from envdoctor.probes.cache import pickles
from envdoctor.probes.cache import store as cache
from tests.environments import write_files
from tests.test_snapshots import EXPECTED, FOLDER


@pytest.fixture
def probed(env, doctor, monkeypatch):
    """Takes a snapshot, and tells whether the slow probes ran. Either way it must be the true one."""
    env.install("core", "1.0", {"core/__init__.py": "old = 1"})
    env.install("front", "1.0", {"front.py": "from core import old\nimport extra"})
    calls = []
    real = installed.probe_installed
    monkeypatch.setattr(installed, "probe_installed", lambda *given: calls.append(1) or real(*given))

    def run(*flags):
        time.sleep(0.03)  # files that have only just changed are not trusted
        calls.clear()
        snapshot, ran = doctor("snapshot", env, *flags).out, bool(calls)
        assert snapshot == doctor("snapshot", env, "--no-cache").out
        return ran

    return run


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("envdoctor/*.json*"))


def edit_keeping_size_and_time(path):
    before = path.stat()
    path.write_text(path.read_text().replace("old", "new"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "installed": lambda env, patch: env.install("extra", "1.0", {"extra.py": ""}),
    "removed": lambda env, patch: shutil.rmtree(env.site / "core"),
    "edited": lambda env, patch: edit_keeping_size_and_time(env.site / "core/__init__.py"),
    "a script": lambda env, patch: write_files(".", {"train.py": "import front"}),
    "a shadow": lambda env, patch: write_files(".", {"core/__init__.py": ""}),
    "a variable": lambda env, patch: patch.setenv("LD_LIBRARY_PATH", "/elsewhere"),
    "the path": lambda env, patch: patch.setenv("PYTHONPATH", str(env.prefix)),
    "a new envdoctor": lambda env, patch: patch.setattr(cache, "own_code", lambda: "99"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_shows_at_once(probed, env, monkeypatch, change):
    assert [probed(), probed()] == [True, False]
    change(env, monkeypatch)
    assert [probed(), probed()] == [True, False]


def test_a_jobs_own_output_does_not_count(probed, monkeypatch):
    os.mkdir("checkpoints")
    probed()
    write_files(".", {"slurm-42.out": "", "model.pth": "", "checkpoints/1.pt": ""})
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    assert not probed()


def test_no_cache_neither_reads_nor_writes(probed):
    assert probed("--no-cache")
    assert os.listdir(os.environ["XDG_CACHE_HOME"]) == []


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:200], lambda data: data.replace(b'"1.0"', b'"2.0"'), lambda data: b""]
)
def test_damage_is_a_miss(probed, spoil):
    probed()
    [entry] = entries()
    assert entry.stat().st_mode & 0o077 == 0
    entry.write_bytes(spoil(entry.read_bytes()))
    assert [probed(), probed()] == [True, False]


def test_a_folder_that_cannot_be_written(probed, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nowhere")
    assert [probed(), probed()] == [True, True]


def test_it_is_bounded(probed, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    for number in range(6):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        probed()
    assert 0 < len(entries()) <= 3


def test_64_ranks_start_together(probed, env):
    time.sleep(0.03)
    command = [sys.executable, "-m", "envdoctor", "check", env.python, "--format", "json"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(64)]
    assert len({(rank.communicate()[0], rank.returncode) for rank in ranks}) == 1
    assert ranks[0].returncode == 1
    assert len(entries()) == 1


def test_it_holds_no_credentials(probed, env):
    info = env.install("private", "1.0", requires=["other @ https://bob:hunter2@example.org/other.whl"])
    (info / "direct_url.json").write_text('{"url": "https://bob:hunter2@example.org/p.whl", "archive_info": {}}')
    assert [probed(), probed()] == [True, False]
    [entry] = entries()
    assert "example.org/p.whl" in entry.read_text()
    assert "hunter2" not in entry.read_text()


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
def test_an_unreadable_file_is_named_and_is_not_remembered(env, doctor, monkeypatch, number):
    env.install("core", "1.0", {"core.py": "new = 1"})
    env.install("front", "1.0", {"front.py": "from core import old"})
    time.sleep(0.03)

    def refusing(real):
        def call(path, *rest, **options):
            if not str(path).endswith("/front.py"):
                return real(path, *rest, **options)
            if real is access:
                return False
            raise OSError(number, os.strerror(number), path)

        return call

    with monkeypatch.context() as patch:  # root can read everything
        patch.setattr(os, "access", refusing(access := os.access))
        patch.setattr(os, "open", refusing(os.open))
        result = doctor("check", env)
    assert (result.status, "No problems found" in result.out) == (2, False)
    assert f"front.py cannot be read: {os.strerror(number)}" in " ".join(result.out.split())
    assert doctor("check", env).status == 1


def test_a_slow_file_system_is_asked_many_things_at_once(probed, env, monkeypatch):
    for number in range(30):
        env.install(f"p{number}", "1.0", {f"p{number}.py": "old = 1"})
    probed()
    threads, real = set(), cache._current_state
    monkeypatch.setattr(cache, "BATCH", 4)
    monkeypatch.setattr(cache, "SLOW_BATCH_SECONDS", 0)
    monkeypatch.setattr(cache, "_current_state", lambda *given: threads.add(threading.get_ident()) or real(*given))
    assert not probed()
    assert len(threads) > 1
    edit_keeping_size_and_time(env.site / "p9.py")
    assert probed()


def test_a_repeated_check_keeps_its_report_until_the_settings_change(probed, env, doctor, monkeypatch):
    calls, real = [], evaluating.evaluate_by_settings
    monkeypatch.setattr(evaluating, "evaluate_by_settings", lambda *given: calls.append(1) or real(*given))
    first, second = (doctor("check", env, "--format", "json") for _ in range(2))
    assert (first.status, first.out, len(calls)) == (1, second.out, 1)
    rule = first.json()["findings"][0]["rule"]
    Path("envdoctor.toml").write_text(f'ignore = [{{rule = "{rule}", reason = "known"}}]')
    assert doctor("check", env).status == 0


def test_every_captured_snapshots_report_comes_back_from_the_cache(monkeypatch):
    reports = [check_snapshot(examine(Request(str(FOLDER / f"{name}.json"))), cache=True) for name in EXPECTED]
    kept = [report for report in reports if report.snapshot.origin == "live" and report.complete]
    monkeypatch.setattr(evaluating, "evaluate_by_settings", None)
    assert len(kept) > 10
    assert [check_snapshot(report.snapshot, cache=True) for report in kept] == kept


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("array", "__spec__.__init__"),
        ("array", "__loader__"),
        ("os", "getcwd"),
        ("envdoctor.model.report", "Report.__init__"),
        ("envdoctor.model.report", "frozen"),  # a function that it imports
        ("envdoctor.model.files", "Protocol"),  # another module's class
        ("envdoctor.model.report", "Absent"),
        ("envdoctor.model.absent", "Report"),
    ],
)
def test_an_entry_can_name_only_our_records(module, name):
    def naming(module, name):
        return f"\x80\x04c{module}\n{name}\n.".encode("latin-1")

    assert pickles.loads(naming("envdoctor.model.report", "Report")).__name__ == "Report"
    assert pickles.loads(naming(module, name)) is None
