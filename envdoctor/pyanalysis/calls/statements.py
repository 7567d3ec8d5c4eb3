"""Read statements in order, keeping apart what every run does from what only some do."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from envdoctor.model.calls import CallFault
from envdoctor.pyanalysis.calls import handlers
from envdoctor.pyanalysis.calls.blocks import Block, FunctionNode
from envdoctor.pyanalysis.calls.calling import mismatch_of
from envdoctor.pyanalysis.calls.definitions import define_class, define_function
from envdoctor.pyanalysis.calls.expressions import assign, choose, decide, evaluate, peek
from envdoctor.pyanalysis.calls.frames import NOTHING, Branch, Frame, State
from envdoctor.pyanalysis.calls.imported import import_module, import_name
from envdoctor.pyanalysis.calls.signatures import Rejection
from envdoctor.pyanalysis.calls.values import (
    NOT_EMPTY,
    OBJECT,
    UNLIKELY,
    Instance,
    Keywords,
    is_switch,
    join,
    options_of,
    stored,
    unknown_from,
)
from envdoctor.pyanalysis.modules import UNKNOWN, Value
from envdoctor.pyanalysis.syntax import bindings, bound_by

_LEAVING = (ast.Return, ast.Break, ast.Continue)


def read(frame: Frame, body: Sequence[ast.stmt]) -> None:
    for node in body:
        if not frame.live:
            return
        frame.line = node.lineno
        frame.walker.count_statement(frame)
        _READERS.get(type(node), _other)(frame, node)


def _other(frame: Frame, node: ast.stmt) -> None:
    frame.names.update({name: UNKNOWN for name, _ in bindings([node])})


def _expression(frame: Frame, node: ast.Expr) -> None:
    evaluate(frame, node.value)


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = evaluate(frame, node.value)
    for target in node.targets:
        if frame.in_project and isinstance(target, (ast.Tuple, ast.List)) and isinstance(node.value, ast.Call):
            _check_unpacking(frame, target.elts, value)
        assign(frame, target, value if len(node.targets) == 1 else stored(value))


def _check_unpacking(frame: Frame, targets: list[ast.expr], value: Value) -> None:
    """Record a fault if a library's function returns another number of values, whichever way it goes."""
    function, options = frame.callee, options_of(value)
    if function is None or frame.walker.is_project(function.scope.module):
        return
    if any(isinstance(one, ast.Starred) for one in targets) or not all(type(one) is tuple for one in options):
        return
    if len(targets) not in (sizes := sorted({len(one) for one in options})):
        module = function.scope.module
        fault = CallFault(
            "unpack", "ValueError", "", module.owner, module.name, function.name, None, len(targets), sizes[0]
        )
        frame.fail_unless(
            type(value) is tuple, fault, frame.condition("class", function.cls.name if function.cls else "")
        )


def _annotated_assign(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value:
        assign(frame, node.target, evaluate(frame, node.value))
    elif isinstance(node.target, ast.Name) and (frame.scope.stub or frame.cls):
        frame.bind(node.target.id, UNKNOWN)


def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    assign(frame, node.target, unknown_from([evaluate(frame, node.value)]))


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            frame.names.pop(target.id, None)
        elif isinstance(target, ast.Subscript):
            evaluate(frame, target.value)  # which forgets a dict's keys


def _import(frame: Frame, node: ast.Import) -> None:
    for alias in node.names:
        module = import_module(frame, alias.name)
        if module and not alias.asname and "." in alias.name:
            module = import_module(frame, bound_by(alias))
        frame.bind(bound_by(alias), module or UNKNOWN)


def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    module = import_module(frame, "." * node.level + (node.module or ""))
    for alias in node.names:
        if alias.name != "*":
            frame.bind(bound_by(alias), import_name(frame, module, alias.name) if module else UNKNOWN)


def _function(frame: Frame, node: FunctionNode) -> None:
    frame.bind(node.name, define_function(frame, node))


def _class(frame: Frame, node: ast.ClassDef) -> None:
    frame.bind(node.name, define_class(frame, Block.of(node, frame.scope.top.lines(node))))


def _return(frame: Frame, node: ast.Return) -> None:
    value = evaluate(frame, node.value) if node.value else None
    if frame.live:
        frame.leave(frame.returns, value)


def _break(frame: Frame, node: ast.Break | ast.Continue) -> None:
    frame.leave(frame.breaks)


def _raise(frame: Frame, node: ast.Raise) -> None:
    raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    name = getattr(raised, "id", None) or getattr(raised, "attr", "")
    if name == "SystemExit":
        for argument in getattr(node.exc, "args", ()):
            evaluate(frame, argument)
        frame.walker.may_exit(frame)
    elif frame.function and frame.forwarded and name.endswith("Error"):
        for keyword in _refused_keywords(frame, node):
            refusal = {mismatch_of(frame.function, Rejection("keyword", keyword), name)}
            frame.failed, frame.passed_on = frame.failed | refusal, frame.passed_on | refusal
    frame.raises.append((name if name[:1].isupper() else "", frame.failed))
    frame.live = False


def _refused_keywords(frame: Frame, node: ast.Raise) -> list[str]:
    """Return the keywords for which a function with `**kwargs` raises: those left over, or named in the message."""
    kwarg = frame.function.node.args.kwarg if frame.function else None
    tested = list(ast.walk(frame.test)) if frame.test else []
    names = {one.id for one in tested if isinstance(one, ast.Name)}
    left = frame.names.get(kwarg.arg) if kwarg else None
    has_text = any(isinstance(one, ast.Constant) and isinstance(one.value, str) for one in tested)
    if kwarg and isinstance(left, Keywords) and names - {"len"} == {kwarg.arg} and not has_text:
        return [keyword for keyword in left.items if keyword in frame.forwarded]
    texts = (one.value for one in ast.walk(node) if isinstance(one, ast.Constant) and isinstance(one.value, str))
    message, test = " ".join(texts), ast.unparse(frame.test) if frame.test else ""
    if not re.search(r"remove|no longer|deprecat|renamed|instead", message):
        return []
    return [word for word in frame.forwarded if all(re.search(rf"\b{word}\b", text) for text in (message, test))]


def _assert(frame: Frame, node: ast.Assert) -> None:
    verdict = decide(frame, node.test)
    if verdict.holds is False and not verdict.assumed:
        frame.raises.append(("AssertionError", frame.failed))
        frame.live = False


def _if(frame: Frame, node: ast.If) -> None:
    verdict = decide(frame, node.test)
    if verdict.assumed:
        skipped = node.orelse if verdict.holds else node.body
        if any(isinstance(one, _LEAVING) for statement in skipped for one in ast.walk(statement)):
            frame.returns.append(State(dict(frame.names), frame.failed, UNLIKELY))
            frame.route = frame.route.under(frame.condition("no-return", node.test), counts=False)
        frame.weaken(name for name, _ in bindings(skipped))
    outer, frame.test = frame.test, node.test if verdict.holds else None
    choose(frame, node.test, verdict, partial(read, frame, node.body), partial(read, frame, node.orelse))
    frame.test = outer


def _for(frame: Frame, node: ast.For | ast.AsyncFor) -> None:
    items = peek(frame, node.iter)
    if items == ():
        read(frame, node.orelse)
        return
    _forget_changing(frame, node)
    known = isinstance(items, tuple) and all(isinstance(one, Instance) for one in items)
    assign(frame, node.target, join(items) if known else unknown_from([items]))
    _loop(frame, node, node.iter, sure=items is NOT_EMPTY or isinstance(items, tuple), quiet=is_switch(items))


def _while(frame: Frame, node: ast.While) -> None:
    first = decide(frame, node.test)
    if first.holds is False and not first.assumed:
        read(frame, node.orelse)
        return
    _forget_changing(frame, node)
    _loop(frame, node, node.test, sure=bool(first.holds) and not first.assumed, quiet=first.switch)


def _forget_changing(frame: Frame, loop: ast.For | ast.AsyncFor | ast.While) -> None:
    """The body is read once, for all rounds. Objects stay as the first round finds them; flags and counters do not."""
    for name, _ in bindings(loop.body):
        if name in frame.names and not isinstance(frame.names[name], Instance):
            objects = [one for one in options_of(frame.names[name]) if isinstance(one, Instance)]
            frame.names[name] = join([*objects, unknown_from([frame.names[name]])])


def _loop(
    frame: Frame, node: ast.For | ast.AsyncFor | ast.While, subject: ast.expr, *, sure: bool, quiet: bool
) -> None:
    def rounds() -> None:
        breaks, frame.breaks, route, returns = frame.breaks, [], frame.route, len(frame.returns)
        read(frame, node.body)
        frame.merge([*frame.breaks, *([State(frame.names, frame.failed)] if frame.live else [])])
        frame.breaks = breaks
        frame.route = frame.route if len(frame.returns) > returns else route

    if sure:
        rounds()
    else:
        frame.fork([Branch(rounds, frame.condition("loop", subject), quiet), NOTHING])
    _forget_changing(frame, node)
    frame.weaken(name for name, _ in bindings(node.body) if isinstance(frame.names.get(name), Instance) and not sure)
    if node.orelse and frame.live:
        frame.fork([Branch(partial(read, frame, node.orelse), frame.condition("no-return", subject)), NOTHING])


def _match(frame: Frame, node: ast.Match) -> None:
    subject = evaluate(frame, node.subject)
    frame.names.update({name: UNKNOWN for name, _ in bindings([case.pattern for case in node.cases])})
    if isinstance(node.subject, ast.Name) and node.subject.id in frame.names:
        frame.names[node.subject.id] = OBJECT
    quiet = is_switch(subject) or isinstance(subject, tuple)
    branches = [
        Branch(partial(read, frame, case.body), frame.condition("if", case.pattern), quiet) for case in node.cases
    ]
    frame.fork([*branches, NOTHING])


_READERS: dict[type, Callable[[Frame, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Delete: _delete,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.ClassDef: _class,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.If: _if,
    ast.While: _while,
    ast.Match: _match,
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _function),
    **dict.fromkeys((ast.Break, ast.Continue), _break),
    **dict.fromkeys((ast.For, ast.AsyncFor), _for),
    **dict.fromkeys((ast.With, ast.AsyncWith), handlers.read_with),
    **dict.fromkeys((ast.Try, getattr(ast, "TryStar", ast.Try)), handlers.read_try),
}
