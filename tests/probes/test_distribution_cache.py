"""What was read from a distribution serves other environments, and never changes a result."""

import contextlib
import marshal
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from envdoctor.binary import binaries
from envdoctor.probes.cache import pickles, pool, records
from envdoctor.pyanalysis.scan.top_level import summarize
from envdoctor.pyanalysis.summary import ModuleSummary
from envdoctor.targets.local import LocalView
from tests.compiling import defining, extension, library, runpath
from tests.environments import EXT_SUFFIX, Environment, write_files

CORE = {"core/__init__.py": "from .names import old", "core/names.py": "old = 1"}


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("envdoctor/distributions/*"))


@pytest.fixture
def scanned(doctor, monkeypatch):
    """Takes a snapshot, which must be the true one, and returns the sources and binaries that it read anew."""
    read = []
    real = binaries.read_binary
    monkeypatch.setattr(records, "summarize", lambda source, *rest: read.append(source) or summarize(source, *rest))
    monkeypatch.setattr(binaries, "read_binary", lambda path, *rest: read.append(path) or real(path, *rest))

    def run(env):
        time.sleep(0.03)  # files that have only just changed are not trusted
        read.clear()
        snapshot, anew = doctor("snapshot", env).out, list(read)
        assert snapshot == doctor("snapshot", env, "--no-cache").out
        return anew

    return run


def test_after_an_install_only_the_new_files_are_scanned(env, scanned):
    env.install("core", "1.0", CORE)
    assert b"old = 1" in scanned(env)
    env.install("front", "1.0", {"front.py": "from core import new"})
    assert [one for one in scanned(env) if isinstance(one, bytes)] == [b"from core import new"]


def test_a_second_environment_scans_only_what_differs(env, scanned, tmp_path):
    env.install("core", "1.0", CORE)
    scanned(env)
    other = Environment(tmp_path / "other")
    other.install("core", "1.0", CORE | {"core/names.py": "new = 1"})  # of the same size
    assert [one for one in scanned(other) if isinstance(one, bytes)] == [b"new = 1"]


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("command", ["cp -p {new}/{name} {name}", "tar c -C {new} {name} | tar x"])
@pytest.mark.parametrize("name", ["libcore.so.1", "names.py"])
def test_a_file_that_is_replaced_with_its_size_and_mtime_kept(env, scanned, tmp_path, name, command, linked):
    good, bad = (library(defining(symbol), soname="libcore.so.1") for symbol in ("old", "new"))
    module = extension("_c", ("old",), runpath("$ORIGIN"), needs={"libcore.so.1": good})
    files = {"core/__init__.py": "from . import _c, names", f"core/_c{EXT_SUFFIX}": module}
    env.install("core", "1.0", CORE | files | {"core/libcore.so.1": good})
    write_files(tmp_path / "new", {"libcore.so.1": bad, "names.py": "new = 1"})
    target = env.site / "core" / name
    for path in (target, tmp_path / "new" / name):
        os.utime(path, (1, 1))
    if linked:  # as uv installs it
        os.link(target, tmp_path / "in-uv-cache")
    scanned(env)
    subprocess.run(command.format(new=tmp_path / "new", name=name), shell=True, cwd=target.parent, check=True)
    (target.parent / "__pycache__").mkdir()  # the folder is now newer than the file
    (env.site / "core-1.0.dist-info/RECORD").touch()
    assert {str(target), b"new = 1"} & set(scanned(env))


def test_random_edits_always_show(env, scanned):
    lines = ["old = 1", "new = 1", "import a", "import b", "import z", "from a import old", "from b import new"]
    for name in "abc":
        env.install(name, "1.0", {f"{name}.py": "old = 1"})
    chance = random.Random(0)
    for _ in range(12):
        path = env.site / f"{chance.choice('abc')}.py"
        before = path.stat()
        path.write_text(chance.choice(lines))
        if chance.random() < 0.5:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        scanned(env)  # it asserts that the result equals the uncached one


@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data.replace(b"old", b"new")])
def test_a_damaged_entry_is_a_miss(env, scanned, spoil):
    env.install("core", "1.0", CORE)
    scanned(env)
    for entry in entries():
        entry.write_bytes(spoil(entry.read_bytes()))
    env.install("front", "1.0", {"front.py": "from core import old"})
    assert b"old = 1" in scanned(env)


def test_it_is_bounded(env, scanned, monkeypatch):
    monkeypatch.setattr(records, "MAX_ENTRIES", 3)
    for number in range(6):
        env.install(f"p{number}", "1.0", {f"p{number}.py": ""})
    scanned(env)
    assert len(entries()) == 3


def test_workers_follow_imports_and_deliver_what_the_analysis_would_scan(tmp_path):
    files = {
        "app/__init__.py": "from . import a\nimport other.deep",
        "app/a.py": "try:\n    from .sub.b import Name\nexcept ImportError: pass",
        "app/sub/__init__.py": "",
        "app/sub/b.py": "import numpy as np\nx = np.float\nfrom ..up import thing",
        "app/up.py": "",
        "other/__init__.py": "",
        "other/deep.py": "def later():\n    import unwanted",
    }
    write_files(tmp_path, files | {"unwanted.py": "", "libcore.so": library(defining("f"))})
    paths = [f"{tmp_path}/{name}" for name in (*files, "unwanted.py", "gone.py", "libcore.so")]
    running = pool.Pool(pool.Task(LocalView(), (3, 11), None, [str(tmp_path)], paths), 1)
    running.want([(str(tmp_path), "gone"), (str(tmp_path), "app")], paths[-1:])
    deadline = time.monotonic() + 60
    while paths[-1] not in running._delivered and time.monotonic() < deadline:  # binaries come last
        time.sleep(0.01)
    *sources, unwanted, gone, binary = map(running.take, paths)
    running.stop()
    assert (unwanted, gone) == (None, None)
    assert pickles.loads(binary[-1]).defines(b"f")
    assert [ModuleSummary.from_data(marshal.loads(row[-1])) for row in sources] == [
        summarize(text.encode(), (3, 11), name.partition("/")[0]) for name, text in files.items()
    ]


def test_a_worker_ends_when_its_main_process_is_killed(tmp_path):
    script = (
        "import os\nfrom envdoctor.probes.cache.pool import Pool, Task\nfrom envdoctor.targets.local import LocalView\n"
        "print(Pool(Task(LocalView(), (3, 11), None, [], ['a.py']), 1)._running[0][0].pid, flush=True)\nos._exit(0)"
    )
    worker = Path("/proc", subprocess.check_output([sys.executable, "-c", script], text=True).strip(), "cmdline")
    deadline = time.monotonic() + 60
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        while worker.read_bytes():  # empty once it has ended
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("python", [sys.executable, "/no/such/python", shutil.which("false")])
def test_workers_change_nothing_even_if_they_fail(env, doctor, monkeypatch, python):
    files = {f"wide/m{number}.py": f"from wide.m{number // 2} import name\nimport absent" for number in range(600)}
    imports = "".join(f"try: from . import m{number}\nexcept ImportError: pass\n" for number in range(600))
    env.install("wide", "1.0", files | {"wide/__init__.py": imports + "import absent"})
    monkeypatch.setattr(sys, "executable", python)
    snapshots = []
    for cpus in (3, 1):
        monkeypatch.setattr("envdoctor.probes.installed.usable_cpus", lambda cpus=cpus: cpus)
        snapshots.append(doctor("snapshot", env, "--no-cache").json())
    assert snapshots[0]["imports"]["faults"]
    assert snapshots[0] == snapshots[1]
