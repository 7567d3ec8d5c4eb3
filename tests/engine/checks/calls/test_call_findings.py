"""What a user is told of a fault inside a function."""

import json

import pytest

from envdoctor.pyanalysis.calls import scopes
from tests.environments import brief, needs_old_wheels, write_files

NUMPY = "__version__ = '2.2.6'\ninf = 1.0\ndef histogram(a, density=None): pass\n"
TRAIN = "import sys\nfrom helpers.stop import Patience\n\ndef main():\n    Patience()\n\nsys.exit(main())\n"
PATIENCE = "import numpy as np\n\nclass Patience:\n    def __init__(self):\n        {}\n"


@pytest.fixture
def program(env):
    env.install("numpy", "2.2.6", {"numpy/__init__.py": NUMPY})
    return lambda line: write_files(".", {"train.py": TRAIN, "helpers/stop.py": PATIENCE.format(line)})


@pytest.mark.parametrize("flags", [("--for", "train.py"), ()])
def test_the_finding_shows_the_chain_and_the_error(program, check, flags):
    program("np.Inf")
    [finding] = check(*flags)
    assert brief([finding]) == [("missing-name", "error", "project", "numpy")]
    assert finding["message"].startswith("train.py will fail at helpers/stop.py:5: ")
    assert "calls: train.py:7 → main → Patience.__init__ (helpers/stop.py:5)" in finding["evidence"]
    assert "error: AttributeError: module 'numpy' has no attribute 'Inf'" in finding["evidence"]


def test_a_warning_names_its_condition(program, check):
    program("if input(): np.Inf")
    [finding] = check("--for", "train.py")
    assert finding["severity"] == "warning"
    assert "when: `input()` is true (helpers/stop.py:5)" in finding["evidence"]


def test_the_history_gives_the_fix_for_a_keyword(program, check):
    program("np.histogram([1], normed=True)")
    [finding] = check("--for", "train.py")
    assert finding["rule"] == "changed-signature"
    assert "numpy<1.24" in finding["fix"]["summary"]


def test_a_fault_on_import_is_one_finding(program, check):
    program("pass")
    write_files(".", {"train.py": "import numpy\nnumpy.Inf\n"})
    [finding] = check("--for", "train.py")
    assert not any(line.startswith("also") for line in finding["evidence"])


def test_annotations_point_at_the_projects_line(program, doctor, env):
    program("np.Inf")
    [result] = doctor("check", env, "--for", "train.py", "--format", "sarif").json()["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("helpers/stop.py", 5)
    assert ",file=helpers/stop.py,line=5::" in doctor("check", env, "--for", "train.py", "--format", "github").out


def test_a_notebook_is_cited_by_cell(program, check):
    sources = ["import numpy as np\n", "def best():\n    return np.Inf\n", "x = best()"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    write_files(".", {"a.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})})
    [finding] = check("--for", "a.ipynb")
    assert finding["message"].startswith("a.ipynb will fail at a.ipynb, cell 2, line 2: ")


@pytest.mark.parametrize(
    ("pyarrow", "call", "expected"),
    [
        (None, "to_parquet('a')", "and none is installed"),
        ("9.0", "to_parquet('a')", "and pyarrow 9.0 is too old"),
        ("12.0", "to_parquet('a', engine='fastparquet')", "needs fastparquet, and it is not installed"),
        ("12.0", "to_parquet('a')", None),
        (None, "to_parquet('a', engine=input())", None),
    ],
)
def test_a_back_end(env, check, pyarrow, call, expected):
    frame = "class DataFrame:\n    def to_parquet(self, path, engine='auto'): pass\n"
    files = {"pandas/__init__.py": frame, "pandas/compat/_optional.py": "VERSIONS = {'pyarrow': '10.0.1'}"}
    env.install("pandas", "2.2.3", files)
    if pyarrow:
        env.install("pyarrow", pyarrow, {"pyarrow/__init__.py": ""})
    write_files(".", {"train.py": f"import pandas\npandas.DataFrame().{call}\n"})
    messages = [finding["message"] for finding in check("--for", "train.py")]
    assert [expected in message for message in messages] == ([True] if expected else [])


def test_a_spent_budget_is_a_skip(env, doctor, monkeypatch):
    env.install("kit", "1.0", {"kit.py": "def outer(x): inner(x)\ndef inner(x): import absent\n"})
    write_files(".", {"train.py": "import kit\nkit.outer(input())\n"})
    monkeypatch.setattr(scopes, "STEPS", 0)
    report = doctor("check", env, "--for", "train.py", "--format", "json").json()
    assert [(one["check"], "kit" in one["reason"]) for one in report["skipped"]] == [("calls", True)]


@needs_old_wheels
def test_one_downgrade_ends_all_the_faults(program, check):
    program("np.Inf; np.histogram([1], normed=True)")
    [finding] = check("--for", "train.py")
    assert "numpy<1.24" in finding["fix"]["summary"]


def test_a_keyword_that_no_release_had_is_a_typo(env, check):
    env.install("jinja2", "3.1.4", {"jinja2/__init__.py": "class Environment:\n    def __init__(self, loader=0): pass"})
    write_files(".", {"train.py": "import jinja2\njinja2.Environment(lodaer=1)\n"})
    [finding] = check("--for", "train.py")
    assert (finding["subjects"], "spelling" in finding["fix"]["summary"]) == (["project"], True)
