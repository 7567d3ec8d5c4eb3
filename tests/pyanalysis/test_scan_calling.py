"""Which functions a module's import may call, as far as names show it."""

import ast

import pytest

from envdoctor.pyanalysis.scan.calling import reachable_code
from envdoctor.pyanalysis.scan.top_level import summarize
from tests.pyanalysis.test_scan import REAL

LOAD = "import ctypes\ndef load():\n    ctypes.CDLL('libx.so')\n"
LIST = "import importlib, os\ndef every():\n    for name in os.listdir(HERE):\n        importlib.import_module(name)\n"


@pytest.mark.parametrize(
    ("rest", "reached"),
    [
        ("", False),
        ("__all__ = ['load']", False),
        ("def other():\n    load()", False),
        ("class Other:\n    def __init__(self):\n        load()", False),
        ("load()", True),
        ("def other():\n    load()\ntry:\n    other()\nfinally:\n    pass", True),
        ("class Other:\n    def __init__(self):\n        load()\nONE = Other()", True),
        ("class Other:\n    library = load()", True),
        ("@load\ndef other():\n    pass", True),
    ],
)
def test_a_function_is_kept_if_the_top_level_leads_to_it(rest, reached):
    assert ("libx.so" in reachable_code(f"{LOAD}{rest}\n")) == reached


def test_or_another_module_does():
    assert "libx.so" in reachable_code(LOAD, user="from .loading import load")


def test_a_line_that_goes_on_at_the_margin():
    ast.parse(reachable_code("def one():\n    return max(1,\n2)\ndef two():\n    return 1 + \\\n2\n"))


def test_what_is_left_of_real_source_has_the_same_top_level():
    for path in REAL[::3]:
        trees = map(ast.parse, (source := path.read_text(), reachable_code(source)))
        before, after = ([(type(node), getattr(node, "name", "")) for node in tree.body] for tree in trees)
        assert before == after, path


@pytest.mark.parametrize(
    ("rest", "early"),
    [("import b", False), ("import b\nload()", False), ("load()\nimport b", True), ("ctypes.CDLL(x)\nimport b", True)],
)
def test_the_order_matters_only_if_an_import_follows_the_load(rest, early):
    summary = summarize(f"{LOAD}{rest}\n".encode(), (3, 12))
    assert (summary.loads_libraries, summary.loads_early) == (True, early)


@pytest.mark.parametrize(("rest", "imports"), [("", False), ("every()", True)])
def test_a_folder_is_imported_only_if_the_function_is_called(rest, imports):
    assert summarize(f"{LIST}HERE = __file__\n{rest}\n".encode(), (3, 12)).imports_folder == imports
