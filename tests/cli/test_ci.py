"""Settings, baselines and the formats for CI."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import validate
from markdown_it import MarkdownIt

from tests.environments import brief, write_files

CHECKOUT = Path(__file__).parents[2]
MACHINES = '[[machines]]\nname = "old"\ndriver = 535\n[[machines]]\nname = "new"\ndriver = "580.65"\n'
IGNORE = '[[tool.envdoctor.ignore]]\nrule = "missing-name"\nsubjects = ["Front"]\nreason = "never imported"\n'


@pytest.fixture
def broken(env):
    env.install("core", "2.0", {"core.py": ""})
    env.install("front", "1.0", {"front.py": "from core import old"})
    return env


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github", "markdown"])
def test_the_status_is_the_same_in_every_format(doctor, env, form):
    env.install("front", "1.0", requires=["absent"])
    assert doctor("check", env, "--format", form).status == 0
    result = doctor("check", env, "--format", form, "--fail-on", "warning", "--output", "out")
    assert (result.status, result.out) == (1, "")
    assert "absent" in Path("out").read_text()


def test_an_ignored_finding_stays_in_sight(doctor, broken, monkeypatch):
    write_files(".", {"pyproject.toml": IGNORE, "deep/file": ""})
    monkeypatch.chdir("deep")
    result = doctor("check", broken, "--format", "json")
    assert (result.status, result.json()["findings"], result.json()["plan"]) == (0, [], [])
    assert [item["reason"] for item in result.json()["ignored"]] == ["never imported"]
    for form in ("text", "sarif", "github", "markdown"):
        assert "never imported" in " ".join(doctor("check", broken, "--format", form).out.split())
    assert doctor("check", broken, "--no-config").status == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_machine_of_the_settings_is_judged(doctor, encoding):
    write_files(".", {"envdoctor.toml": MACHINES.encode(encoding), "list.txt": "torch==2.14.1+cu130\n"})
    [finding] = doctor("check", "list.txt", "--format", "json").json()["findings"]
    assert (finding["rule"], finding["where"]) == ("driver-too-old", ["old"])
    assert doctor("check", "list.txt", "--driver", "580").status == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[ignore]]\nrule = "numpy-abi"', "envdoctor.toml: ignore[0].reason: is required"),
        ('[[ignore]]\nrule = "numpy"\nreason = "x"', "'numpy', which is no rule"),
        ("fail_on = 1", "fail_on: unknown key"),
        ('[[machines]]\ngpu = "Voodoo"', "'Voodoo' is not a GPU"),
        ("[[machines]]\ndriver = 535.10", "machines[0].driver: expected text"),
        ("fail-on = ", "envdoctor.toml: "),
    ],
)
def test_a_mistake_in_the_settings_is_named(doctor, env, text, words):
    write_files(".", {"envdoctor.toml": text})
    result = doctor("check", env)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert words in result.err


def test_somebody_elses_damaged_pyproject_is_no_obstacle(doctor, env):
    write_files(".", {"pyproject.toml": "[project"})
    assert doctor("check", env).status == 0


def test_a_teams_rules_from_the_settings(doctor, env, check):
    rule = 'id = "no-core"\nseverity = "warning"\nsubjects = ["core"]\nmessage = "core {core}"\n'
    rule += 'when = [{ package = "core" }]'
    write_files(".", {"team/core.toml": rule, "envdoctor.toml": 'rules = ["team"]\nfail-on = "warning"'})
    env.install("core", "2.0")
    assert brief(check()) == [("no-core", "warning", "core")]
    assert doctor("check", env).status == 1
    write_files(".", {"team/core.toml": rule.replace('"warning"', '"fatal"')})
    assert "core.toml: severity: expected one of" in doctor("check", env).err


def test_a_baseline_fails_only_on_what_is_new(doctor, broken, check):
    for number in range(8):
        broken.install(f"pins{number}", "1.0", requires=["core<2"])
    doctor("check", broken, "--format", "json", "-o", "baseline.json")
    assert check("--baseline", "baseline.json") == []
    doctor("check", broken, "--baseline", "baseline.json", "--format", "json", "-o", "baseline.json")
    assert check("--baseline", "baseline.json") == []
    broken.install("second", "1.0", {"second.py": "from core import older"})
    broken.install("zpins", "1.0", requires=["core<2"])
    assert [f["rule"] for f in check("--baseline", "baseline.json")] == ["missing-name", "broken-requirement"]


@pytest.mark.parametrize("text", ["", "[1]", '{"findings": [{"rule": 3}]}', '{"schema": 1, "packages": []}'])
def test_a_baseline_that_is_none(doctor, env, text):
    write_files(".", {"baseline.json": text})
    result = doctor("check", env, "--baseline", "baseline.json")
    assert result.status == 2
    assert "the baseline baseline.json" in result.err


@pytest.mark.parametrize(
    ("expires", "status"), [("2999-01-01", 0), ('"2999-01-01"', 0), ("2020-01-01", 1), ('"soon"', 2)]
)
def test_an_ignore_expires(doctor, broken, expires, status):
    write_files(".", {"pyproject.toml": f"{IGNORE}\nexpires = {expires}"})
    result = doctor("check", broken)
    assert (result.status, "expired on 2020-01-01" in result.out) == (status, status == 1)


def test_sarif_has_no_result_for_an_ignored_finding(doctor, broken):
    write_files(".", {"pyproject.toml": IGNORE})
    assert doctor("check", broken, "--format", "sarif").json()["runs"][0]["results"] == []


def test_sarif_results_on_one_line_stay_apart(doctor, broken):
    broken.install("other", "1.0", {"other.py": "import absent"}, requires=["absent"])
    results = doctor("check", broken, "--format", "sarif").json()["runs"][0]["results"]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == len(results) == 2


def test_the_pre_commit_hook(doctor):
    [hook] = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    files = {
        "requirements.txt": "numpy==2.0.2\npandas==1.5.3\n",
        "docs/requirements-dev.txt": "six==1.16.0\n",
        "a.txt": "",
    }
    write_files(".", files)
    result = doctor(*hook["entry"].split()[1:], *filter(re.compile(hook["files"]).search, files))
    assert (result.status, "numpy-abi" in result.out, "a.txt" in result.out) == (1, True, False)


def test_sarif(doctor, broken):
    write_files(".", {"Dockerfile": ""})
    document = doctor("check", broken, "--format", "sarif").json()
    [run] = document["runs"]
    [result] = run["results"]
    assert (result["ruleId"], result["level"]) == (run["tool"]["driver"]["rules"][0]["id"], "error")
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "Dockerfile"


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="SARIF_SCHEMA names a copy of OASIS's schema")
def test_sarif_fits_its_schema(doctor, broken):
    broken.install("torch", "2.5.1+cu124", requires=["absent"])
    write_files(".", {"pyproject.toml": IGNORE})
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text())
    validate(doctor("check", broken, "--format", "sarif").json(), schema)


def test_an_environments_text_stays_text(doctor, env):
    env.install("front", "1.0 <img src=x> **b** %0A::error::x ##[error] \x1b[2J", requires=["absent"])
    lines = doctor("check", env, "--format", "github").out.splitlines()
    assert [line.split()[0] for line in lines] == ["::warning", "envdoctor:"]
    assert "%250A" in lines[0]
    assert "##[" not in lines[0]
    html = MarkdownIt().render(doctor("check", env, "--format", "markdown").out)
    assert "&lt;img" in html
    assert "<strong>b" not in html
    assert "\x1b" not in html + lines[0] + doctor("check", env).out


def test_the_action(broken, tmp_path):
    step = yaml.safe_load((CHECKOUT / "action.yml").read_text())["runs"]["steps"][-1]
    (tmp_path / "envdoctor").symlink_to(sys.prefix)  # as if it had been installed already
    given = dict.fromkeys(step["env"], "") | {"INPUT_TARGET": str(broken), "INPUT_SARIF": "my report.sarif"}
    runner = {"GITHUB_ACTION_PATH": str(CHECKOUT), "RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(["bash", "-c", step["run"]], env=os.environ | given | runner, capture_output=True, text=True)
    assert (done.returncode, done.stdout.partition("::import")[0]) == (1, "::error title=envdoctor missing-name")
    assert "**error**" in Path("summary").read_text()
    assert json.loads(Path("my report.sarif").read_text())["runs"][0]["results"]


@pytest.mark.parametrize("text", ["ruff\nmypy\n", "black>=24\npre-commit\nsphinx\n", "-e .\n", "", "# none yet\n"])
def test_a_requirements_file_that_pins_nothing_does_not_block_a_commit(doctor, text):
    write_files(".", {"requirements-dev.txt": text, "requirements.txt": "six==1.16.0\n"})
    assert doctor("check", "requirements-dev.txt", "requirements.txt").status == 0


def test_only_the_hook_passes_a_main_file_of_which_nothing_was_checked(doctor):
    write_files(".", {"requirements.txt": "alpha\nbeta>=1\n"})
    [hook] = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    assert doctor("check", "requirements.txt").status == 2
    result = doctor(*hook["entry"].split()[1:], "requirements.txt")
    assert (result.status, "alpha" in result.out) == (0, True)


def test_a_requirements_file_of_prose_is_refused(doctor):
    write_files(".", {"requirements.txt": "You will need a GPU, and some patience.\n"})
    assert doctor("check", "requirements.txt").status == 2


@pytest.mark.parametrize(
    ("target", "path"), [("requirements.txt", "svc/requirements.txt"), ("../pins.txt", "pins.txt")]
)
def test_paths_for_ci_start_at_the_top_of_the_repository(doctor, monkeypatch, target, path):
    pins = "-i https://example.org/simple\nnumpy==2.0.2\npandas==1.5.3\n"
    write_files(".", {".git/HEAD": "", "svc/requirements.txt": pins, "pins.txt": pins})
    monkeypatch.chdir("svc")
    [result] = doctor("check", target, "--format", "sarif").json()["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == path
    assert f"file={path},line=2" in doctor("check", os.path.abspath(target), "--format", "github").out
