"""Parses other people's source, and inspects syntax trees."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator, Sequence

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef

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


def dotted_name(node: ast.AST | None) -> str | None:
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
            if isinstance(node, (ast.ExceptHandler, ast.pattern)):
                yield from ((name, node.lineno) for part in ("name", "rest") if (name := getattr(node, part, None)))
            yield from bindings(list(ast.iter_child_nodes(node)))


def bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def last_name(node: ast.AST | None) -> str:
    """Return `c` for the expressions `c` and `a.b.c`, and "" for any other."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def called_name(node: ast.AST) -> str:
    """Return the last name of a decorator or a context manager, with or without its arguments."""
    return last_name(node.func if isinstance(node, ast.Call) else node)


def declared(node: ast.AST, *kinds: type[ast.Global | ast.Nonlocal]) -> frozenset[str]:
    """Return the names of these statements in a function, and in those inside it."""
    statements = [node]
    for one in statements:  # it grows
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements += getattr(one, part, ())
    return frozenset(name for one in statements if isinstance(one, kinds) for name in one.names)


def uses_name(node: ast.AST, *names: str) -> bool:
    return any(last_name(one) in names for one in ast.walk(node))


def is_generator(function: FunctionNode) -> bool:
    waiting: list[ast.AST] = list(function.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)
    return False


def deferred_imports(node: ast.AST, guarded: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield every absolute import, those in functions too, and whether a `try` or `with` encloses it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, guarded) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module, guarded
    elif not (isinstance(node, ast.If) and last_name(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from deferred_imports(child, guarded or isinstance(node, (ast.Try, ast.With)))
