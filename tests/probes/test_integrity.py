"""Installed files against their records, and environments that have lost their Python."""

import os
import shutil

from tests.compiling import extension
from tests.environments import EXT_SUFFIX, brief, write_files


def test_files_that_a_twins_removal_took(env, check):
    env.install("alpha", "1.0", {"alpha/__init__.py": "", "alpha/tests/test_it.py": ""})
    shutil.rmtree(env.site / "alpha/tests")
    assert check(notes=True) == []
    shutil.rmtree(env.site / "alpha")
    assert brief(check()) == [("files-missing", "error", "alpha")]


def test_an_overwrite_is_a_note_until_it_does_harm(env, check):
    env.install("pyjwt", "2.0", {"jwt/__init__.py": "encode = 1"})
    env.install("jwt", "1.0", {"jwt/__init__.py": "other_name = 1"})
    assert brief(check(notes=True)) == [("files-overwritten", "note", "pyjwt", "jwt")]
    env.install("front", "1.0", {"front.py": "from jwt import encode"}, requires=["pyjwt"])
    assert brief(check()) == [("files-overwritten", "error", "pyjwt", "jwt")]


def test_a_compiled_leftover_that_wins(env, check):
    env.install("alpha", "2.0", {"alpha/__init__.py": "", "alpha/core.py": ""})
    write_files(env.site, {f"alpha/core{EXT_SUFFIX}": extension("core")})
    assert env.run("import alpha.core; print(alpha.core.__file__)").stdout.strip().endswith(".so")
    assert brief(check()) == [("leftover-files", "warning", "alpha")]


def test_the_version_whose_files_are_there_wins(env, doctor, check):
    env.install("alpha", "2.0", {"alpha.py": "two = 2"})
    env.install("alpha", "1.0", {"alpha.py": ""})
    assert [p["version"] for p in doctor("snapshot", env).json()["packages"] if p["active"]] == ["1.0"]
    assert brief(check(notes=True)) == [("installed-twice", "note", "alpha")]


def test_an_editable_install_whose_source_is_gone(env, check, tmp_path):
    origin = f'{{"url": "file://{tmp_path}/source", "dir_info": {{"editable": true}}}}'
    env.install("alpha", "1.0", {"alpha.pth": f"{tmp_path}/source\n", "alpha-1.0.dist-info/direct_url.json": origin})
    write_files(tmp_path, {"source/alpha/__init__.py": ""})
    assert check() == []
    shutil.rmtree(tmp_path / "source")
    assert brief(check()) == [("editable-gone", "error", "alpha")]


def test_damaged_metadata_and_odd_versions_are_no_crash(env, doctor):
    os.remove(env.install("alpha", "1.0", {"alpha.py": ""}) / "METADATA")
    env.install("odd", "1.0_beta~x", requires=["!!!", "alpha>>1"])
    env.install("beta", "1.0", requires=["odd>=1"])
    report = doctor("check", env, "--format", "json").json()
    assert brief(report["findings"]) == [("damaged-metadata", "warning", "alpha")]
    assert "odd>=1" in report["skipped"][0]["reason"]


def test_a_venv_whose_base_is_gone_is_still_read(env, doctor, check):
    env.install("alpha", "1.0")
    for link in (env.prefix / "bin").glob("python*"):
        link.unlink()
        link.symlink_to("/gone/bin/python")
    assert brief(check()) == [("broken-interpreter", "error", "python")]
    assert [package["name"] for package in doctor("snapshot", env).json()["packages"]] == ["alpha"]


def test_another_environment_in_the_project_is_mentioned(env, doctor):
    write_files(".", {".venv/pyvenv.cfg": ""})
    assert ".venv" in doctor("check", env).out
