"""The state of one function, class body or module while its statements are read."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from envdoctor.model.calls import ConditionKind
from envdoctor.pyanalysis.containers import ListValue, lend_items
from envdoctor.pyanalysis.evaluator import operators
from envdoctor.pyanalysis.evaluator.changes import used_names
from envdoctor.pyanalysis.evaluator.routes import Condition, Guard, Route, Site
from envdoctor.pyanalysis.modules import Module, Raised
from envdoctor.pyanalysis.syntax import bindings
from envdoctor.pyanalysis.values import (
    MISSING,
    SWITCH,
    UNKNOWN,
    UNLIKELY,
    Value,
    is_constant,
    is_data,
    is_mutable,
    join,
    stored,
    unknown_from,
)

Reader = Callable[[Any, Any], Value]  # takes a frame and a node


class Setback:
    """An exception that is noted while reading goes on, so that one run finds them all."""

    is_raised: ClassVar[bool] = True  # false if it is raised only on some machines, so that no handler is sure to run

    @property
    def exception(self) -> str:
        raise NotImplementedError


Failed = frozenset[Setback]  # what has happened on every path up to a statement


class State(NamedTuple):
    """Where one path through the code stands."""

    names: dict[str, Value]
    failed: Failed
    value: Value = None  # what it returns, or what its expression gives


@dataclass(eq=False)
class Throw:
    """A path that ends in an exception."""

    raised: Raised
    failed: Failed
    sure: bool = True  # no other path has gone on since
    skipped: list[ast.stmt] = field(default_factory=list)  # what would have run next


class PathEnded(Exception):
    """A call or a choice inside an expression gives no value. Its exceptions are recorded already."""


class Branch(NamedTuple):
    read: Callable[[], Value]
    condition: Condition | None
    quiet: bool = False


NOTHING = Branch(lambda: None, None)  # the alternative to a branch that has no `else`


class Frame(ABC):
    readers: ClassVar[Mapping[type, Reader]]  # for each kind of statement and expression
    max_rounds = 0  # of a loop that is read round by round. A longer one is read once, with unknown items.
    max_comprehension = 4  # the same: enough for the parts of a version
    has_lazy_imports = False  # its Python heeds `__lazy_modules__`
    shares_containers = True  # with its callers and callees
    keeps_partial_names = True  # a name that only some paths bind has their value, since the others raise NameError

    def __init__(self, module: Module, route: Route) -> None:
        self.module, self.route = module, route
        self.names: dict[str, Value] = {}
        self.enclosing: Frame | None = None  # that of the function which defined this one
        self.name = ""  # of the function
        self.line = 0
        self.live = True  # false once the current path has returned or raised
        self.failed: Failed = frozenset()
        self.returns: list[State] = []
        self.raises: list[Throw] = []
        self.breaks: list[State] = []  # with True as the value of a `break`, and None as that of a `continue`
        self.risks: list[str] = []  # for each step that may have raised: the exception, or "" for any
        self.handling: Raised | None = None  # what the running handler has surely caught
        self.shared: frozenset[str] = frozenset()  # names that other functions rebind, with `global` or `nonlocal`
        self.exposed = False  # any code may assign its names, through `globals()` or the module's object
        self.holds_containers = False
        self.changed: dict[str, bool] = {}  # names whose containers its functions may change, as in `used_names`
        self._unsearched: list[ast.AST] = []  # its functions, until there is a container for them to change

    # What each use of the evaluator decides

    @abstractmethod
    def count_step(self) -> None: ...

    @abstractmethod
    def set_attribute(self, owner: Value, name: str, value: Value) -> None: ...

    @abstractmethod
    def swallows(self, expression: ast.expr, manager: Value) -> bool | None:
        """Whether a context manager may swallow exceptions. None if it very likely does not."""

    def entered(self, manager: Value) -> Value:
        """Return what `with manager as name` binds."""
        return UNKNOWN

    def is_switch(self, test: ast.expr | None, value: Value) -> bool:
        """Whether an undecided test tells versions apart, so that its branches are read quietly."""
        return False

    def may_have_raised(self, guard: Guard, raised: Raised | None) -> bool:
        """Whether a `try` body may have raised something else before `raised`, or before its end."""
        return len(self.risks) > guard.risks

    def hand_over(self, value: Value) -> None:  # noqa: B027
        """Note a value that is put where other code may find it."""

    def evaluate_test(self, test: ast.expr) -> Value:
        return self.evaluate(test)

    def compare(self, operation: ast.cmpop, left: Value, right: Value) -> Value:
        return operators.compare(operation, left, right)

    def forget_tested(self, test: ast.expr) -> None:  # noqa: B027
        """Allow for what an undecided test says about its variables in each branch."""

    def is_object(self, value: Value) -> bool:
        """Whether it is an instance, whose class a loop or a `match` is not taken to change."""
        return False

    def any_item(self, values: list[Value]) -> Value:
        """Return the item for a loop that is read once, given what it may be."""
        return unknown_from(values)

    def note_caught(self, raised: Raised | None) -> None:  # noqa: B027
        """Note an exception that has surely decided what runs next."""

    def note_doubtful(self, throw: Throw) -> None:  # noqa: B027
        """Note an exception that some paths raise, and others do not."""

    def emit(self, values: Value) -> None:
        """Take what a generator yields."""
        stored(values)

    def assume(self, condition: Condition) -> None:
        """From here on, the code runs only under `condition`."""
        self.route = self.route.under(condition, counts=False)

    def local(self, name: str) -> Value:
        """Return the value of a variable whose container code in this frame could change, or MISSING."""
        return self.names.get(name, MISSING)

    # Reading

    def evaluate(self, node: ast.expr) -> Value:
        if reader := self.readers.get(type(node)):
            return reader(self, node)
        self.risks.append("")
        parts = (one for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr))
        return unknown_from([stored(self.evaluate(one)) for one in parts])

    def may_fail(self, possible: bool = True) -> None:
        """Note a step that may raise, though not an ImportError."""
        if possible:
            self.risks.append("LookupError")

    def read(self, body: Sequence[ast.stmt]) -> None:
        for index, node in enumerate(body if self.live else ()):
            self.line, thrown = node.lineno, len(self.raises)
            self.count_step()
            try:
                self.readers.get(type(node), Frame.pass_over)(self, node)
            except (Raised, PathEnded) as end:
                self._end_path(end, [node])
            if not self.live:
                for throw in self.raises[thrown:]:
                    throw.skipped += body[index + 1 :]
                return
            if len(self.raises) > thrown:
                self.doubt_raises(thrown)

    def pass_over(self, node: ast.stmt) -> None:
        """Allow for a statement that is not read."""
        if not isinstance(node, (ast.Pass, ast.Global, ast.Nonlocal)):
            self.risks.append("")
            self.forget_changed(node)
            self.blur([node])

    def doubt_raises(self, start: int) -> None:
        for throw in self.raises[start:]:
            throw.sure = False
            self.note_doubtful(throw)

    def sure_exception(self, start: int = 0) -> Raised | None:
        return next((one.raised for one in self.raises[start:] if one.sure), None)

    def site(self, line: int = 0) -> Site:
        return Site(self.module, line or self.line, self.name)

    def condition(self, kind: ConditionKind, subject: ast.AST | str = "") -> Condition:
        return Condition(kind, self.site(getattr(subject, "lineno", 0)), subject)

    # Names

    def bind(self, name: str, value: Value) -> None:
        if self.exposed and is_data(value):
            value = join([value], assumed=True)
        self.names[name] = value
        if is_mutable(value):
            self.holds_containers = True
            self._search_functions()
            if name in self.changed or (type(value) is ListValue and value.kind == "iterator"):
                self._forget(name, self.changed.get(name, False) and getattr(value, "kind", "") != "iterator")

    def is_local(self, name: str) -> bool:
        return name in self.names or (self.enclosing is not None and self.enclosing.is_local(name))

    def lend(self, name: str) -> Value:
        """Return a name's value to another function, which may change it if it is a container."""
        value = stored(self.names[name])
        return UNKNOWN if name in self.shared else value

    def blur(self, body: Sequence[ast.AST]) -> None:
        """Make the names that the statements bind unknown."""
        self.names.update({name: UNKNOWN for name, _ in bindings(body)})

    def weaken(self, names: Iterable[str]) -> None:
        self.names.update({name: join([self.names[name]], assumed=True) for name in names if name in self.names})

    def forget_values(self, chosen: Callable[[str], bool] = bool) -> None:
        """Allow for unseen assignments, such as those of a star import, to the constants and containers."""
        for name, value in self.names.items():
            if is_data(value) and chosen(name):
                self.names[name] = unknown_from([stored(value)])

    def forget_changed(self, node: ast.AST) -> None:
        """Forget the containers that this code could change."""
        for name, items_only in used_names(node) if self.holds_containers else ():
            self._forget(name, items_only)

    def note_function(self, node: ast.AST) -> None:
        """Allow for a function that other code may call at any time from now on."""
        self._unsearched.append(node)
        if self.holds_containers:
            self._search_functions()

    def _search_functions(self) -> None:
        while self._unsearched:
            for name, items_only in used_names(self._unsearched.pop()):
                self.changed[name] = items_only and self.changed.get(name, True)
                self._forget(name, items_only)

    def _forget(self, name: str, items_only: bool) -> None:
        if is_mutable(value := self.local(name)):
            (lend_items if items_only else stored)(value)

    # Paths

    def leave(self, paths: list[State], value: Value = None) -> None:
        paths.append(State(dict(self.names), self.failed, value))
        self.live = False

    def fork(self, branches: Sequence[Branch]) -> Value:
        """Read each branch from the present state, and go on from what holds after any of them."""
        names, failed, route, thrown = self.names, self.failed, self.route, len(self.raises)
        ends: list[State] = []
        left: Branch | None = None
        jumps = len(self.breaks)
        for branch in branches:
            self.names, self.failed, self.live = dict(names), failed, True
            self.route = route.silenced() if branch.quiet else route
            if branch.condition:
                self.assume(branch.condition)
            exits, returns = len(self.breaks), len(self.returns)
            value = self.attempt(branch.read)
            if self.live:
                ends.append(State(self.names, self.failed, value))
            if branch.quiet:
                self.switch_returns(returns)
            if len(self.returns) > returns or len(self.breaks) > exits or (branch.quiet and not self.live):
                left = branch
        self.route = route
        self.doubt_raises(thrown)
        if left and ends:
            self._go_on_after(left)
            if not self.shares_containers and len(self.breaks) == jumps:  # the paths that have left see them no more
                self.route = self.route._replace(split=route.split)
        return self.merge(ends, switch=any(branch.quiet for branch in branches))

    def presume(self, read: Callable[[], Value], condition: Condition) -> Value:
        """Read the branch that is assumed to run. What it does counts as likely, and not as sure."""
        names, failed, route, returns = dict(self.names), self.failed, self.route, len(self.returns)
        self.route, jumps = route.under(condition, counts=False), len(self.breaks)
        thrown = len(self.raises)
        value = self.attempt(read)
        self.doubt_raises(thrown)
        if len(self.breaks) > jumps:
            self.breaks.append(State(names, failed, True))
        elif not self.live or len(self.returns) > returns:
            self.returns.append(State(names, failed, UNLIKELY))
        else:
            self.route = route
        self.failed &= failed
        self.weaken(name for name, now in self.names.items() if names.get(name, MISSING) is not now)
        return join([value], assumed=True)

    def switch_returns(self, start: int) -> None:
        """Mark the values of the later `return` statements as depending on what is installed."""
        self.returns[start:] = [_switched(state) for state in self.returns[start:]]

    def merge(self, ends: Sequence[State], *, switch: bool = False) -> Value:
        """Go on from where these paths meet. With `switch`, what is installed decides which of them is taken."""
        self.live = bool(ends)
        if not ends:
            return UNKNOWN
        self.names, self.failed = ends[0].names, ends[0].failed
        for names, failed, _ in ends[1:]:
            self.failed &= failed
            for name in () if self.keeps_partial_names else names.keys() ^ self.names.keys():
                self.names[name] = names[name] = unknown_from([stored(names.get(name)), stored(self.names.get(name))])
            for name, value in names.items():
                known = self.names.setdefault(name, value)
                if known is not value:
                    self.names[name] = _either([known, value], switch)
        return _either([end.value for end in ends], switch)

    def attempt(self, read: Callable[[], Value]) -> Value:
        """Read something that may end the path."""
        try:
            return read()
        except (Raised, PathEnded) as end:
            self._end_path(end, [])
            return UNKNOWN

    def _end_path(self, end: Raised | PathEnded, skipped: list[ast.stmt]) -> None:
        self.live = False
        if isinstance(end, Raised):  # its traceback would keep the whole tree alive
            self.raises.append(Throw(end.with_traceback(None), self.failed, skipped=skipped))

    def _go_on_after(self, branch: Branch) -> None:
        if branch.quiet:
            self.route = self.route.silenced()
        self.assume((branch.condition or self.condition("no-return"))._replace(kind="no-return"))


def _switched(state: State) -> State:
    return state._replace(value=SWITCH if is_constant(state.value) else join([state.value, SWITCH]))


def _either(values: list[Value], switch: bool) -> Value:
    value = join(values)
    return join([value, SWITCH]) if switch and any(one is not value for one in values) else value
