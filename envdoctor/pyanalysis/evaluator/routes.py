"""How execution gets to a statement: the calls, conditions and handlers around it."""

from __future__ import annotations

import ast
import builtins
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.model.calls import ConditionKind
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.syntax import last_name
from envdoctor.pyanalysis.values import now

# How much each kind of condition lowers the odds that a library's code runs.
_DOUBT: dict[ConditionKind, int] = {"if": 2, "unless": 2, "loop": 1, "no-return": 1, "class": 1}
# A library's own exception is no base of a built-in one. Plurals and the like may be tuples or aliases.
_OWN_CLASS = re.compile(
    r"(?!\w*(?:Import|Module|Attribute|Type|Syntax|Base))(?:(?:[A-Z]+[a-z]+){2,}(?<!s)|[A-Z]\w+Error)"
)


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
    risks: int = 0  # how many of the frame's came before it
    # The handlers that always raise, each with its exception; an empty name for the one that it caught.
    raising: dict[ast.ExceptHandler, str] = field(default_factory=dict)

    def handler_of(self, exception: str) -> ast.ExceptHandler | None:
        """Return the first handler that may catch the exception."""
        return next((handler for handler in self.handlers if may_catch(handler, exception)), None)

    def handlers_of(self, exception: str) -> list[ast.ExceptHandler]:
        """Return all that may get it: those up to the first whose classes are surely known."""
        found = [handler for handler in self.handlers if may_catch(handler, exception)]
        names = (caught_names(handler) for handler in found)
        is_known = hasattr(builtins, exception)
        sure = [exception in one or (is_known and all(hasattr(builtins, name) for name in one)) for one in names]
        return found[: sure.index(True) + 1] if True in sure else found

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
    split: int = 0  # when it last parted from another path

    def under(self, condition: Condition, *, counts: bool) -> Route:
        doubt = self.doubt + (_DOUBT.get(condition.kind, 0) if counts else 0)
        return Route(self.calls, (*self.conditions, condition), self.guards, doubt, self.quiet, now())

    def through(self, site: Site) -> Route:
        return Route((*self.calls, site), *self[1:])

    def guarded(self, guard: Guard) -> Route:
        return Route(self.calls, self.conditions, (*self.guards, guard), self.doubt, self.quiet, now())

    def silenced(self) -> Route:
        return Route(self.calls, self.conditions, self.guards, self.doubt, True, now())

    def lets_out(self, exception: str) -> bool:
        """Whether an exception raised here ends the program. Known only once the handlers have been read."""
        current: str | None = exception
        for guard in reversed(self.guards):
            current = current and guard.lets_out(current)
        return current is not None


def caught_names(handler: ast.ExceptHandler) -> list[str]:
    classes = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return [last_name(one) if one else "BaseException" for one in classes]


def may_catch(handler: ast.ExceptHandler, exception: str) -> bool:
    raised = getattr(builtins, exception, None)
    for name in caught_names(handler):
        caught = getattr(builtins, name, None)
        if isinstance(raised, type) and isinstance(caught, type):
            if issubclass(raised, caught):
                return True
        elif name != "KeyboardInterrupt" and not (isinstance(raised, type) and _OWN_CLASS.fullmatch(name)):
            return True
    return False


def reraises(handler: ast.ExceptHandler) -> bool:
    """Whether it looks as if it ends by raising."""
    last = handler.body[-1]
    called = last_name(getattr(last.value, "func", None)) if isinstance(last, ast.Expr) else ""
    return isinstance(last, ast.Raise) or called.lstrip("_").startswith("raise_")
