"""`fix` from end to end: the real uv resolves against a local index, and the real Python runs the program."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from envdoctor.api import fixing
from envdoctor.probes.cache import pool, records
from tests.environments import Environment
from tests.fix.local_index import contents

RUN = ("--", "python", "train.py")


def program(code):
    Path("train.py").write_text(code)


@pytest.fixture
def drifted(index, env):
    """trainer 1.0 imports a name that arrays removed in 2.0."""
    for version, years in [("1.0", 4), ("1.1", 3), ("1.1.1", 2.9)]:
        index.publish("arrays", version, "flag = 1", years_ago=years)
    for version, years in [("2.0", 2), ("2.1", 1), ("2.2", 0.1)]:
        index.publish("arrays", version, "", years_ago=years)
    index.publish("trainer", "1.0", "from arrays import flag", years_ago=3.5, requires=["arrays"])
    index.publish("trainer", "2.0", "import arrays", requires=["arrays"])
    index.install(env, arrays="2.2", trainer="1.0")
    program("import trainer")


def test_the_dependency_moves_to_the_nearest_release_that_has_the_name(drifted, fix, env):
    result = fix("--yes")
    assert result["moved"] == {"arrays": "1.1.1"}
    assert (result["status"], result["verified_by"], result["attempts"]) == (0, "check", 1)
    assert result["requirements"] == ["arrays<2"]
    assert env.run("import trainer").returncode == 0


def test_a_trial_scans_only_what_differs_and_gets_no_cache_entry(drifted, fix, env, monkeypatch):
    env.install("bystander", "1.0", {"bystander.py": "untouched = 1"})
    time.sleep(0.03)  # files that have only just changed are not cached
    scanned, real = [], records.summarize
    for module in (pool, records):
        monkeypatch.setattr(module, "summarize", lambda source, *rest: scanned.append(source) or real(source, *rest))
    assert fix()["attempts"] == 1
    assert (scanned.count(b"untouched = 1"), b"flag = 1" in b"".join(scanned)) == (1, True)
    assert len(list(Path(os.environ["XDG_CACHE_HOME"]).glob("envdoctor/*.json"))) == 1


def test_without_consent_the_plan_is_printed_and_nothing_changes(drifted, doctor, env, tmp_path):
    before = contents(env)
    done = doctor("fix", env, *RUN)
    assert done.status == 1
    assert "python train.py fails: ImportError: cannot import name 'flag'" in done.out
    assert "This change makes it run (run in a trial; 1 attempt" in done.out
    assert "  arrays  2.2 → 1.1.1\n" in done.out
    assert done.err.count("Other folders and the network are not isolated") == 1
    assert contents(env) == before
    assert not (env.prefix / ".envdoctor").exists()
    assert not list((tmp_path / "tmp").glob("envdoctor-*"))


def test_a_healthy_environment_needs_no_index(index, env, fix):
    env.install("arrays", "1.0", {"arrays.py": ""})
    program("import arrays")
    for flags in [(), RUN]:
        result = fix("--yes", *flags)
        assert (result["status"], result["changes"]) == (0, [])
    assert index.requests == []


def test_a_changed_return_value_is_found_by_bisecting_releases(index, env, fix):
    for minor in range(12):
        index.publish("game", f"0.{minor + 1}", f"def step(): return {(0,) * (4 if minor < 3 else 5)}")
    index.install(env, game="0.12")
    program("import game\na, b, c, d = game.step()")
    result = fix("--yes", *RUN)
    assert (result["moved"], result["verified_by"], result["status"]) == ({"game": "0.3"}, "command", 0)
    assert result["attempts"] < 9


def test_a_plan_found_by_date_is_made_small(index, env, fix, monkeypatch):
    """The traceback shows only the program, and the culprit is a dependency of a dependency."""
    for name in ("alpha", "beta", "gamma", "omega"):
        for major, years in enumerate((5, 4, 3, 2, 0.1), 1):
            index.publish(name, f"{major}.0", f"scale = {1 if major < 4 else 2}", years_ago=years)
    requires = ["alpha", "beta", "gamma", "omega"]
    index.publish(
        "model", "1.0", "import alpha, beta, omega\nfrom gamma import scale", years_ago=4.5, requires=requires
    )
    index.install(env, model="1.0", **dict.fromkeys(requires, "5.0"))
    program("import model\nassert model.scale == 1")
    assert fix(*RUN)["moved"] == {"gamma": "3.0"}
    monkeypatch.setattr("envdoctor.fix.search.shrink.max", lambda *_: -1, raising=False)  # no time is left for it
    result = fix(*RUN)
    assert result["moved"].keys() == {*requires}
    assert "A smaller change may work too" in result["notes"][0]


def test_a_fault_behind_the_first_is_fixed_too(index, env, fix):
    for name in ("first", "second"):
        index.publish(name, "1.0", "old = 1", years_ago=2)
        index.publish(name, "2.0")
    index.install(env, first="2.0", second="2.0")
    program("from first import old\nfrom second import old")
    assert fix(*RUN)["moved"] == fix("--for", "train.py")["moved"] == {"first": "1.0", "second": "1.0"}


def test_a_package_that_needs_the_newer_release_moves_along(drifted, index, env, fix):
    index.publish("plots", "1.0", requires=["arrays"], years_ago=3)
    index.publish("plots", "2.0", requires=["arrays>=2"])
    index.publish("tables", "1.0", years_ago=3)
    index.publish("tables", "2.0", requires=["plots", "absent-since-long"])
    index.install(env, plots="2.0", tables="2.0")
    assert fix(*RUN)["moved"] == {"arrays": "1.1.1", "plots": "1.0"}


def test_a_change_that_breaks_another_package_is_not_applied(index, env, fix):
    index.publish("arrays", "1.0", "old = 1", years_ago=2)
    index.publish("arrays", "2.0", "new = 1")
    index.publish("plots", "1.0", "from arrays import new", requires=["arrays"])
    index.install(env, arrays="2.0", plots="1.0")
    program("from arrays import old")
    before = contents(env)
    result = fix("--yes", *RUN)
    assert (result["status"], result["applied"], result["moved"]) == (1, False, {"arrays": "1.0"})
    assert set(result["remaining"][0]["subjects"]) == {"plots", "arrays"}
    assert not fix("--yes", "--for", "train.py")["applied"]
    assert contents(env) == before


def test_a_pinned_dependency_stays_and_the_other_package_is_upgraded(drifted, fix):
    Path("requirements.txt").write_text("arrays==2.2\ntrainer\n")
    assert fix(*RUN)["moved"] == {"trainer": "2.0"}


def test_pins_move_only_when_that_is_allowed(drifted, fix):
    Path("requirements.txt").write_text("arrays==2.2\ntrainer==1.0\n")
    result = fix("--yes", *RUN)
    assert (result["status"], result["moved"]) == (1, {})
    assert fix("--move-pins", *RUN)["moved"] == {"arrays": "1.1.1"}


def test_what_the_project_declares_comes_first(drifted, fix):
    Path("requirements.txt").write_text("arrays==1.0\ntrainer==1.0\n")
    result = fix(*RUN)
    assert (result["moved"], result["requirements"]) == ({"arrays": "1.0"}, [])


def test_the_versions_that_last_worked_come_next(drifted, index, env, doctor, fix):
    def change(old, new):
        shutil.rmtree(env.site / f"arrays-{old}.dist-info")
        index.install(env, arrays=new)

    change("2.2", "1.1")
    assert doctor("check", env).status == 0
    change("1.1", "2.2")
    assert fix()["moved"] == {"arrays": "1.1"}


def test_explain_and_run_end_with_the_command_to_try(drifted, env, doctor):
    Path("my crash.log").write_text(env.run("import trainer").stderr)
    assert doctor("explain", "my crash.log").out.endswith("  envdoctor fix --log 'my crash.log'\n")
    argv = [sys.executable, "-m", "envdoctor", "run", "--", env.python, "train.py"]
    said = subprocess.run(argv, capture_output=True, text=True, check=False).stderr
    assert said.endswith(f"  envdoctor fix -- {env.python} train.py\n")


def test_the_users_constraints_hold(drifted, fix, monkeypatch, tmp_path):
    (tmp_path / "limits.txt").write_text("arrays!=1.1.1\n")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "limits.txt"))
    assert fix()["moved"] == {"arrays": "1.1"}


@pytest.mark.parametrize("kind", ["private", "local", "from a folder"])
def test_a_package_that_no_index_could_give_back_is_never_replaced(index, env, fix, kind):
    index.publish("arrays", "1.0", "flag = 1", years_ago=2)
    index.publish("arrays", "2.0")
    version = {"private": "2.5", "local": "2.0+acme"}.get(kind, "2.0")
    info = env.install("arrays", version, {"arrays/__init__.py": ""})
    if kind == "from a folder":
        (info / "direct_url.json").write_text(json.dumps({"url": "file:///src/arrays", "dir_info": {}}))
    program("from arrays import flag")
    result = fix("--yes", *RUN)
    assert (result["status"], result["moved"]) == (1, {})


def test_a_missing_module_is_not_installed_under_a_guessed_name(index, fix):
    index.publish("helpers-of-mine", "1.0")
    program("import helpers_of_mine")
    assert fix("--yes", *RUN)["moved"] == {}
    assert index.requests == []
    Path("requirements.txt").write_text("helpers-of-mine\n")
    assert fix(*RUN)["moved"] == {"helpers-of-mine": "1.0"}


def test_a_missing_package_is_installed_in_a_release_that_fits(index, env, fix):
    for major in range(1, 6):
        index.publish("fastcodec", f"{major}.0", "raise ImportError" * (major > 3))
    code = """
        def save():
            try:
                import fastcodec
            except ImportError:
                raise ModuleNotFoundError("No module named 'fastcodec'") from None
        """
    env.install("tables", "1.0", {"tables.py": code}, requires=["fastcodec; extra == 'save'"])
    program("import tables\ntables.save()")
    assert fix(*RUN)["moved"] == {"fastcodec": "3.0"}


def test_a_bug_in_the_program_is_not_blamed_on_the_environment(drifted, fix):
    program("import arrays\n1 / 0")
    result = fix("--yes", *RUN)
    assert (result["status"], result["moved"]) == (1, {})
    assert "the environment does not seem to be the cause" in result["notes"][0]
    assert fix("--attempts", "1", *RUN)["attempts"] == 1


def test_source_is_built_only_where_that_is_allowed(index, env, fix):
    index.publish("arrays", "1.0", "flag = 1", years_ago=2, sdist=True)
    index.publish("arrays", "2.0")
    index.install(env, arrays="2.0")
    program("from arrays import flag")
    assert fix(*RUN)["moved"] == {}
    assert not any(path.endswith(".tar.gz") for path, _ in index.requests)
    assert fix("--build", "arrays", "--yes", *RUN)["moved"] == {"arrays": "1.0"}
    assert env.run("from arrays import flag").returncode == 0


@pytest.mark.parametrize(("name", "moved"), [("gym", {"gym": "1.0"}), ("unheard", {})])
def test_a_well_known_package_that_was_installed_from_source_may_be_built_again(index, env, fix, name, moved):
    index.publish(name, "1.0", "flag = 1", years_ago=2, sdist=True)
    index.publish(name, "2.0", sdist=True)
    index.install(env, **{name: "2.0"})
    program(f"from {name} import flag")
    assert fix(*RUN)["moved"] == moved


def test_missing_files_are_installed_again(index, env, fix):
    index.publish("arrays", "1.0", files={"arrays/__init__.py": "from . import core", "arrays/core.py": ""})
    index.install(env, arrays="1.0")
    (env.site / "arrays" / "core.py").unlink()
    assert fix("--yes")["changes"] == [{"package": "arrays", "from": "1.0", "to": "1.0"}]
    assert env.run("import arrays").returncode == 0


def test_the_cause_in_a_log_is_fixed(drifted, env, fix):
    Path("crash.log").write_text(env.run("import trainer").stderr)
    result = fix("--log", "crash.log")
    assert (result["moved"], result["verified_by"]) == ({"arrays": "1.1.1"}, "check")


def test_without_a_network_the_plan_is_marked_as_not_verified(index, env, doctor):
    env.install("trainer", "1.0", {"trainer.py": "import arrays"}, requires=["arrays>=1"])
    index.stop()
    done = doctor("fix", env, "--yes")
    assert done.status == 1
    assert "arrays>=1" in done.out
    assert "not verified" in done.out


def test_pip_does_the_work_where_there_is_no_uv(drifted, env, fix, monkeypatch):
    monkeypatch.setattr("envdoctor.fix.resolve.managers.find_uv", lambda: None)
    result = fix("--yes")
    assert (result["moved"], result["status"]) == ({"arrays": "1.1.1"}, 0)
    assert (env.site / "arrays-1.1.1.dist-info" / "INSTALLER").read_text() == "pip\n"


def test_what_only_a_newer_release_needed_is_removed_if_it_is_in_the_way(index, env, fix):
    index.publish("arrays", "1.0", "flag = 1", years_ago=2)
    index.publish("arrays", "2.0")
    index.publish("contours", "1.0", requires=["arrays>=2"])
    index.publish("plots", "1.0", requires=["arrays"], years_ago=2)
    index.publish("plots", "2.0", requires=["arrays>=2", "contours"])
    index.install(env, arrays="2.0", contours="1.0", plots="2.0")
    program("from arrays import flag")
    assert fix()["moved"] == {"arrays": "1.0", "contours": None, "plots": "1.0"}


def test_a_variable_is_left_to_the_user(index, env, fix, monkeypatch, tmp_path):
    env.install("arrays", "2.0", {"arrays.py": "flag = 1"})
    env.install("arrays", "1.0", {"arrays.py": ""}, site=tmp_path / "old")
    env.install("trainer", "1.0", {"trainer.py": "from arrays import flag"}, requires=["arrays>=2"])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "old"))
    result = fix("--yes")
    assert (result["status"], result["moved"], result["commands"]) == (1, {}, ["unset PYTHONPATH"])


def test_an_externally_managed_python_is_refused(drifted, fix, monkeypatch):
    examine = fixing.examine

    def managed(request):
        snapshot = examine(request)
        return replace(snapshot, interpreter=replace(snapshot.interpreter, externally_managed=True))

    monkeypatch.setattr(fixing, "examine", managed)
    result = fix("--yes")
    assert (result["status"], result["applied"], result["moved"]) == (1, False, {})
    assert "externally managed" in result["refusal"]


def test_a_locked_project_gets_its_tools_command(drifted, index, doctor):
    env = Environment(Path(".venv").absolute())
    index.install(env, arrays="2.2", trainer="1.0")
    Path("pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\ndependencies = ["trainer==1.0"]\n')

    def lock(arrays):
        Path("uv.lock").write_text(
            'version = 1\nrequires-python = ">=3.10"\n'
            '[[package]]\nname = "app"\nversion = "1"\nsource = { virtual = "." }\n'
            'dependencies = [{ name = "trainer" }]\n'
            f'[[package]]\nname = "arrays"\nversion = "{arrays}"\nsource = {{ registry = "{index.url}" }}\n'
            f'[[package]]\nname = "trainer"\nversion = "1.0"\nsource = {{ registry = "{index.url}" }}\n'
            'dependencies = [{ name = "arrays" }]\n'
        )
        return doctor("fix", env, "--yes", "--format", "json").json()

    result = lock("2.2")
    assert (result["applied"], result["verified_by"]) == (False, "check")
    assert result["commands"] == [f"uv add --project {Path.cwd()} 'arrays<2'"]
    result = lock("1.0")
    assert (result["applied"], result["changes"]) == (True, [{"package": "arrays", "from": "2.2", "to": "1.0"}])


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("c++"), reason="it needs a toolchain that lacks only ninja"
)
@pytest.mark.parametrize(("status", "verified_by"), [(0, "smoke"), (1, None)])
def test_a_tool_for_a_program_is_proved_by_compiling(index, fix, env, monkeypatch, tmp_path, status, verified_by):
    load = "import subprocess\ndef load(name, sources, **options): subprocess.check_call(['ninja'])"
    env.install(
        "torch", "2.8.0", {"torch/__init__.py": "", "torch/utils/__init__.py": "", "torch/utils/cpp_extension.py": load}
    )
    env.install("setuptools", "75.0", {"setuptools.py": ""})
    index.publish("ninja", "1.13", files={"ninja-1.13.data/scripts/ninja": f"#!/bin/sh\nexit {status}\n"})
    (tmp_path / "bin").mkdir()
    for tool in filter(None, map(shutil.which, ("c++", "as", "ld", "uv", "sh", "unshare", "mount"))):
        (tmp_path / "bin" / os.path.basename(tool)).symlink_to(tool)
    monkeypatch.setenv("PATH", f"{env.prefix / 'bin'}{os.pathsep}{tmp_path / 'bin'}")
    program("from torch.utils.cpp_extension import load\nload('x', ['x.cpp'], is_python_module=False)")
    result = fix("--for", "train.py", "--yes")
    assert (result["moved"], result["verified_by"], result["status"]) == ({"ninja": "1.13"}, verified_by, status)
    assert (env.prefix / "bin" / "ninja").exists() == (not status)
