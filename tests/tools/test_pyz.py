import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.environments import write_files

SCRIPT = Path(__file__).parents[2] / "tools" / "build_pyz.py"
BOOM = "raise SystemExit('the patient was imported')"


def installed(name, found):
    for wanted in map(Requirement, metadata.requires(name) or ()):
        if wanted.name not in found and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            found[wanted.name] = metadata.distribution(wanted.name)
            installed(wanted.name, found)
    return found


@pytest.fixture(scope="module")
def pyz(tmp_path_factory):
    """Built from the dependencies that are installed here, so that nothing is fetched."""
    path = tmp_path_factory.mktemp("pyz") / "envdoctor.pyz"
    runpy.run_path(str(SCRIPT))["build"](path, installed("envdoctor", {}).values())
    return path


def check(python, pyz, *argv, **variables):
    command = [python, pyz, "check", *map(str, argv), "--format", "json"]
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, check=False)
    assert done.stderr == ""
    return json.loads(done.stdout)


def test_it_judges_as_the_installed_doctor_does_and_leaves_nothing(pyz, env, doctor, tmp_path):
    env.install("app", "1.0", {"app.py": "import absent"}, requires=["absent"])
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(tmp_path))
    before = sorted(tmp_path.rglob("*"))
    report = check(env.python, pyz, env, **homes)
    assert sorted(tmp_path.rglob("*")) == before
    assert os.listdir() == []
    assert report["findings"]
    assert report["findings"] == doctor("check", env, "--format", "json").json()["findings"]


def test_it_uses_a_cache_folder_that_is_there_already(pyz, env):
    env.install("app", "1.0", {"app.py": "import absent"}, requires=["absent"])
    folder = Path(os.environ["XDG_CACHE_HOME"], "envdoctor")
    folder.mkdir()
    first, second = (check(env.python, pyz, env)["findings"] for _ in range(2))
    assert first == second != []
    assert list(folder.glob("distributions/*"))


def test_the_environment_that_runs_it_cannot_supply_its_modules(pyz, env, tmp_path):
    names = ("packaging", "rich", "envdoctor", "argparse", "json", "typing", "dataclasses", "tomllib", "distro")
    for folder in (env.site, tmp_path / "path", Path.cwd()):
        write_files(folder, {f"{name}.py": BOOM for name in names})
    hook = """
        import sys
        class Finder:
            def find_spec(self, name, *rest):
                assert not name.startswith("envdoctor")
        sys.meta_path.insert(0, Finder())
        sys.modules["packaging"] = type(sys)("packaging")
    """
    write_files(env.site, {"hook.py": hook, "hook.pth": "import hook"})
    assert check(env.python, pyz, env, PYTHONPATH=f"{tmp_path}/path:.")["schema"] == 1


def test_it_is_pure_python_and_carries_the_licences(pyz):
    names = zipfile.ZipFile(pyz).namelist()
    assert not [name for name in names if name.endswith((".so", ".pyd"))]
    assert "LICENSE" in names
    assert [name for name in names if name.startswith("rich-") and "LICENSE" in name]


@pytest.mark.on_request
def test_the_real_build_on_every_python_that_is_here(tmp_path, env):
    subprocess.run([sys.executable, SCRIPT, tmp_path / "envdoctor.pyz"], check=True)
    env.install("app", "1.0", {"app.py": "import absent"}, requires=["absent"])
    pyenv = Path(sys.base_prefix).parent.glob("*/bin/python")
    for python in {sys.executable, *pyenv, *filter(None, (shutil.which(f"python3.{n}") for n in (14, 15)))}:
        is_old = subprocess.call([python, "-c", "import sys; sys.exit(sys.version_info < (3, 10))"])
        done = subprocess.run(
            [python, tmp_path / "envdoctor.pyz", str(env)], capture_output=True, text=True, check=False
        )
        expected = (2, "needs Python 3.10") if is_old else (1, "absent")
        assert (done.returncode, expected[1] in done.stdout + done.stderr) == (expected[0], True), python
