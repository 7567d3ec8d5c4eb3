"""The variables that a program sets itself, through `os.environ`."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from envdoctor.model.files import FileView, read_text
from envdoctor.model.installed import Installed
from envdoctor.model.location import Location
from envdoctor.pyanalysis.syntax import dotted_name, parse

_MAY_SET = re.compile(r"environ|putenv|%(set_)?env")
_SETS_ANY = re.compile(r"override\s*=\s*True|environ\.clear\(")  # python-dotenv's option
_NAME = re.compile(r"\b[A-Za-z]\w*_\w+|\b[A-Z]{2,}\b")


class Assignment(NamedTuple):
    name: str
    value: str
    location: Location
    is_default: bool  # by `setdefault`
    opens: bool  # only imports and other such lines come before it, at the top of the one script
    before_imports: bool  # and those are of the standard library


class ProgramVariables:
    def __init__(self, view: FileView, installed: Installed) -> None:
        self._view, self._paths = view, installed.reach.files if installed.reach else ()
        self._scripts = installed.snapshot.imports.scripts if installed.snapshot.imports else 0

    @cached_property
    def sources(self) -> Mapping[str, str]:
        return {path: read_text(self._view, path) or "" for path in self._paths}

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.sources.values())

    @cached_property
    def assignments(self) -> Mapping[str, Assignment]:
        """The variables that the project changes in one place only, to a constant."""
        return {name: found[0] for name, found in self._changes.items() if len(found) == 1 and found[0]}

    @property
    def changed(self) -> Sequence[str]:
        """Every name that it may set or unset."""
        return sorted(self._changes)

    def may_change(self, name: str) -> bool:
        return name in self._changes or self._sets_any

    def applied_to(self, variables: Mapping[str, str]) -> dict[str, str]:
        taken = (one for one in self.assignments.values() if not (one.is_default and one.name in variables))
        return {**variables, **{one.name: one.value for one in taken}}

    @cached_property
    def _sets_any(self) -> bool:
        return self.mentions(_SETS_ANY.pattern)

    @cached_property
    def _changes(self) -> dict[str, list[Assignment | None]]:
        changes: dict[str, list[Assignment | None]] = {}
        for path, text in self.sources.items():
            if _MAY_SET.search(text):
                tree = None if path.endswith(".ipynb") else parse(text.encode("utf-8", "surrogateescape"))
                alone = self._scripts == 1 and path == self._paths[0]
                for name, one in _changes_in(tree, path, alone) if tree else ((n, None) for n in _NAME.findall(text)):
                    changes.setdefault(name, []).append(one)
        return changes


def _changes_in(tree: ast.Module, path: str, alone: bool) -> Iterator[tuple[str, Assignment | None]]:
    """Yield each use of a name that is not plainly a read: a loop over a dict may set it too."""
    opening = dict(_opening(tree)) if alone else {}
    explained: set[ast.AST] = set()
    for node in ast.walk(tree):  # parents come first
        if parts := _assignment(node):
            key, value, is_default = parts
            explained |= {key, value}
            name, place = str(key.value), Location(path, key.lineno)
            yield name, Assignment(name, str(value.value), place, is_default, node in opening, opening.get(node, False))
        elif read := _key_read(node):
            explained.add(read)
        elif isinstance(node, ast.keyword) and node.arg and node.arg.isupper():
            yield node.arg, None
        elif isinstance(node, ast.Constant) and node not in explained and _NAME.fullmatch(str(node.value)):
            yield str(node.value), None


def _opening(tree: ast.Module) -> Iterator[tuple[ast.AST, bool]]:
    before_imports = True
    for statement in tree.body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            names = [one.name for one in statement.names] if isinstance(statement, ast.Import) else [statement.module]
            before_imports &= all((name or "").partition(".")[0] in sys.stdlib_module_names for name in names)
        elif _assignment(statement):
            yield statement, before_imports
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return


def _assignment(node: ast.AST) -> tuple[ast.Constant, ast.Constant, bool] | None:
    """Return the name and the value of `os.environ[...] = ...` or `setdefault`, if both are constant texts."""
    match node:
        case ast.Assign([ast.Subscript(mapping, ast.Constant(str()) as key)], ast.Constant(str()) as value):
            return (key, value, False) if _is_environ(mapping) else None
        case ast.Expr(
            ast.Call(ast.Attribute(mapping, "setdefault"), [ast.Constant(str()) as key, ast.Constant(str()) as value])
        ):
            return (key, value, True) if _is_environ(mapping) else None
    return None


def _key_read(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Subscript(mapping, key, ast.Load()) | ast.Compare(key, [ast.In() | ast.NotIn()], [mapping]):
            return key if _is_environ(mapping) else None
        case ast.Call(function, [key, *_]) if (dotted_name(function) or "").endswith(("getenv", "environ.get")):
            return key
    return None


def _is_environ(node: ast.expr) -> bool:
    return dotted_name(node) in ("os.environ", "environ")
