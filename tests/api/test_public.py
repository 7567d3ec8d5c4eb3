"""`envdoctor.check()` and `envdoctor.report()`, called inside the environment that they examine."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

import envdoctor
from tests.environments import write_files


@pytest.fixture
def inside(env):
    """Runs a script in a broken environment that can import the doctor."""
    homes = [str(Path(envdoctor.__file__).parents[1]), sysconfig.get_path("purelib")]
    env.install("core", "2.0", {"core/__init__.py": "__version__ = '2.0'"})
    env.install("front", "1.0", {"front.py": "from core import old"})
    # By a finder, so that the doctor's own environment does not become part of the examined one.
    hook = f"""
        import importlib.machinery, sys
        class Finder:
            def find_spec(self, name, path, target=None):
                return None if path else importlib.machinery.PathFinder.find_spec(name, {homes})
        sys.meta_path.append(Finder())
    """
    write_files(env.site, {"hook.py": hook, "hook.pth": "import hook"})

    def run(code, as_script=True):
        write_files(".", {"train.py": code})
        argv = ["train.py"] if as_script else ["-c", code]
        return subprocess.run([env.python, "-B", *argv], capture_output=True, text=True)

    return run


# Guarded, since the files do not show that the finder supplies it.
START = "try:\n    import envdoctor\nexcept ImportError:\n    pass\n"


def test_from_a_script_it_judges_what_that_imports(inside):
    code = START + "import core\nprint(envdoctor.check().ok, envdoctor.check(everything=True).ok)"
    assert inside(code).stdout == "True False\n"


def test_a_repeated_check_loads_no_engine(inside):
    code = START + "import sys\nprint(envdoctor.check().ok, 'envdoctor.engine.evaluate' in sys.modules)"
    assert [inside(code, as_script=False).stdout for _ in range(2)] == ["False True\n", "False False\n"]


def test_it_raises_before_the_import_would(inside):
    done = inside(START + "envdoctor.check().raise_for_errors()\nimport front")
    assert "BrokenEnvironmentError" in done.stderr
    assert "train.py will fail: front 1.0 needs core.old" in done.stderr


def test_in_a_notebook_it_judges_everything_and_shows_as_markdown(inside):
    code = START + "r = envdoctor.check()\nprint(r._repr_markdown_(), r.to_dict()['schema'], r.findings[0].rule)"
    said = inside(code, as_script=False).stdout
    assert "**error** import front will fail" in said
    assert said.endswith(" 1 missing-name\n")


UPGRADE = """
import core, os
site = os.path.dirname(core.__path__[0])
os.rename(site + "/core-2.0.dist-info", site + "/core-3.0.dist-info")
open(site + "/core-3.0.dist-info/METADATA", "w").write("Name: core\\nVersion: 3.0\\n")
open(core.__file__, "w").write("__version__ = '{}'")
print([finding.rule for finding in envdoctor.check().findings if finding.severity != "note"].count("stale-kernel"))
"""


@pytest.mark.parametrize(("in_the_file", "stale"), [("3.0", "1\n"), ("2.0", "0\n")])
def test_a_module_that_was_upgraded_after_its_import(inside, in_the_file, stale):
    assert inside(START + UPGRADE.format(in_the_file), as_script=False).stdout == stale


def test_the_report_block(inside, doctor):
    block = inside(START + "print(envdoctor.report('core'))", as_script=False).stdout
    assert doctor("check", "-", "--format", "json", stdin=block).json()["findings"][0]["rule"] == "missing-name"


def test_bad_input():
    with pytest.raises(envdoctor.InputError, match="CUDA"):
        envdoctor.check(driver="12.4", program="json")
