"""conda's packages, with the real micromamba and a channel in a folder."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from tests.fix.local_index import contents

MICROMAMBA = shutil.which("micromamba")
pytestmark = pytest.mark.skipif(MICROMAMBA is None, reason="needs micromamba")


def publish(channel, site, name, version, code, depends=()):
    info = f"{site}/{name}-{version}.dist-info"
    files = {
        f"{site}/{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
    }
    files[f"{info}/INSTALLER"] = "conda\n"
    files[f"{info}/RECORD"] = f"{name}.py,,\n"
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
    record |= {"subdir": "noarch", "noarch": "generic"}
    members = {**files, "info/files": "\n".join(files), "info/index.json": json.dumps(record)}
    archive = channel / "noarch" / f"{name}-{version}-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as written:
        for path, text in members.items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            written.addfile(member, io.BytesIO(text.encode()))
    data = archive.read_bytes()
    return {archive.name: {**record, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}}


@pytest.fixture
def conda(index, env, tmp_path, monkeypatch):
    """The environment has conda's arrays 2.0, which lacks a name of 1.0, and plots 2.0, which needs it."""
    channel, site = tmp_path / "channel", env.site.relative_to(env.prefix)
    (channel / "noarch").mkdir(parents=True)
    packages = {
        **publish(channel, site, "arrays", "1.0", "flag = 1"),
        **publish(channel, site, "arrays", "2.0", ""),
        **publish(channel, site, "plots", "1.0", "", ["arrays"]),
        **publish(channel, site, "plots", "2.0", "", ["arrays >=2"]),
    }
    (channel / "noarch" / "repodata.json").write_text(json.dumps({"packages": packages}))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "micromamba").symlink_to(MICROMAMBA)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "root"))
    monkeypatch.setenv("MAMBA_NO_RC", "true")
    # A Python of its own, as conda's environments have: a copy of the program, with links to its library.
    (env.prefix / "pyvenv.cfg").unlink()
    Path(env.python).unlink()
    shutil.copy(os.path.realpath(sys.executable), env.python)
    for entry in Path(sysconfig.get_path("stdlib")).iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED", "__pycache__", "test"):
            (env.site.parent / entry.name).symlink_to(entry)
    (env.prefix / "conda-meta").mkdir()
    (env.prefix / "conda-meta" / "history").touch()
    argv = ["micromamba", "install", "-y", "-p", env.prefix, "--override-channels", "-c", channel.as_uri(), "plots"]
    subprocess.run(argv, check=True, capture_output=True)
    Path("train.py").write_text("from arrays import flag")


def test_condas_solver_makes_the_change_and_it_can_be_undone(conda, index, fix, env):
    Path("requirements.txt").write_text("arrays<2\n")
    before = contents(env)
    result = fix("--yes", "--", "python", "train.py")
    assert (result["status"], result["moved"]) == (0, {"arrays": "1.0", "plots": "1.0"})
    assert result["commands"][0].startswith("micromamba install")
    assert (env.prefix / "conda-meta" / "arrays-1.0-0.json").exists()
    assert env.run("from arrays import flag").returncode == 0
    assert fix("--undo", "--yes")["applied"]
    assert contents(env) == before


def test_the_solvers_reason_is_shown(conda, fix):
    result = fix("--install", "arrays<1")
    assert "does not exist" in json.dumps(result["remaining"])
