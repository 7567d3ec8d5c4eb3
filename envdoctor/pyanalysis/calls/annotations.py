"""The instances that a type annotation promises."""

from __future__ import annotations

import ast
import builtins

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls.frames import Frame
from envdoctor.pyanalysis.calls.imported import definition_of
from envdoctor.pyanalysis.calls.scopes import Scope
from envdoctor.pyanalysis.calls.values import Class, Foreign, Instance
from envdoctor.pyanalysis.syntax import dotted_name, last_name, parse
from envdoctor.pyanalysis.values import MISSING, UNKNOWN, Value, join, options_of


def annotated(scope: Scope, annotation: ast.expr | None, receiver: Value = UNKNOWN) -> Value:
    """Return a value of the annotated type, or UNKNOWN. `receiver` is what `Self` stands for."""
    if isinstance(annotation, ast.Constant):
        tree = parse(annotation.value) if isinstance(annotation.value, str) else None
        inner = getattr(tree.body[0], "value", None) if tree and tree.body else None
        return None if annotation.value is None else annotated(scope, inner, receiver)
    if isinstance(annotation, ast.BinOp):
        return join((annotated(scope, side, receiver) for side in (annotation.left, annotation.right)), assumed=True)
    if isinstance(annotation, ast.Subscript):
        return _subscripted(scope, annotation, receiver)
    name = dotted_name(annotation)
    if annotation is None or name is None or hasattr(builtins, name):
        return UNKNOWN
    value = receiver if name.rpartition(".")[2] == "Self" else _named(scope, annotation, name)
    cls = value.cls if isinstance(value, Instance) and value is receiver else value
    return Instance(cls, exact=False) if isinstance(cls, Class) else UNKNOWN


def _subscripted(scope: Scope, annotation: ast.Subscript, receiver: Value) -> Value:
    head = last_name(annotation.value)
    parts = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
    if head in ("Optional", "Union"):
        values = [annotated(scope, part, receiver) for part in parts]
        return join([*values, *([None] if head == "Optional" else [])], assumed=True)
    if head in ("Tuple", "tuple"):
        fixed = not any(isinstance(part, ast.Starred) or getattr(part, "value", 0) is ... for part in parts)
        return join([(UNKNOWN,) * len(parts)], assumed=True) if fixed and len(parts) > 1 else UNKNOWN
    if head == "NDArray" and (numpy := scope.sources.imports.modules.get("numpy")):  # an alias that NumPy computes
        cls = definition_of(scope.sources, Foreign(numpy, "ndarray"))
        return Instance(cls, exact=False) if isinstance(cls, Class) else UNKNOWN
    return annotated(scope, annotation.value, receiver)


def _named(scope: Scope, node: ast.expr, name: str) -> Value:
    frame = scope.sources.quiet_frame(scope)
    first = name.partition(".")[0]
    if scope.lookup(first) is MISSING and scope.frame is None:
        frame.names[first] = scope.own(first, type_checking=True)
    value = frame.attempt(lambda: frame.evaluate(node))
    # The standard library's types are mostly abstract.
    if isinstance(value, Foreign) and value.module.owner != STDLIB and value.module.name != "typing_extensions":
        return definition_of(scope.sources, value)
    return value


def foreign_objects(frame: Frame, value: Value) -> Value:
    """Return the value as a likely one if it is an object of another package than the frame's, or else UNKNOWN."""
    objects = [one for one in options_of(value) if one is not None]
    foreign = all(isinstance(one, Instance) and one.cls.body.module.owner != frame.module.owner for one in objects)
    return join([value], assumed=True) if objects and foreign else UNKNOWN
