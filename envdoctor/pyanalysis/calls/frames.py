"""The state of one function, class body or module while its statements are read."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from envdoctor.model.calls import CallFault, ConditionKind
from envdoctor.model.findings import PROJECT
from envdoctor.pyanalysis.calls.routes import MAX_DOUBT, Condition, Failed, Failure, Mismatch, Route, Site
from envdoctor.pyanalysis.calls.values import (
    MISSING,
    SWITCH,
    UNLIKELY,
    Builtin,
    Class,
    Function,
    Keywords,
    Listed,
    join,
    stored,
)
from envdoctor.pyanalysis.modules import UNKNOWN, Value, is_constant

if TYPE_CHECKING:
    from envdoctor.pyanalysis.calls.scopes import Scope
    from envdoctor.pyanalysis.calls.walker import Walker


class State(NamedTuple):
    """Where one path through the code stands."""

    names: dict[str, Value]
    failed: Failed
    value: Value = None  # what it returns, or what its expression gives


class Outcome(NamedTuple):
    value: Value
    failed: Failed = frozenset()


class Branch(NamedTuple):
    read: Callable[[], Value]
    condition: Condition | None
    quiet: bool = False


NOTHING = Branch(lambda: None, None)  # the alternative to a branch that has no `else`


class Frame:
    def __init__(self, walker: Walker, scope: Scope, route: Route, function: Function | None = None) -> None:
        self.walker, self.route, self.function = walker, route, function
        self.scope = scope  # the module's names, or those of the class whose body this is
        self.module = scope.module
        self.in_project = walker.is_project(scope.module)
        self.names: dict[str, Value] = {}
        self.enclosing = function.closure if function else scope.closure
        self.text = function.text if function else scope.text
        self.caller: Frame | None = None
        self.name = function.name if function else ""
        self.line = 0
        self.live = True  # false once the current path has returned or raised
        self.failed: Failed = frozenset()
        self.returns: list[State] = []
        self.raises: list[tuple[str, Failed]] = []  # each with the name of its exception
        self.breaks: list[State] = []  # `continue` too
        self.shared: frozenset[str] = frozenset()  # names that other functions rebind, with `global` or `nonlocal`
        self.forwarded: frozenset[str] = frozenset()  # the keywords in its own `**kwargs`
        self.carries_arguments = False  # those are the project's, on their way to the function that takes them
        self.passed_on: Failed = frozenset()  # the mismatches that its caller's arguments are to blame for
        self.callee: Function | None = None  # of the latest call
        self.depth = 0  # how many of a library's functions have called each other to get here
        self.test: ast.expr | None = None  # of the innermost `if` that was decided
        self.type_checking = False
        self.resolving = False  # it is read only to learn the value of a name

    @property
    def cls(self) -> Class | None:
        return None if self.function else self.scope.cls

    @property
    def owner(self) -> str:
        return self.module.owner or PROJECT

    @property
    def forwards(self) -> bool:
        """Whether it has `*args` or `**kwargs` to pass on."""
        return self.function is not None and bool(self.function.node.args.vararg or self.function.node.args.kwarg)

    @property
    def is_idle(self) -> bool:
        """Whether nothing can come of evaluating here: no fault would be reported, and no value is asked for."""
        return not (self.in_project or self.resolving) and (self.route.quiet or self.route.doubt > MAX_DOUBT)

    def stand_in(self) -> Frame:
        """Return a frame at the same line, for a call that is followed later."""
        frame = Frame(self.walker, self.scope, self.route, self.function)
        frame.line, frame.depth, frame.name = self.line, self.depth, self.name
        return frame

    def is_local(self, name: str) -> bool:
        return name in self.names or (self.enclosing is not None and self.enclosing.is_local(name))

    def site(self, line: int = 0) -> Site:
        return Site(self.module, line or self.line, self.name)

    def condition(self, kind: ConditionKind, subject: ast.AST | str = "") -> Condition:
        return Condition(kind, self.site(getattr(subject, "lineno", 0)), subject)

    def assume(self, condition: Condition) -> None:
        """From here on, the code runs only under `condition`."""
        self.route = self.route.under(condition, counts=not self.in_project or condition.kind == "class")

    def lookup(self, name: str) -> Value:
        if name in self.names:
            return UNKNOWN if name in self.shared else self.names[name]
        if self.cls and (value := self.scope.own(name, self.line)) is not MISSING:
            return value
        frame = self.enclosing
        while frame is not None:
            if name in frame.names:
                return frame.lend(name)
            frame = frame.enclosing
        value = self.scope.top.lookup(name, None if self.function else self.line)
        return Builtin(name) if value is MISSING else value

    def lend(self, name: str) -> Value:
        """Return a name's value to another function, which may change it if it is a dict."""
        value = self.names[name] = stored(self.names[name])
        return UNKNOWN if name in self.shared else value

    def forget_dicts(self, node: ast.AST) -> None:
        """Forget the keys of the dicts that code which is not read could change."""
        if any(type(value) is Keywords for value in self.names.values()):
            used = {one.id for one in ast.walk(node) if isinstance(one, ast.Name)}
            self.names.update({name: stored(self.names[name]) for name in used & self.names.keys()})

    def bind(self, name: str, value: Value) -> None:
        self.names[name] = stored(value) if type(value) is Listed else value

    def fail(self, fault: CallFault, line: int = 0) -> None:
        """Record that the current path raises here. Reading goes on, so that one run finds every fault."""
        word = fault.argument or fault.name.rpartition(".")[2] or fault.module
        tested = f'"{word}"' in self.text or f"'{word}'" in self.text
        failure = Failure(self.site(line), replace(fault, caller=self.owner), tested)
        self.failed |= {failure}
        if not self.route.quiet:
            self.walker.found.append((failure, self.route))

    def fail_unless(self, sure: bool, fault: CallFault, condition: Condition) -> None:
        """Record a fault that is `sure`, or else holds only under `condition`."""
        if sure:
            self.fail(fault)
        else:
            self.fork([Branch(lambda: self.fail(fault), condition), NOTHING])

    def leave(self, paths: list[State], value: Value = None) -> None:
        paths.append(State(dict(self.names), self.failed, value))
        self.live = False

    def fork(self, branches: Sequence[Branch]) -> Value:
        """Read each branch from the present state, and go on from what holds after any of them."""
        names, failed, route = self.names, self.failed, self.route
        ends: list[State] = []
        left: Branch | None = None
        for branch in branches:
            self.names, self.failed, self.live = dict(names), failed, True
            self.route = route.silenced() if branch.quiet else route
            if branch.condition:
                self.assume(branch.condition)
            exits, returns = len(self.breaks), len(self.returns)
            value = branch.read()
            if self.live:
                ends.append(State(self.names, self.failed, value))
            if branch.quiet:
                self.switch_returns(returns)
            if len(self.returns) > returns or len(self.breaks) > exits or (branch.quiet and not self.live):
                left = branch
        self.route = route
        switch = any(branch.quiet for branch in branches)
        if left and ends:
            self._go_on_after(left)
        return self.merge(ends, switch=switch)

    def switch_returns(self, start: int) -> None:
        """Mark the values of the later `return` statements as depending on what is installed."""
        self.returns[start:] = [_switched(state) for state in self.returns[start:]]

    def presume(self, read: Callable[[], Value], condition: Condition) -> Value:
        """Read the branch that is assumed to run. What it does counts as likely, and not as sure."""
        names, failed, route, returns = dict(self.names), self.failed, self.route, len(self.returns)
        self.route = route.under(condition, counts=False)
        value = read()
        if not self.live or len(self.returns) > returns:
            self.returns.append(State(names, failed, UNLIKELY))
        else:
            self.route = route
        self.failed &= failed
        self.weaken(name for name, now in self.names.items() if names.get(name, MISSING) is not now)
        return join([value], assumed=True)

    def weaken(self, names: Iterable[str]) -> None:
        self.names.update({name: join([self.names[name]], assumed=True) for name in names if name in self.names})

    def merge(self, ends: Sequence[State], *, switch: bool = False) -> Value:
        """Go on from where these paths meet. With `switch`, what is installed decides which of them is taken."""
        self.live = bool(ends)
        if not ends:
            return UNKNOWN
        self.names, self.failed = ends[0].names, ends[0].failed
        for names, failed, _ in ends[1:]:
            self.failed &= failed
            for name, value in names.items():
                known = self.names.setdefault(name, value)
                if known is not value:
                    self.names[name] = _either([known, value], switch)
        return _either([end.value for end in ends], switch)

    def outcome(self) -> Outcome:
        """End the frame. A path that raises is taken to be a check of the arguments, unless every path does."""
        if self.live:
            self.leave(self.returns)
        if not self.returns:
            raised = [failed for _, failed in self.raises]
            value, self.failed = UNKNOWN, frozenset.intersection(*raised) if raised else frozenset()
        else:
            value = stored(self.merge(self.returns))
        self.drop_mismatches()
        return Outcome(value, self.failed)

    def drop_mismatches(self) -> None:
        """Forget the mismatches of implicit calls, such as a decorator's, whose arguments nobody wrote."""
        self.failed = frozenset(one for one in self.failed if not isinstance(one, Mismatch) or one in self.passed_on)

    def _go_on_after(self, branch: Branch) -> None:
        if branch.quiet:
            self.route = self.route.silenced()
        if branch.condition and (self.in_project or not branch.quiet):
            self.assume(branch.condition._replace(kind="no-return"))


def _switched(state: State) -> State:
    return state._replace(value=SWITCH if is_constant(state.value) else join([state.value, SWITCH]))


def _either(values: list[Value], switch: bool) -> Value:
    value = join(values)
    return join([value, SWITCH]) if switch and any(one is not value for one in values) else value
