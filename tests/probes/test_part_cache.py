"""A change costs only the parts of the analysis that it touches, and the result is that of an uncached check."""

import os
import random
import shutil
import time
from pathlib import Path

import pytest

from envdoctor.probes.cache import parts
from envdoctor.probes.imports import groups
from envdoctor.probes.libraries import modelling
from envdoctor.pyanalysis.analysis import ImportAnalysis
from tests.compiling import defining, extension, library, runpath
from tests.environments import EXT_SUFFIX, Environment, brief, write_files

START = """
    from . import _c
    from core import old
    try:
        from plugin import start
    except ImportError:
        pass
    else:
        import absent
"""
HEAVY = {"heavy/__init__.py": START, **{f"heavy/m{number}.py": "" for number in range(8)}}
EVERYTHING = {"core", "heavy", "light", "loader"}


def install_all(env, run_path="$ORIGIN"):
    needed = library(defining("old"), soname="libcore.so.1")
    module = extension("_c", ("old",), runpath(run_path), needs={"libcore.so.1": needed})
    env.install("core", "1.0", {"core.py": "old = 1\ndef take(one): pass"})
    env.install(
        "heavy",
        "1.0",
        HEAVY | {f"heavy/_c{EXT_SUFFIX}": module, "heavy/libcore.so.1": needed},
        requires=["core", 'small; extra == "all"'],
    )
    env.install("light", "1.0", {"light.py": "from core import gone"})


def linked(env, prefix):
    other = Environment(prefix)
    shutil.copytree(env.site, other.site, copy_function=os.link, dirs_exist_ok=True)
    return other


def edit_unseen(path, old, new):
    """In place, keeping the size and the mtime."""
    before = path.stat()
    time.sleep(0.03)
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def entries():
    return sorted(Path(os.environ["XDG_CACHE_HOME"]).glob("envdoctor/parts/*"))


@pytest.fixture
def redone(doctor, monkeypatch):
    """Takes a snapshot, which must be the true one, and returns the roots that it followed anew, and "loader"."""
    done = set()

    def spy(owner, name, label):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: done.add(label(given)) or real(*given, **named))

    monkeypatch.setattr(groups, "WEIGHTS", (8, 4))
    spy(ImportAnalysis, "add_package", lambda given: given[1])
    spy(ImportAnalysis, "add_script", lambda given: given[1].label)
    spy(modelling, "model_loads", lambda given: "loader")

    def run(env):
        time.sleep(0.03)  # files that have only just changed are not trusted
        done.clear()
        snapshot, anew = doctor("snapshot", env, "--no-redact").out, set(done)
        assert snapshot == doctor("snapshot", env, "--no-redact", "--no-cache").out
        return anew

    return run


@pytest.fixture
def checked(env, redone):
    install_all(env)
    assert redone(env) == EVERYTHING
    return env


def test_a_small_install_costs_only_the_light_group(checked, redone):
    checked.install("small", "1.0", {"small.py": "import ctypes, json, math, core"})
    assert redone(checked) == {"light", "small"}


def test_so_does_one_that_loads_only_what_another_package_loads(checked, redone):
    checked.install("small", "1.0", {"small.py": "import heavy"})
    assert redone(checked) == {"light", "small"}


def test_such_a_package_is_named_once_that_load_fails(checked, doctor):
    checked.install("small", "1.0", {"small.py": "import heavy"})
    (checked.site / "heavy/libcore.so.1").write_bytes(library(defining("new"), soname="libcore.so.1"))
    [fault] = doctor("snapshot", checked).json()["native"]["faults"]
    assert (fault["kind"], fault["affects"]) == ("undefined-symbol", ["small"])


def test_an_install_that_a_heavy_package_looked_for(checked, redone, check):
    checked.install("plugin", "1.0", {"plugin.py": "start = 1"})
    assert "heavy" in redone(checked)
    assert any("absent" in finding["message"] for finding in check())


def test_one_fault_that_two_groups_meet_is_one_finding(checked, redone, check):
    checked.install("core", "1.0", {"core.py": "import absent"})
    redone(checked)
    [finding] = check()
    assert "absent" in finding["message"]


def test_a_linked_environment_costs_only_the_loader_and_names_its_own_files(checked, redone, doctor, tmp_path):
    other = linked(checked, tmp_path / "other")
    assert redone(other) == {"loader"}
    [fault] = doctor("snapshot", other, "--no-redact").json()["imports"]["faults"]
    assert fault["path"] == str(other.site / "light.py")


def test_so_does_one_that_was_installed_anew(checked, redone, tmp_path):
    other = Environment(tmp_path / "other")
    for path in sorted(checked.site.rglob("*"), key=lambda path: path.name == "RECORD"):
        if path.is_file():
            write_files(other.site, {path.relative_to(checked.site): path.read_bytes()})
    assert redone(other) == {"loader"}
    (other.site / "heavy/libcore.so.1").write_bytes(library(defining("new"), soname="libcore.so.1"))
    assert "loader" in redone(other)


def test_an_edit_in_a_linked_environment_shows(checked, redone, tmp_path):
    other = linked(checked, tmp_path / "other")
    edit_unseen(other.site / "core.py", "old", "new")
    assert {"heavy", "light"} <= redone(other)


def test_a_run_path_into_the_first_environment_is_not_relocated(env, redone, tmp_path):
    install_all(env, str(env.site / "heavy"))
    redone(env)
    other = linked(env, tmp_path / "other")
    (env.site / "heavy/libcore.so.1").unlink()
    assert "loader" in redone(other)


def test_another_working_folder_costs_only_its_scripts(checked, redone, monkeypatch, tmp_path):
    write_files(tmp_path / "project", {"train.py": "import core\ncore.take(1, 2)"})
    monkeypatch.chdir(tmp_path / "project")
    assert redone(checked) == {"train.py"}
    write_files(".", {"train.py": "import core\ncore.take(1, 2, 3)"})
    assert redone(checked) == {"train.py"}
    checked.install("small", "1.0", {"small.py": ""})
    assert redone(checked) == {"light", "small"}


def test_the_faults_of_one_call_keep_their_order(checked, doctor):
    write_files(".", {"train.py": "import core\ncore.take(1, e=1, b=1, d=1, a=1, c=1)"})
    assert [fault["argument"] for fault in doctor("snapshot", checked).json()["calls"]] == list("abcde")


def test_a_module_in_the_working_folder_that_shadows_one(checked, redone):
    write_files(".", {"core.py": ""})
    assert {"heavy", "light"} <= redone(checked)


def test_a_package_that_loads_only_a_broken_module_of_python_is_named(env, check, monkeypatch, tmp_path):
    needed = library(defining("f"), soname="libgone.so.1")
    write_files(tmp_path, {f"lib-dynload/_own{EXT_SUFFIX}": extension("_own", ("f",), needs={"libgone.so.1": needed})})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib-dynload"))
    assert brief(check()) == []
    env.install("plain", "1.0", {"plain.py": "import _own"})
    [finding] = check()
    assert (finding["rule"], finding["severity"]) == ("missing-library", "error")


def test_a_skip_is_repeated(checked, redone, doctor):
    write_files(".", {"odd.py": "import sys, os\nsys.path.append(os.environ['X'])\nimport absent"})
    redone(checked)
    checked.install("small", "1.0", {"small.py": ""})
    assert "odd.py" not in redone(checked)
    assert any("absent" in item["reason"] for item in doctor("snapshot", checked).json()["skipped"])


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_always_show(checked, redone, monkeypatch, tmp_path, seed):
    chance, env = random.Random(seed), checked
    names = ["core", "light", "plugin", "absent", "small"]
    lines = ["old = 1", "new = 1", "start=1", "import heavy", *(f"from {name} import old" for name in names)]
    for step in range(12):
        name, line, change = chance.choice(names), chance.choice(lines), chance.randrange(7)
        if change == 0:
            env = linked(env, tmp_path / f"env{step}")
        elif change == 1:
            write_files(tmp_path / f"project{step}", {f"{chance.choice([name, 'train'])}.py": line})
            monkeypatch.chdir(tmp_path / f"project{step}")
        elif change == 2:
            chance.choice([path for path in sorted(env.site.rglob("*")) if path.is_file()]).unlink()
        elif change == 3:
            edit_unseen(chance.choice(sorted(env.site.rglob("*.py"))), "old", "new")
        else:
            env.install(name, "1.0", {f"{name}.py": line}, requires=chance.sample(["heavy", "core>=2", "light"], 1))
        redone(env)


def test_a_damaged_entry_is_a_miss(checked, redone):
    for entry in entries():
        entry.write_bytes(entry.read_bytes().replace(b"core", b"cure"))
    checked.install("small", "1.0", {"small.py": ""})
    assert {"heavy", "small"} <= redone(checked)


def test_it_is_bounded(checked, redone, monkeypatch):
    monkeypatch.setattr(parts, "MAX_ENTRIES", 2)
    checked.install("small", "1.0", {"small.py": ""})
    redone(checked)
    assert len(entries()) == 2
