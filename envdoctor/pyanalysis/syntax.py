"""Parses other people's source, and inspects syntax trees."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Sequence

MAX_PUNCTUATION = 100_000  # the parser needs a kilobyte for each mark; only generated tables have so many


def parse(source: bytes | str) -> ast.Module | None:
    """Return the syntax tree, or `None` if the source cannot be parsed."""
    try:
        return parse_strictly(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_too_large(source: bytes | str) -> bool:
    if len(source) <= MAX_PUNCTUATION:
        return False
    data = source.encode("utf-8", "replace") if isinstance(source, str) else source
    return sum(map(data.count, b",=(:")) > MAX_PUNCTUATION


def parse_strictly(source: bytes | str, version: tuple[int, int] | None = None) -> ast.Module:
    if is_too_large(source):
        raise MemoryError("too large to parse")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes in other people's code
        return ast.parse(source, feature_version=version)


def dotted_name(node: ast.expr | None) -> str | None:
    """Return `a.b.c` for that expression, and None for any other kind."""
    if isinstance(node, ast.Attribute):
        start = dotted_name(node.value)
        return start and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def bindings(body: Sequence[ast.AST]) -> Iterator[tuple[str, int]]:
    """Yield each name that the statements bind or delete in their own scope, with its line."""
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name, node.lineno
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            yield from ((bound_by(alias), node.lineno) for alias in node.names)
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                yield node.id, node.lineno
        elif isinstance(node, ast.Assign):
            yield from bindings(node.targets)
        elif not isinstance(node, (ast.Expr, ast.Call, ast.Lambda, ast.Constant, ast.Attribute)):
            if isinstance(node, (ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
                yield node.name, node.lineno
            yield from bindings(list(ast.iter_child_nodes(node)))


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
