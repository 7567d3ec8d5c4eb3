"""The scanner, held against `ast` on real source. What a summary overlooks is a silent miss."""

import ast
import marshal
import sys
import sysconfig
from pathlib import Path

import pytest

from envdoctor.pyanalysis.scan.stripping import without_members
from envdoctor.pyanalysis.scan.top_level import summarize
from envdoctor.pyanalysis.summary import Block, ImportStatement, ModuleSummary
from envdoctor.pyanalysis.syntax import parse

SITE = Path(sysconfig.get_path("purelib"))
REAL = [*sorted(Path(ast.__file__).parent.glob("*.py"))[::2], *sorted(SITE.glob("_pytest/*.py"))[::2]]
ODD = {
    "brackets and comments": "from a import (b,  # one (or two)\n    c as d,\n)\nimport e.f, g as h\n",
    "continued lines": "from a import b, \\\n    c\n",
    "text at the margin": 'X = """\nimport no\ndef no(): pass\n"""\nimport yes\n',
    "quotes in a comment": 'import a  # """\nimport b\n',
    "Windows line ends": "import a\r\nif a:\r\n    import b\r\nfrom . import c\r\n",
    "a long signature": "def f(\n    a=(1, (2, 3)),\n) -> int:\n    import no\nimport yes\n",
    "a comment inside a function": "def f():\n    x = 1\n# at the margin\n    import no\nimport yes\n",
    "two statements in a line": "import a; import b\nimport c; c.run()\nx = 1; from d import e\n",
    "a form feed": "import a\n\f\nimport b\n",
    "tabs": "try:\n\timport a\nexcept ImportError:\n\ta = None\nimport\tb\n",
    "no space before a dot": "from.a import b\nfrom .import c\nfrom d import(e)\nfrom f import*\n",
    "a block in one line": "if True: import a\ntry: import b\nexcept ImportError: pass\n",
}


def imports_of(body):
    return [
        (
            "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else "",
            tuple((alias.name, alias.asname) for alias in node.names),
        )
        for node in body
        if isinstance(node, (ast.Import, ast.ImportFrom))
    ]


def conditional_imports(body):
    """Those inside `if`, `try`, `with` and `for`, but not in functions, for type checkers or for `python -m`."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith(("TYPE_CHECKING", "__name__ == '__main__'")):
            inner = node.orelse
        elif isinstance(node, (ast.If, ast.Try, ast.With, ast.For, ast.ExceptHandler)):
            inner = [one for one in ast.iter_child_nodes(node) if isinstance(one, (ast.stmt, ast.ExceptHandler))]
        else:
            continue
        yield from (*imports_of(inner), *conditional_imports(inner))


def mistakes(source):
    body, summary = parse(source).body, summarize(source, sys.version_info[:3])
    scanned = []
    for statement in summary.statements:
        tree = parse(statement.source) if isinstance(statement, Block) else None
        if isinstance(statement, Block) and tree is None:
            return []  # the whole module is parsed then
        scanned += tree.body if tree else [statement]
    plain = [
        found
        for one in scanned
        for found in ([(one.module, one.names)] if isinstance(one, ImportStatement) else imports_of([one]))
    ]
    definitions = {node.name for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    checks = {
        "imports": plain == imports_of(body),
        "conditional imports": list(conditional_imports(scanned)) == list(conditional_imports(body)),
        "definitions": definitions <= set(summary.defined),
        "serialising": ModuleSummary.from_data(marshal.loads(marshal.dumps(summary.to_data()))) == summary,
    }
    return [name for name, holds in checks.items() if not holds]


def test_real_source():
    assert len(REAL) > 80
    assert {path.name: found for path in REAL if (found := mistakes(path.read_bytes()))} == {}


@pytest.mark.parametrize("source", ODD.values(), ids=ODD)
def test_odd_source(source):
    assert mistakes(source.encode()) == []


def test_attributes_are_those_used_on_import():
    source = b"import numpy as np\nX = np.float\nY = 'np.text', other.np.no\ndef f(a=np.random.seed):\n    np.later\n"
    assert summarize(source, (3, 12)).attribute_uses == ("np.float", "np.random.seed")


def test_emptied_classes_leave_the_top_level_as_it_was():
    def top_level(source):
        return [(type(node), getattr(node, "name", None), node.lineno) for node in parse(source).body]

    pairs = [(source, without_members(source)) for source in map(Path.read_bytes, REAL)]
    changed = [(source, emptied) for source, emptied in pairs if emptied != source and parse(emptied)]
    assert len(changed) > len(pairs) / 2
    assert [top_level(emptied) for _, emptied in changed] == [top_level(source) for source, _ in changed]
