"""`try` and `with` statements: which faults they swallow, and what holds after them."""

from __future__ import annotations

import ast
import re
from functools import partial

from envdoctor.data.calls import call_tables
from envdoctor.pyanalysis.calls import classes
from envdoctor.pyanalysis.calls.expressions import assign, evaluate
from envdoctor.pyanalysis.calls.frames import NOTHING, Branch, Frame, State
from envdoctor.pyanalysis.calls.routes import Failed, Guard
from envdoctor.pyanalysis.calls.values import (
    MISSING,
    Class,
    Decorated,
    Foreign,
    Function,
    Instance,
    Suspended,
    is_switch,
    join,
    options_of,
)
from envdoctor.pyanalysis.modules import UNKNOWN, Module, Value
from envdoctor.pyanalysis.syntax import bindings, dotted_name

_SWALLOWS = re.compile(r"(?i)raises|suppress|ignor|fail|except|error|catch(?!_warnings)|optional|attempt|try")
_INTERRUPTS = ("KeyboardInterrupt", "SystemExit", "GeneratorExit")
_FEATURE_ERRORS = ("ImportError", "AttributeError", "TypeError")


def read_try(frame: Frame, node: ast.Try) -> None:
    guard, route = Guard(tuple(node.handlers)), frame.route
    entry = State(dict(frame.names), frame.failed)
    returns, raises = len(frame.returns), len(frame.raises)
    frame.route = route._replace(guards=(*route.guards, guard)) if node.handlers else route
    frame.walker.read(frame, node.body)
    frame.route = frame.route._replace(guards=route.guards)
    exits = [state.failed for state in frame.returns[returns:]] + ([frame.failed] if frame.live else [])
    sure = (frozenset.intersection(*exits) if exits else frozenset()) - entry.failed
    raised = [] if exits else [name for name, _ in frame.raises[raises:]]
    caught = next(filter(None, map(guard.handler_of, [*sorted(one.exception for one in sure), *raised])), None)
    if not (caught and _read_sure_handler(frame, guard, caught, entry, returns)):
        _read_possible_handlers(frame, node, guard, entry, [one for one in node.handlers if one is not caught])
    if node.finalbody:
        _read_finally(frame, node)


def _read_sure_handler(frame: Frame, guard: Guard, handler: ast.ExceptHandler, entry: State, returns: int) -> bool:
    """Read the handler of an exception that the body surely raises. Return whether it lets the program go on."""
    after_body, live, returned = State(frame.names, frame.failed), frame.live, frame.returns[returns:]
    del frame.returns[returns:]
    frame.names, frame.failed, frame.live = _names_in_handler(entry, after_body), entry.failed, True
    if _read_handler(frame, guard, handler):
        return True
    frame.names, frame.failed, frame.live = after_body.names, after_body.failed, live  # the fault stands
    frame.returns += returned
    return False


def _read_possible_handlers(
    frame: Frame, node: ast.Try, guard: Guard, entry: State, handlers: list[ast.ExceptHandler]
) -> None:
    """A handler that may not run is mostly a fallback for other versions, so it is read quietly."""
    if _cannot_raise(frame, node.body):
        handlers = []
    after_body = State(dict(frame.names), frame.failed)
    frame.walker.read(frame, node.orelse)
    ends = [State(frame.names, frame.failed)] if frame.live else []
    route, switch = frame.route, False
    for handler in handlers:
        if (dotted_name(handler.type) or "") not in _INTERRUPTS:
            frame.names, frame.failed, frame.live = _names_in_handler(entry, after_body), entry.failed, True
            frame.route = route.silenced()
            returns = len(frame.returns)
            _read_handler(frame, guard, handler)
            tests_features = any(guard.handler_of(name) is handler for name in _FEATURE_ERRORS)
            if tests_features:
                frame.switch_returns(returns)
            switch |= tests_features and frame.live
            ends += [State(frame.names, frame.failed)] if frame.live else []
    frame.route = route
    frame.merge(ends, switch=switch)


def _read_handler(frame: Frame, guard: Guard, handler: ast.ExceptHandler) -> bool:
    """Return whether the handler can end without raising."""
    exits, raises = len(frame.returns) + len(frame.breaks), len(frame.raises)
    frame.bind(handler.name or "_", UNKNOWN)
    frame.walker.read(frame, handler.body)
    goes_on = frame.live or len(frame.returns) + len(frame.breaks) > exits
    if not goes_on:
        guard.raising[handler] = frame.raises[raises][0] if len(frame.raises) > raises else ""
    return goes_on


def _names_in_handler(entry: State, after_body: State) -> dict[str, Value]:
    return {name: join([entry.names.get(name, UNKNOWN), value]) for name, value in after_body.names.items()}


def _cannot_raise(frame: Frame, body: list[ast.stmt]) -> bool:
    """Whether the body only imports what is known to be there, and sets flags."""
    simple = all(
        isinstance(node, (ast.Import, ast.ImportFrom)) or isinstance(getattr(node, "value", 0), ast.Constant)
        for node in body
    )
    imported = [name for node in body if isinstance(node, ast.Import) for name, _ in bindings([node])]
    taken = [name for node in body if isinstance(node, ast.ImportFrom) for name, _ in bindings([node])]
    values = [frame.names.get(name, UNKNOWN) for name in (*imported, *taken)]
    return simple and bool(values) and all(map(_is_known_to_exist, values))


def _is_known_to_exist(value: Value) -> bool:
    if isinstance(value, Foreign):
        return value.name in value.module.unconditional_names
    return value.spec.kind != "opaque" if isinstance(value, Module) else isinstance(value, (Function, Class, Decorated))


def _read_finally(frame: Frame, node: ast.Try) -> None:
    live, failed = frame.live, frame.failed
    frame.live = True
    frame.walker.read(frame, node.finalbody)
    if not live:
        frame.live, frame.failed = False, failed


def read_with(frame: Frame, node: ast.With | ast.AsyncWith) -> None:
    answers = []
    for item in node.items:
        manager = evaluate(frame, item.context_expr)
        answers.append(_swallows(item.context_expr, manager))
        if item.optional_vars:
            assign(frame, item.optional_vars, manager if _enters_as_itself(manager) else UNKNOWN)
    body = partial(frame.walker.read, frame, node.body)
    if all(answer is False for answer in answers):
        body()
        return
    entry: Failed = frame.failed
    if True in answers:
        frame.fork([Branch(partial(_guarded, frame, body), None), NOTHING])
        return
    # An unknown context manager very likely lets exceptions out, so its names stay known.
    route, returns = frame.route, len(frame.returns)
    frame.route = route.under(frame.condition("uncaught", node.items[0].context_expr), counts=False)
    body()
    frame.failed &= entry
    frame.returns[returns:] = [state._replace(failed=state.failed & entry) for state in frame.returns[returns:]]
    frame.route = frame.route if len(frame.returns) > returns else route


def _guarded(frame: Frame, body: partial[None]) -> None:
    frame.route = frame.route._replace(guards=(*frame.route.guards, Guard()))
    body()


def _swallows(expression: ast.expr, manager: Value) -> bool | None:
    """Whether a context manager is made to swallow exceptions. None if that is unknown."""
    name = (dotted_name(getattr(expression, "func", expression)) or "").rpartition(".")[2]
    if name in call_tables().plain_context_managers:
        return False
    if _SWALLOWS.search(name) or is_switch(manager):
        return True
    answers = set(map(_exit_swallows, options_of(manager)))
    return True if True in answers else None if None in answers else False


def _exit_swallows(manager: Value) -> bool | None:
    if isinstance(manager, Suspended):
        tries = (node for node in ast.walk(manager.function.node) if isinstance(node, ast.Try))
        return any(not isinstance(handler.body[-1], ast.Raise) for node in tries for handler in node.handlers)
    method = classes.find_member(manager.cls, "__exit__").value if isinstance(manager, Instance) else MISSING
    if not isinstance(method, Function) or method.scope.stub:
        return None
    results = [node.value for node in ast.walk(method.node) if isinstance(node, ast.Return) and node.value]
    if any(isinstance(one, ast.Call) for one in results):
        return None
    return any(not isinstance(one, ast.Constant) or bool(one.value) for one in results)


def _enters_as_itself(manager: Value) -> bool:
    method = classes.find_member(manager.cls, "__enter__").value if isinstance(manager, Instance) else MISSING
    if not isinstance(method, Function):
        return False
    results = [node.value for node in ast.walk(method.node) if isinstance(node, ast.Return)]
    return bool(results) and all(getattr(one, "id", "") == "self" for one in results)
