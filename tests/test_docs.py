"""The manual's commands, settings and rules really work, and its generated page is current."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.environments import Environment, write_files

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *(CHECKOUT / name for name in ("CONTRIBUTING.md", "CHANGELOG.md"))]
PAGES += sorted((CHECKOUT / "docs").rglob("*.md"))
# These need an image, a service or an index, and are run by the tests of images, of blocks and of `fix --new`.
ELSEWHERE = re.compile(r"docker:|\.tar\b|\[C|--new ")


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)[1]


def commands(page):
    lines = re.findall(r"(?m)^    (envdoctor .*)", page.read_text())
    return [line.partition("  #")[0] for line in lines if not ELSEWHERE.search(line)]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_its_commands_run(page, doctor, monkeypatch):
    env = Environment(Path(".venv").resolve())
    env.install("mylib", "1.0", {"mylib.py": ""})
    monkeypatch.setenv("PATH", f"{env.prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    files = {"train.py": "import mylib", "crash.log": "KeyError: 'label'", "issue.md": doctor("report").out}
    files |= {"requirements.txt": "mylib==1.0\n", "node.json": doctor("snapshot").out}
    files |= {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["mylib==1.0"]\n'}
    files |= {"Dockerfile": "FROM python:3.12\nRUN pip install torch==2.6.0\n"}
    write_files(".", {**files, "team-rules/rule.toml": block("writing-rules.md", "toml")})
    for command in commands(page):
        done = subprocess.run(shlex.split(command), capture_output=True, text=True)
        assert done.returncode == 0 or ("--require-gpu" in command and done.returncode == 1), command
        assert done.stderr == "" or command.startswith("envdoctor fix"), command  # fix shows its progress there


def test_the_settings(doctor, env):
    write_files(".", {"pyproject.toml": block("ci.md", "toml")})
    env.install("boto3", "1.0", requires=["botocore"])
    assert len(doctor("check", env, "--format", "json").json()["ignored"]) == 1


def test_the_rule(doctor):
    write_files(".", {"rules/rule.toml": block("writing-rules.md", "toml")})
    result = doctor("check", "-", "--rules", "rules", stdin="featurestore==2.9\npyarrow==16.0.0\n")
    assert result.status == 1
    assert "assumes  the os is not windows" in result.out
    assert "pip install 'featurestore>=3,<4'" in result.out


def test_the_rule_reference_is_current(doctor):
    assert doctor("rules", "--format", "markdown").out == (CHECKOUT / "docs" / "rules.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_picture_shows_todays_output():
    subprocess.run([sys.executable, CHECKOUT / "tools" / "draw_picture.py", "check.svg"], check=True)
    words = [
        re.findall(r">([^<>]+)</text>", Path(path).read_text()) for path in ("check.svg", CHECKOUT / "docs/check.svg")
    ]
    assert words[0] == words[1]
