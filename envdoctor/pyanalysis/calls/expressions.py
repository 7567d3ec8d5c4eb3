"""The expressions that the call-time pass reads in its own way: names, attributes, calls and lambdas."""

from __future__ import annotations

import ast
import builtins
from functools import partial
from typing import Any

from envdoctor.data.calls import call_tables
from envdoctor.pyanalysis.calls.calling import call, claim_mismatches
from envdoctor.pyanalysis.calls.frames import Frame
from envdoctor.pyanalysis.calls.members import get_attribute, set_attribute
from envdoctor.pyanalysis.calls.untyped import check_method, is_untyped
from envdoctor.pyanalysis.calls.values import Class, Foreign, Function, Instance
from envdoctor.pyanalysis.containers import Container, ListValue
from envdoctor.pyanalysis.evaluator.expressions import arguments_of
from envdoctor.pyanalysis.evaluator.frames import Reader
from envdoctor.pyanalysis.evaluator.operators import call_method, release_of
from envdoctor.pyanalysis.hooks.versions import PARSERS
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.syntax import last_name
from envdoctor.pyanalysis.values import (
    MISSING,
    OBJECT,
    SWITCH,
    UNKNOWN,
    Arguments,
    Builtin,
    Pattern,
    Value,
    is_assumed,
    is_mutable,
    is_switch,
    options_of,
    stored,
    truth,
)


def _name(frame: Frame, node: ast.Name) -> Value:
    name = node.id
    if name == "TYPE_CHECKING":
        return frame.type_checking
    value = frame.module.name if name == "__name__" else frame.lookup(name)
    if type(value) is Builtin and not hasattr(builtins, name):
        frame.risks.append("")
    return _or_switch(value.escaped if isinstance(value, Container) and value.escaped is not MISSING else value, name)


def _or_switch(value: Value, name: str) -> Value:
    unknown = value is UNKNOWN or value is OBJECT or type(value) in (Builtin, Foreign, Pattern)
    if (unknown or (type(value) is ListValue and not value.exact)) and call_tables().switch_names.search(name):
        stored(value)
        return SWITCH
    return value


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    return _member(frame, frame.evaluate(node.value), node)


def _member(frame: Frame, owner: Value, node: ast.Attribute, *, called: bool = False) -> Value:
    frame.line = node.end_lineno or node.lineno
    frame.risks.append("")
    if node.attr == "__dict__" and isinstance(owner, (Module, Class)):
        if frame.in_project:
            set_attribute(frame, owner, None, UNKNOWN)
        return SWITCH
    value = get_attribute(frame, owner, node.attr, called=called)
    if frame.in_project and UNKNOWN in options_of(owner):
        frame.walker.callbacks.note_method(frame, node.attr)
    return value if called else _or_switch(value, node.attr)


def _lambda(frame: Frame, node: ast.Lambda) -> Value:
    body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node)]
    fields: dict[str, Any] = {"name": "<lambda>", "args": node.args, "body": body, "decorator_list": []}
    definition = ast.copy_location(ast.FunctionDef(**fields, returns=None), node)
    frame.note_function(node)
    return Function(definition, frame.scope.top, frame.text, frame if frame.function else frame.enclosing)


def _call(frame: Frame, node: ast.Call) -> Value:
    func = node.func
    receiver: Value = MISSING
    name = last_name(func)
    if isinstance(func, ast.Attribute):
        receiver = frame.evaluate(func.value)
    frame.risks.append("")
    if isinstance(receiver, (Container, Pattern, str)) or _is_text(receiver):
        arguments = arguments_of(frame, node)
        for value in arguments.values():
            frame.hand_over(value)
        value = call_method(receiver, name, arguments, frame.route.split)
        return frame.walker.pass_over(frame, arguments) if value is MISSING else value
    if _can_wait(frame, node, receiver, name):
        arguments = arguments_of(frame, node)
        frame.line = node.lineno
        later = frame.stand_in()
        follow = partial(later.attempt, lambda: _make_call(later, node, _callee(later, node, receiver), arguments))
        frame.walker.postpone(later, follow)
        return _result(name, UNKNOWN, arguments, frame.walker.pass_over(frame, arguments))
    callee = _callee(frame, node, receiver)
    if callee == Builtin("isinstance") and _is_moot(frame, node):
        return UNKNOWN
    arguments = arguments_of(frame, node)
    if name in PARSERS and len(arguments.positional) == 1 and _is_version(arguments.positional[0], name):
        return release_of(arguments.positional[0]) or SWITCH
    if is_untyped(receiver):
        frame.line = node.func.end_lineno or node.lineno
        check_method(frame, name, arguments)
    written = _as_written(arguments)
    value = _result(name, callee, arguments, _make_call(frame, node, callee, arguments))
    return frame.walker.needs.note_call(frame, node, receiver, callee, written, value)


def _is_text(value: Value) -> bool:
    options = options_of(value)
    return any(isinstance(one, str) for one in options) and all(isinstance(one, (str, Pattern)) for one in options)


def _callee(frame: Frame, node: ast.Call, receiver: Value) -> Value:
    if isinstance(node.func, ast.Attribute):
        return _member(frame, receiver, node.func, called=True)
    return frame.lookup(node.func.id) if isinstance(node.func, ast.Name) else frame.evaluate(node.func)


def _make_call(frame: Frame, node: ast.Call, callee: Value, arguments: Arguments) -> Value:
    frame.line, frame.callee, frame.constructed = node.lineno, None, None
    value = call(frame, callee, arguments)
    frame.line = node.lineno
    if frame.failed:
        starred = any(isinstance(one, ast.Starred) for one in node.args) or any(not one.arg for one in node.keywords)
        claim_mismatches(frame, forwards=starred and frame.forwards)
    return value


def _result(name: str, callee: Value, arguments: Arguments, value: Value) -> Value:
    """Mark an unknown result as a switch if the function's name or a version among its arguments suggests one."""
    if (
        call_tables().switch_names.search(name)
        and not isinstance(callee, Class)
        and (truth(value) is None or is_assumed(value))
    ):
        return SWITCH
    unknown = value is UNKNOWN or (isinstance(value, ListValue) and value.open)
    from_version = unknown and any(isinstance(one, str) and _is_version(one) for one in arguments.positional)
    return SWITCH if from_version else value


def _can_wait(frame: Frame, node: ast.Call, receiver: Value, name: str) -> bool:
    """Whether even looking the callee up, which is most of the cost, can be left until likelier calls are done."""
    if frame.in_project or not name.lstrip("_")[:1].islower() or not frame.walker.is_busy(frame):
        return False
    if isinstance(receiver, Instance):  # another package's object may give one whose class matters
        return receiver.cls.body.module.owner == frame.module.owner
    if all(isinstance(one, ast.Constant) for one in node.args) and not node.keywords:
        return False  # it may be a test of a version
    if isinstance(receiver, Module):
        return receiver.owner == frame.module.owner and name in receiver.unconditional_names
    return receiver is MISSING and not frame.is_local(name) and not hasattr(builtins, name) and name not in PARSERS


def _is_moot(frame: Frame, node: ast.Call) -> bool:
    """Whether `isinstance` asks about an unknown variable, and so its classes need not be looked up."""
    plain = all(isinstance(one, (ast.Name, ast.Tuple, ast.Load)) for part in node.args for one in ast.walk(part))
    return plain and bool(node.args) and frame.names.get(getattr(node.args[0], "id", "")) in (UNKNOWN, OBJECT)


def _is_version(value: Value, parser: str = "parse") -> bool:
    return parser != "parse" or is_switch(value) or (isinstance(value, str) and value[:1].isdigit() and "." in value)


def _as_written(arguments: Arguments) -> Arguments:
    """Return the arguments with each list as the tuple of its items, since the call makes them unknown."""

    def fixed(value: Value) -> Value:
        return tuple(value.items) if isinstance(value, ListValue) and value.exact else value

    if not any(map(is_mutable, arguments.values())):
        return arguments
    keywords = {name: fixed(value) for name, value in arguments.keywords.items()}
    return arguments._replace(positional=tuple(map(fixed, arguments.positional)), keywords=keywords)


EXPRESSIONS: dict[type, Reader] = {ast.Name: _name, ast.Attribute: _attribute, ast.Call: _call, ast.Lambda: _lambda}
