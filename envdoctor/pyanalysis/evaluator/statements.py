"""Reads statements in order, keeping apart what every run does from what only some do.

Imports and definitions are left to each frame.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from envdoctor.pyanalysis.containers import Container, ListValue, contains, elements, lend_items
from envdoctor.pyanalysis.evaluator import handlers, operators
from envdoctor.pyanalysis.evaluator.expressions import EXPRESSIONS, Verdict, assign, choose, decide, for_each, has_items
from envdoctor.pyanalysis.evaluator.frames import NOTHING, Branch, Frame, Reader, State
from envdoctor.pyanalysis.finder import absolute_name
from envdoctor.pyanalysis.modules import Raised
from envdoctor.pyanalysis.syntax import bindings, bound_by, called_name
from envdoctor.pyanalysis.values import (
    MISSING,
    OBJECT,
    UNKNOWN,
    UNLIKELY,
    Arguments,
    Value,
    is_mutable,
    join,
    now,
    options_of,
    stored,
    truth,
    unknown_from,
)

Loop = ast.For | ast.AsyncFor | ast.While
_JUMPS = (ast.Return, ast.Break, ast.Continue)


def _expression(frame: Frame, node: ast.Expr) -> None:
    frame.evaluate(node.value)


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = frame.evaluate(node.value)
    for target in node.targets:
        assign(frame, target, value)


def augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    has_effects = any(isinstance(one, ast.Call) for one in ast.walk(node.target))  # which must not happen twice
    if has_effects:
        frame.forget_changed(node.target)
    current, value = UNKNOWN if has_effects else frame.evaluate(node.target), frame.evaluate(node.value)
    if isinstance(current, Container):  # it is changed in place
        name = {ast.Add: "extend", ast.BitOr: "update"}.get(type(node.op), "other")
        current.method(name, Arguments((value,)), frame.route.split)
        frame.may_fail(not current.exact)
        result: Value = current
    else:
        result = operators.combine(node.op, stored(current), value)
        frame.may_fail(truth(result) is None)
    assign(frame, node.target, result)


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        assign(frame, target, MISSING)


def _return(frame: Frame, node: ast.Return) -> None:
    value = frame.evaluate(node.value) if node.value else None
    if frame.live:
        frame.leave(frame.returns, value)


def _break(frame: Frame, node: ast.Break | ast.Continue) -> None:
    frame.leave(frame.breaks, isinstance(node, ast.Break) or None)


def exception_of(frame: Frame, node: ast.Raise) -> Raised:
    """Return what the statement raises. Its kind is empty where a variable holds it."""
    name = called_name(node.exc or node)
    if frame.route.guards:  # a handler gets hold of its arguments
        frame.forget_changed(node)
    is_class = name.lstrip("_")[:1].isupper()
    if frame.handling and not is_class and not isinstance(node.exc, ast.Call):
        return frame.handling
    return Raised(name if is_class else "")


def _raise(frame: Frame, node: ast.Raise) -> None:
    raise exception_of(frame, node)


def _assert(frame: Frame, node: ast.Assert) -> None:
    verdict = decide(frame, node.test)
    if verdict.holds is False and not verdict.assumed:
        raise Raised("AssertionError")
    frame.risks += [""] * (not verdict.holds or verdict.assumed)


def _if(frame: Frame, node: ast.If) -> None:
    read_if(frame, node, decide(frame, node.test))


def read_if(frame: Frame, node: ast.If, verdict: Verdict) -> None:
    if verdict.assumed:
        skipped = node.orelse if verdict.holds else node.body
        if any(isinstance(one, _JUMPS) for statement in skipped for one in ast.walk(statement)):
            frame.returns.append(State(dict(frame.names), frame.failed, UNLIKELY))
            frame.route = frame.route.under(frame.condition("no-return", node.test), counts=False)
        for statement in skipped:
            frame.forget_changed(statement)
        frame.weaken(name for name, _ in bindings(skipped))
    choose(frame, node.test, verdict, partial(frame.read, node.body), partial(frame.read, node.orelse))


def read_for(frame: Frame, node: ast.For | ast.AsyncFor) -> None:
    iterable = frame.evaluate(node.iter)
    sure, ordered = has_items(iterable), getattr(iterable, "ordered", True)
    quiet = frame.is_switch(None, iterable)
    guesses = list(iterable.parts()) if isinstance(iterable, ListValue) else None
    items = elements(iterable)
    jumps = not ordered and any(isinstance(one, _JUMPS) for one in ast.walk(node))  # the order would matter
    if items is not None and len(items) <= frame.max_rounds and not jumps:
        _unroll(frame, node, iterable, items)
        return
    frame.may_fail(items is None)
    known = [stored(one) if is_mutable(one) else one for one in guesses or items or () if one is not MISSING]
    item = frame.any_item([*known, *[lend_items(iterable)] * (items is None)])
    _forget_changing(frame, node)
    _loop(frame, node, lambda: assign(frame, node.target, item), sure=bool(sure), quiet=quiet)


def _unroll(frame: Frame, node: ast.For | ast.AsyncFor, iterable: Value, items: list[Value]) -> None:
    outer, frame.breaks, route, returns = frame.breaks, [], frame.route, len(frame.returns)
    is_variable = isinstance(iterable, Container) and getattr(iterable, "kind", "") != "iterator"

    def one_round(item: Value) -> None:
        before, jumps = frame.route, len(frame.breaks)
        if is_variable and elements(iterable) != items:  # an earlier round has changed it, so the rest is unknown
            _forget_changing(frame, node)
            _loop(frame, node, lambda: assign(frame, node.target, lend_items(iterable)), sure=False, quiet=False)
            frame.leave(frame.breaks, True)
            return
        assign(frame, node.target, item)
        frame.read(node.body)
        if continued := [state for state in frame.breaks[jumps:] if not state.value]:
            frame.breaks[jumps:] = [state for state in frame.breaks[jumps:] if state.value]
            frame.merge([*continued, *_going_on(frame)])
            frame.route = frame.route if len(frame.breaks) > jumps or len(frame.returns) > returns else before

    for_each(frame, items, node.iter, one_round)
    if frame.live and is_variable and elements(iterable) != items:
        one_round(UNKNOWN)
    broken, frame.breaks = frame.breaks, outer
    jumps = len(outer)
    frame.read(node.orelse)
    if broken:
        frame.merge([*broken, *_going_on(frame)])
        frame.route = frame.route if len(frame.returns) > returns or len(outer) > jumps else route


def _going_on(frame: Frame) -> list[State]:
    return [State(frame.names, frame.failed)] if frame.live else []


def _while(frame: Frame, node: ast.While) -> None:
    first = decide(frame, node.test)
    if first.holds is False and not first.assumed:
        frame.read(node.orelse)
        return
    _forget_changing(frame, node)
    _loop(frame, node, lambda: None, sure=bool(first.holds) and not first.assumed, quiet=first.switch)


def _forget_changing(frame: Frame, loop: Loop) -> None:
    """The body is read once, for all rounds. Objects stay as the first round finds them; flags and counters do not."""
    frame.forget_changed(loop)
    for name, _ in bindings([loop] if isinstance(loop, ast.While) else loop.body):
        if name in frame.names and not frame.is_object(value := frame.names[name]):
            objects = filter(frame.is_object, options_of(value))
            frame.names[name] = join([*objects, unknown_from([stored(value) if is_mutable(value) else value])])


def _loop(frame: Frame, node: Loop, start: Callable[[], None], *, sure: bool, quiet: bool) -> None:
    subject = node.test if isinstance(node, ast.While) else node.iter

    def rounds() -> None:
        breaks, frame.breaks, route, returns = frame.breaks, [], frame.route, len(frame.returns)
        frame.route = route._replace(split=now())  # a change to a container happens any number of times
        start()
        frame.read(node.body)
        frame.merge([*frame.breaks, *_going_on(frame)])
        frame.breaks = breaks
        frame.route = frame.route if len(frame.returns) > returns else route

    if sure:
        rounds()
    else:
        frame.fork([Branch(rounds, frame.condition("loop", subject), quiet), NOTHING])
    _forget_changing(frame, node)
    frame.weaken(name for name, _ in bindings(node.body) if not sure and frame.is_object(frame.names.get(name)))
    if node.orelse and frame.live:
        frame.fork([Branch(partial(frame.read, node.orelse), frame.condition("no-return", subject)), NOTHING])


def unless_lazy(read: Reader) -> Reader:
    """Make the reader of an import allow for PEP 810: a lazy import runs only when one of its names is used."""

    def read_import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
        if getattr(node, "is_lazy", 0) or (frame.has_lazy_imports and _is_listed_as_lazy(frame, node)):
            used = frame.condition("feature", f"`{bound_by(node.names[0])}` is used")
            frame.fork([Branch(partial(read, frame, node), used), NOTHING])
        else:
            read(frame, node)

    return read_import


def _is_listed_as_lazy(frame: Frame, node: ast.Import | ast.ImportFrom) -> bool:
    listed = frame.names.get("__lazy_modules__", ())
    names = [alias.name for alias in node.names]
    if "*" in names or any(guard.handlers for guard in frame.route.guards):
        return False
    if isinstance(node, ast.ImportFrom):
        names = [absolute_name(frame.module.package, "." * node.level + (node.module or ""))]
    return any(contains(listed, name) is not False for name in names)


def _match(frame: Frame, node: ast.Match) -> None:
    subject = stored(frame.evaluate(node.subject))
    frame.blur([one for case in node.cases for one in (case.pattern, case.guard) if one])
    for case in node.cases:
        frame.forget_changed(case.guard or case.pattern)
    if isinstance(node.subject, ast.Name) and frame.is_object(frame.names.get(node.subject.id)):
        frame.names[node.subject.id] = OBJECT
    quiet = frame.is_switch(None, subject) or isinstance(subject, tuple)
    branches = [Branch(partial(frame.read, one.body), frame.condition("if", one.pattern), quiet) for one in node.cases]
    frame.fork([*branches, NOTHING])


LANGUAGE: dict[type, Reader] = {
    **EXPRESSIONS,
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AugAssign: augmented_assign,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.If: _if,
    ast.While: _while,
    ast.Match: _match,
    **dict.fromkeys((ast.Break, ast.Continue), _break),
    **dict.fromkeys((ast.For, ast.AsyncFor), read_for),
    **dict.fromkeys((ast.With, ast.AsyncWith), handlers.read_with),
    **dict.fromkeys((ast.Try, getattr(ast, "TryStar", ast.Try)), handlers.read_try),
}
