"""Every line of what `--install` names is installed, or refused by name."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.fix.local_index import package, wheel_bytes


def origin(env, name):
    return json.loads((env.site / f"{name}-1.0.dist-info" / "direct_url.json").read_text())


def test_folders_repositories_and_wheels_are_installed_as_written(index, tool, fix, env, tmp_path):
    index.publish("arrays", "1.0")
    package(".", "app", requires=["arrays"])
    package("lib", "helper")
    (tmp_path / "repository").mkdir()
    repository = package(tmp_path / "repository" / "inner", "clipper").parent
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m a", "tag v1"):
        subprocess.run(["git", *words.split()], cwd=repository, check=True, capture_output=True)
    Path("ready-1.0-py3-none-any.whl").write_bytes(wheel_bytes("ready", "1.0", {"ready.py": ""}))
    lines = ["-e .", "./lib", f"git+{repository.as_uri()}@v1#subdirectory=inner", "ready-1.0-py3-none-any.whl"]
    Path("requirements.txt").write_text("\n".join([*lines, "./absent ; python_version < '3'"]))
    result = fix("--install", "requirements.txt", "--yes")
    assert (result["status"], set(result["moved"])) == (0, {"app", "arrays", "helper", "clipper", "ready"})
    assert env.run("import app, arrays, helper, clipper, ready").returncode == 0
    assert origin(env, "app")["dir_info"] == {"editable": True}
    assert origin(env, "clipper")["subdirectory"] == "inner"


@pytest.mark.parametrize("word", [".", "pyproject.toml"])
def test_a_project_that_only_a_build_can_read_is_built(index, tool, fix, word):
    index.publish("arrays", "1.0")
    package(".", "app", requires=["arrays"])
    assert set(fix("--install", word)["moved"]) == {"app", "arrays"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("demo.py", '# /// script\n# dependencies = [\n#   "numpy<2",\n# ]\n# ///\nimport numpy\n'),
        ("setup.cfg", "[options]\ninstall_requires =\n    numpy<2\n"),
        ("environment.yml", "dependencies:\n  - python=3\n  - numpy=1\n"),
        ("Pipfile", '[packages]\nnumpy = "<2"\n'),
        ("wanted", "\ufeffnumpy<2 # any name will do\r\n"),
    ],
)
def test_each_kind_of_file(index, fix, name, text):
    index.publish("numpy", "1.5")
    index.publish("numpy", "2.0")
    Path(name).write_text(text, "utf-8")
    assert fix("--install", name)["moved"] == {"numpy": "1.5"}


def test_a_folder_that_is_no_package_gives_its_requirements(index, fix):
    index.publish("arrays", "1.0")
    Path("pyproject.toml").write_text("[tool.ruff]\n")
    Path("requirements.txt").write_text("arrays\n")
    assert fix("--install", ".")["moved"] == {"arrays": "1.0"}


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("requirements.txt", "arrays\ngit+file:///absent/clipper.git", "requirements.txt:2"),
        ("requirements.txt", "arrays\n./absent", "requirements.txt:2"),
        ("requirements.txt", "arrays --global-option=--cpp", "requirements.txt:1 has the option --global-option"),
        ("requirements.txt", "arrays\nnot a line", "requirements.txt:2"),
        ("environment.yml", "dependencies:\n  - arrays", "asks conda for arrays"),
        (
            "pyproject.toml",
            '[project]\ndependencies = ["arrays"]\n[tool.uv.sources]\narrays.workspace = true',
            "workspace",
        ),
        ("demo.py", "import arrays", "no '# /// script' block"),
    ],
)
def test_a_line_that_cannot_be_followed_is_refused_by_name(index, doctor, env, name, text, said):
    index.publish("arrays", "1.0")
    Path(name).write_text(text)
    done = doctor("fix", env, "--install", name, "--yes")
    assert (done.status != 0, said in " ".join((done.out + done.err).split())) == (True, True)
    assert not (env.site / "arrays").exists()
