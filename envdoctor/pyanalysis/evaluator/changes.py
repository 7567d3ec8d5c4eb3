"""Finds the containers that code may change, for code that is not read, or is read once for many runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from envdoctor.pyanalysis.containers import READING_METHODS
from envdoctor.pyanalysis.syntax import last_name

_READING_FUNCTIONS = frozenset(
    {"len", "bool", "print", "str", "repr", "isinstance", "any", "all", "join", "format"}
    | {"list", "set", "tuple", "frozenset", "sorted", "dict", "enumerate", "zip"}
)


def used_names(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Yield the variables that the code may change, each with whether that holds only for the items of its value."""
    waiting: list[tuple[ast.AST, bool]] = [(node, False)]
    while waiting:
        node, items_only = waiting.pop()
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load):
                yield node.id, items_only
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            yield node.target.id, False
            waiting.append((node.value, True))
        elif not isinstance(node, ast.Constant):
            read = _only_read(node)
            for field in node._fields:  # twice as quick as `ast.iter_child_nodes`
                value = getattr(node, field, None)
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST) and child._fields:
                        waiting.append((child, child in read))


def _only_read(node: ast.AST) -> list[ast.expr]:
    """Return the parts of the node whose own value it leaves as it is, and does not pass on."""
    match node:
        case ast.Attribute(value, name) if name in READING_METHODS:
            return [value]
        case ast.Call(function, arguments) if last_name(function) in _READING_FUNCTIONS:
            return arguments
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.BinOp(left, _, right):
            return [left, right]
        case ast.Subscript(value, _, ast.Load()) | ast.Starred(value) | ast.keyword(None, value):
            return [value]
        case ast.For(iter=value) | ast.comprehension(iter=value) | ast.FormattedValue(value):
            return [value]
        case ast.If(value) | ast.While(value) | ast.IfExp(value) | ast.UnaryOp(operand=value):
            return [value]
    return []
