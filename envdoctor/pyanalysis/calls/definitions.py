"""`def` and `class` statements, and their decorators."""

from __future__ import annotations

import ast

from envdoctor.data.calls import call_tables
from envdoctor.pyanalysis.calls.blocks import Block
from envdoctor.pyanalysis.calls.calling import call
from envdoctor.pyanalysis.calls.frames import Frame
from envdoctor.pyanalysis.calls.values import Class, Decorated, Descriptor, Function, Overloads
from envdoctor.pyanalysis.syntax import FunctionNode, called_name
from envdoctor.pyanalysis.values import UNKNOWN, Arguments, Value, options_of

_ACCESSORS = ("setter", "getter", "deleter")


def define_function(frame: Frame, node: FunctionNode) -> Value:
    """Return what the statement binds: the function, as its decorators leave it."""
    closure = frame if frame.function else frame.enclosing
    text = frame.scope.top.lines(node) if frame.in_project and not frame.function else frame.text
    function = Function(node, frame.scope.top, text, closure, frame.cls)
    if frame.function or frame.in_project:
        frame.note_function(node)
    value: Value = function
    for decorator in reversed(node.decorator_list):
        name = called_name(decorator)
        if name in _ACCESSORS:
            return frame.names.get(node.name, UNKNOWN)
        if name == "overload" and frame.scope.stub:
            earlier = frame.names.get(node.name)
            earlier = earlier.function if isinstance(earlier, Descriptor) else earlier
            value = Overloads((*(earlier.functions if isinstance(earlier, Overloads) else ()), function))
        elif name not in call_tables().transparent_decorators:
            value = _decorate_function(frame, decorator, function, value)
    return value


def define_class(frame: Frame, block: Block) -> Value:
    if not block.is_parsed:
        frame.walker.budget.cut(block.text)
    if (parts := block.class_parts()) is None:
        return UNKNOWN
    node, blocks = parts
    body = frame.scope.of_class(blocks, block.text, frame if frame.function else frame.enclosing)
    cls = body.cls = Class(node, body, block.text)
    cls.bases = tuple(frame.evaluate(one.value if isinstance(one, ast.Subscript) else one) for one in node.bases)
    for keyword in node.keywords:
        if keyword.arg in ("metaclass", None):
            cls.metaclass = frame.evaluate(keyword.value)
    if frame.in_project:
        body.frame = frame.walker.frame(body, frame.route)
        frame.note_function(node)
        body.frame.read(node.body)
        frame.failed |= body.frame.failed
    frame.walker.decorating.append(cls)
    try:
        for decorator in reversed(node.decorator_list):
            if called_name(decorator) not in call_tables().transparent_decorators:
                cls.open |= _apply(frame, decorator, cls) is not cls
    finally:
        frame.walker.decorating.pop()
    return cls


def _decorate_function(frame: Frame, decorator: ast.expr, function: Function, value: Value) -> Value:
    result = _apply(frame, decorator, value)
    if result is value or isinstance(result, Descriptor):
        return result
    if isinstance(value, Descriptor) or "property" in called_name(decorator):
        return UNKNOWN
    if frame.in_project and called_name(decorator) in call_tables().registering_decorators:
        frame.walker.callbacks.note(frame, function)
    is_function = all(isinstance(one, (Function, Decorated)) for one in options_of(result))
    return Decorated(function, result if is_function else UNKNOWN)


def _apply(frame: Frame, decorator: ast.expr, value: Value) -> Value:
    """Return the decorator's result. Being decorated is not being called, so nothing counts as a callback here."""
    resolving, frame.resolving = frame.resolving, True
    try:
        with frame.walker.callbacks.ignoring(value):
            return call(frame, frame.evaluate(decorator), Arguments((value,)))
    finally:
        frame.resolving = resolving
        frame.drop_mismatches()
