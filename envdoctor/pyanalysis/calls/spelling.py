"""What the source says of a name without being evaluated: where it is imported from, and what is assigned to it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from envdoctor.pyanalysis.calls.blocks import Block
from envdoctor.pyanalysis.calls.values import Function
from envdoctor.pyanalysis.syntax import bound_by, dotted_name

MAX_ASSIGNMENTS = 3  # followed from one name to the next


class Spelling:
    """The statements that bind names in a function, if there is one, and in its module."""

    def __init__(self, binders: Callable[[str], list[Block]], function: Function | None) -> None:
        self._binders, self._function = binders, function

    def imported_name(self, node: ast.expr) -> str | None:
        """Return the full name of `a.b.c`, where an import binds `a`. Lazy exports and decorators cannot hide it."""
        first, dot, rest = (dotted_name(node) or "").partition(".")
        for statement in self._statements(first) if first else ():
            for alias in statement.names if isinstance(statement, (ast.Import, ast.ImportFrom)) else ():
                if bound_by(alias) == first:
                    if isinstance(statement, ast.ImportFrom):
                        return f"{'.' * statement.level}{statement.module or ''}.{alias.name}{dot}{rest}"
                    return f"{alias.name if alias.asname else first}{dot}{rest}"
        return None

    def parts(self, node: ast.AST, depth: int = MAX_ASSIGNMENTS) -> Iterator[ast.AST]:
        """Yield the nodes of an expression, and of what is assigned to the names in it."""
        for part in ast.walk(node):
            yield part
            for value in self.assigned(part.id) if isinstance(part, ast.Name) and depth else ():
                yield from self.parts(value, depth - 1)

    def assigned(self, name: str) -> list[ast.expr]:
        return [
            one.value
            for one in self._statements(name)
            if isinstance(one, ast.Assign) and any(getattr(target, "id", "") == name for target in one.targets)
        ]

    def _statements(self, name: str) -> list[ast.AST]:
        nodes = list(ast.walk(self._function.node)) if self._function else []
        if any(_binds(one, name) for one in nodes):
            return nodes
        blocks = (block for block in self._binders(name) if not block.name)  # a definition is neither
        return [one for block in blocks for node in block.nodes or () for one in ast.walk(node)]


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return (isinstance(node, ast.arg) and node.arg == name) or (isinstance(node, ast.alias) and bound_by(node) == name)
