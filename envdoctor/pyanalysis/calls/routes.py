"""How execution gets to a statement, and what goes wrong there."""

from __future__ import annotations

import ast
import builtins
from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.model.calls import CallFault, ConditionKind
from envdoctor.model.needs import Need
from envdoctor.pyanalysis.calls.values import Function
from envdoctor.pyanalysis.interpreter import nodes
from envdoctor.pyanalysis.modules import Module
from envdoctor.util.records import frozen

MAX_DOUBT = 6  # about three undecided branches of a library; beyond them, a warning would mostly be noise
# How much each kind of condition lowers the odds that a library's code runs.
_DOUBT: dict[ConditionKind, int] = {"if": 2, "unless": 2, "loop": 1, "no-return": 1, "class": 1}


class Site(NamedTuple):
    """A line of a function. The function's name is empty at a module's top level."""

    module: Module
    line: int
    function: str


class Condition(NamedTuple):
    kind: ConditionKind
    site: Site
    subject: ast.AST | str = ""  # the test, the iterable, or a name


@dataclass(eq=False)
class Guard:
    """A `try` statement, or a context manager that may swallow exceptions (it has no handlers)."""

    handlers: tuple[ast.ExceptHandler, ...] = ()
    # The handlers that always raise, each with its exception; an empty name for the one that it caught.
    raising: dict[ast.ExceptHandler, str] = field(default_factory=dict)

    def handler_of(self, exception: str) -> ast.ExceptHandler | None:
        return next((handler for handler in self.handlers if _catches(handler, exception)), None)

    def lets_out(self, exception: str) -> str | None:
        """Return the exception that leaves the statement, or None if it is swallowed."""
        if not self.handlers:
            return None
        handler = self.handler_of(exception)
        if handler is None:
            return exception
        return (self.raising[handler] or exception) if handler in self.raising else None


class Route(NamedTuple):
    calls: tuple[Site, ...] = ()  # from the program's entry
    conditions: tuple[Condition, ...] = ()
    guards: tuple[Guard, ...] = ()
    doubt: int = 0  # the sum over the conditions inside libraries
    quiet: bool = False  # the code may be meant for other versions, so nothing in it is reported

    def under(self, condition: Condition, *, counts: bool) -> Route:
        doubt = self.doubt + (_DOUBT.get(condition.kind, 0) if counts else 0)
        return Route(self.calls, (*self.conditions, condition), self.guards, doubt, self.quiet)

    def through(self, site: Site) -> Route:
        return Route((*self.calls, site), self.conditions, self.guards, self.doubt, self.quiet)

    def silenced(self) -> Route:
        return self._replace(quiet=True)

    def lets_out(self, exception: str) -> bool:
        """Whether an exception raised here ends the program. Known only once the handlers have been read."""
        current: str | None = exception
        for guard in reversed(self.guards):
            current = current and guard.lets_out(current)
        return current is not None


@frozen
class Failure:
    """A fault at one line, whatever the route to it."""

    site: Site
    fault: CallFault  # without its chain and its condition
    tested: bool = field(default=False, compare=False)  # the function quotes the name, as `hasattr` does

    @property
    def exception(self) -> str:
        return self.fault.exception


@frozen
class Mismatch:
    """Arguments that a function rejects. It becomes a `Failure` at the call that wrote them, maybe further out."""

    function: Function
    fault: CallFault  # without its caller
    proven: bool = True  # false if the signature may not be the real one, so the release history has to confirm it
    sure: bool = True  # false if another function may be the one that is called

    @property
    def exception(self) -> str:
        return self.fault.exception


@frozen
class Demand:
    """A need at one line, whatever the route to it. It counts as the fault that it would be on a machine without."""

    site: Site
    need: Need  # without its chain

    @property
    def exception(self) -> str:
        return "RuntimeError"


# What has surely gone wrong, or been needed, on every path up to a statement.
Failed = frozenset[Failure | Mismatch | Demand]


def _catches(handler: ast.ExceptHandler, exception: str) -> bool:
    answer = nodes.catches(handler, exception)
    if answer is not None or handler.type is None:
        return answer is not False
    # A library's own exception class does not catch a built-in one; a variable may hold any classes.
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = (getattr(one, "id", None) or getattr(one, "attr", "") for one in caught)
    return not (hasattr(builtins, exception) and all(name[:1].isupper() and not name.isupper() for name in names))
