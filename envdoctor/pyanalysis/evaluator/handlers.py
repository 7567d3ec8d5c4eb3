"""`try` and `with` statements: which exceptions they swallow, and what holds after them."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Sequence
from functools import partial

from envdoctor.pyanalysis.evaluator.expressions import assign
from envdoctor.pyanalysis.evaluator.frames import NOTHING, Branch, Frame, State, Throw
from envdoctor.pyanalysis.evaluator.routes import Guard, caught_names
from envdoctor.pyanalysis.modules import Raised
from envdoctor.pyanalysis.syntax import bindings, last_name
from envdoctor.pyanalysis.values import UNKNOWN, Value, join, stored

_INTERRUPTS = frozenset({"KeyboardInterrupt", "GeneratorExit"})
_FEATURE_ERRORS = ("ImportError", "AttributeError", "TypeError")


def read_try(frame: Frame, node: ast.Try) -> None:
    entry, returns, breaks, raises = frame.failed, len(frame.returns), len(frame.breaks), len(frame.raises)
    if node.handlers:
        _Attempt(frame, node).read()
    else:
        frame.read(node.body)
    if not node.finalbody:
        return
    left = [*frame.returns[returns:], *frame.breaks[breaks:]]
    for state in left:  # the block runs on those paths too
        state.names.update({name: UNKNOWN for name, _ in bindings(node.finalbody)})
    live, failed, route, exits = frame.live, frame.failed, frame.route, len(frame.returns) + len(frame.breaks)
    if left or not live:
        frame.forget_changed(ast.Module(node.finalbody, []))
        frame.names = frame.names if live else _blurred(frame.names, node)
    frame.live = True
    frame.read(node.finalbody)
    if len(frame.returns) + len(frame.breaks) > exits:  # it swallows the exception
        frame.doubt_raises(raises)
        frame.returns[returns:] = [state._replace(failed=entry, value=UNKNOWN) for state in frame.returns[returns:]]
        frame.breaks[breaks:] = [state._replace(failed=entry) for state in frame.breaks[breaks:]]
    if not live:
        frame.live, frame.failed, frame.route = False, failed, route


def _blurred(names: dict[str, Value], node: ast.stmt) -> dict[str, Value]:
    return names | {name: UNKNOWN for name, _ in bindings([node])}


class _Attempt:
    """One reading of a `try` statement, without its `finally` block."""

    def __init__(self, frame: Frame, node: ast.Try) -> None:
        self.frame, self.node, self.guard = frame, node, Guard(tuple(node.handlers), len(frame.risks))
        self.entry, self.route = State(dict(frame.names), frame.failed), frame.route
        self.returns, self.breaks, self.raises = len(frame.returns), len(frame.breaks), len(frame.raises)

    def read(self) -> None:
        frame, guard = self.frame, self.guard
        frame.route = self.route.guarded(guard)
        frame.read(self.node.body)
        left = [*frame.returns[self.returns :], *frame.breaks[self.breaks :]]
        frame.route = frame.route._replace(guards=self.route.guards) if left or frame.route.quiet else self.route
        exits = [state.failed for state in left] + ([frame.failed] if frame.live else [])
        thrown, raised = frame.raises[self.raises :], None if exits else frame.sure_exception(self.raises)
        risky = frame.may_have_raised(guard, raised)
        caught = {throw: found for throw in thrown if (found := guard.handlers_of(throw.raised.kind))}
        frame.raises[self.raises :] = [throw for throw in thrown if throw not in caught]
        possible = [
            handler
            for handler in self.node.handlers
            if any(handler in found for found in caught.values())
            or (risky and not _INTERRUPTS.issuperset(caught_names(handler)))
        ]
        failures = (frozenset.intersection(*exits) if exits else frozenset()) - self.entry.failed
        kinds = sorted(one.exception for one in failures if one.is_raised) + (
            [] if exits else [one.raised.kind for one in thrown]
        )
        sure = next(filter(None, map(guard.handler_of, kinds)), None)
        exact = not risky and not failures and len(thrown) == 1 and raised is not None
        if sure and set(possible) <= {sure} and (exits or len(caught) == len(thrown)):
            if self._read_sure(sure, raised, exact=exact, goes_on=bool(exits)):
                return
            possible = []
        self._read_possible(possible, list(caught))

    def _read_sure(self, handler: ast.ExceptHandler, raised: Raised | None, *, exact: bool, goes_on: bool) -> bool:
        """Read the handler of an exception that the body surely raises. Return False if the body's fault stands."""
        frame = self.frame
        after_body, live, route = State(frame.names, frame.failed), frame.live, frame.route
        returned, broken = frame.returns[self.returns :], frame.breaks[self.breaks :]
        del frame.returns[self.returns :], frame.breaks[self.breaks :]
        frame.names = frame.names if exact else self._names_in_handler(frame.names)
        frame.failed, frame.live, frame.route = self.entry.failed, True, self.route
        frame.note_caught(raised)
        if self._read_handler(handler, raised) or not goes_on:
            return True
        frame.names, frame.failed, frame.live, frame.route = after_body.names, after_body.failed, live, route
        frame.returns += returned
        frame.breaks += broken
        return False

    def _read_possible(self, handlers: Sequence[ast.ExceptHandler], caught: list[Throw]) -> None:
        """A handler that may not run is mostly a fallback for other versions, so it is read quietly."""
        frame, route = self.frame, self.frame.route
        names = self._names_in_handler(frame.names) if handlers else {}
        for throw in caught:
            throw.skipped += self.node.orelse
            frame.note_doubtful(throw)
        goes_on = handlers and not all(isinstance(one.body[-1], ast.Raise) for one in handlers)
        if goes_on and self.node.orelse:
            frame.route = route.under(frame.condition("uncaught"), counts=False)
        switch = False
        frame.read(self.node.orelse)
        ends = [State(frame.names, frame.failed)] if frame.live else []
        for handler in handlers:
            frame.names, frame.failed, frame.live = dict(names), self.entry.failed, True
            frame.route, returns, raises = route.silenced(), len(frame.returns), len(frame.raises)
            self._read_handler(handler, None)
            frame.doubt_raises(raises)
            tests_features = any(self.guard.handler_of(name) is handler for name in _FEATURE_ERRORS)
            if tests_features:
                frame.switch_returns(returns)
            switch |= tests_features and frame.live
            ends += [State(frame.names, frame.failed)] if frame.live else []
        has_left = goes_on and len(frame.returns) + len(frame.breaks) > self.returns + self.breaks
        frame.route = route.under(frame.condition("uncaught"), counts=False) if has_left else route
        frame.merge(ends, switch=switch)

    def _read_handler(self, handler: ast.ExceptHandler, raised: Raised | None) -> bool:
        """Return whether the handler can end without raising."""
        frame = self.frame
        exits, raises = len(frame.returns) + len(frame.breaks), len(frame.raises)
        if handler.name:
            frame.bind(handler.name, UNKNOWN)
        handling, frame.handling = frame.handling, raised
        frame.read(handler.body)
        frame.handling = handling
        goes_on = frame.live or len(frame.returns) + len(frame.breaks) > exits
        if not goes_on:
            again = len(frame.raises) <= raises or frame.raises[raises].raised is raised
            self.guard.raising[handler] = "" if again else frame.raises[raises].raised.kind
        return goes_on

    def _names_in_handler(self, after_body: dict[str, Value]) -> dict[str, Value]:
        """The body may have stopped anywhere. A name that one plain statement binds has one of two values."""
        body, entry = self.node.body, self.entry.names
        names = {name: was if after_body.get(name, was) is was else UNKNOWN for name, was in entry.items()}
        nested = {
            name for name, _ in bindings([one for one in body if hasattr(one, "orelse") or hasattr(one, "items")])
        }
        for name, times in Counter(name for name, _ in bindings(body)).items():
            before, after = entry.get(name, UNKNOWN), after_body.get(name, UNKNOWN)
            names[name] = join([before, after, *[UNKNOWN] * (times > 1 or name in nested or not self.frame.live)])
        return after_body | names


def read_with(frame: Frame, node: ast.With | ast.AsyncWith) -> None:
    call = node.items[0].context_expr
    if len(node.items) == 1 and isinstance(call, ast.Call) and last_name(call.func) == "suppress":
        handler = ast.ExceptHandler(ast.Tuple(call.args, ast.Load()), None, [ast.copy_location(ast.Pass(), node)])
        read_try(frame, ast.Try(node.body, [handler], [], []))
        return
    answers = []
    for item in node.items:
        manager = stored(frame.evaluate(item.context_expr))
        answers.append(frame.swallows(item.context_expr, manager))
        if item.optional_vars:
            assign(frame, item.optional_vars, frame.entered(manager))
    if all(answer is False for answer in answers):
        frame.read(node.body)
    elif True in answers:
        frame.fork([Branch(partial(_guarded, frame, node.body), None), NOTHING])
        counts = Counter(name for name, _ in bindings(node.body))
        frame.names.update({name: UNKNOWN for name, times in counts.items() if times > 1})
    else:  # its names stay known
        entry, route, returns = frame.failed, frame.route, len(frame.returns)
        frame.route = route.under(frame.condition("uncaught", call), counts=False)._replace(split=route.split)
        frame.read(node.body)
        frame.failed &= entry
        frame.returns[returns:] = [state._replace(failed=state.failed & entry) for state in frame.returns[returns:]]
        frame.route = frame.route if len(frame.returns) > returns else route


def _guarded(frame: Frame, body: list[ast.stmt]) -> None:
    frame.route = frame.route.guarded(Guard())
    frame.read(body)
