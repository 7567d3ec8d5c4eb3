"""Calls on objects whose class is unknown, judged by the shipped history of pandas. Held against real runs."""

import pytest

from tests.environments import brief, write_files

PANDAS = """
class DataFrame:
    def groupby(self, by=None, level=None): pass
    def items(self): pass
def make(): return globals()["Data" + "Frame"]()
"""
OTHER = """
class Table:
    def groupby(self, **options): pass
    def iteritems(self): pass
def make(): return globals()["Ta" + "ble"]()
"""


@pytest.mark.parametrize(
    ("maker", "call", "rule"),
    [
        ("pandas", "table.iteritems()", "missing-attribute"),
        ("pandas", "table.groupby(level=0, axis=1)", "changed-signature"),
        ("pandas", "table.groupby(level=0)", None),
        ("pandas", "table.iteritems() if hasattr(table, 'iteritems') else table.items()", None),
        ("other", "table.iteritems()", None),
        ("other", "table.groupby(level=0, axis=1)", None),
    ],
)
def test_a_method_that_no_imported_class_has_any_more(env, check, maker, call, rule):
    env.install("pandas", "3.0.0", {"pandas/__init__.py": PANDAS})
    env.install("other", "1.0", {"other.py": OTHER})
    env.install("front", "1.0", {"front.py": f"import pandas\ndef show(table):\n    return {call}"})
    write_files(".", {"train.py": f"import front, {maker}\nfront.show({maker}.make())"})
    assert bool(env.run("import train").returncode) == bool(rule)
    assert brief(check("--for", "train.py")) == ([(rule, "warning", "front", "pandas")] if rule else [])


PARTLY = """
import os, pandas
def pick(other):
    return pandas.DataFrame() if os.getpid() else other
"""


@pytest.mark.parametrize(
    ("use", "rule"),
    [
        ("pick(os.environ).iteritems()", "missing-attribute"),
        ("pandas.DataFrame()[1:].iteritems()", "missing-attribute"),
        ("pick(os.environ).groupby(level=0, axis=1)", "changed-signature"),
        ("pick(os.environ).groupby(level=0)", None),
        ("pandas.DataFrame()[0].iteritems()", None),
    ],
)
def test_a_removed_member_of_an_object_that_may_be_another(env, check, use, rule):
    """`other` has namesakes, so that only the class tells."""
    getitem = "    def __getitem__(self, key): return self if key else __import__('other').Table()\n    def items"
    env.install("pandas", "3.0.0", {"pandas/__init__.py": PANDAS.replace("    def items", getitem)})
    env.install("other", "1.0", {"other.py": OTHER})
    write_files(".", {"train.py": f"import other{PARTLY}{use}"})
    assert bool(env.run("import train").returncode) == bool(rule)
    assert [one[:2] for one in brief(check("--for", "train.py"))] == ([(rule, "warning")] if rule else [])
