"""Context managers: whether one swallows exceptions, and what entering it gives."""

from __future__ import annotations

import ast

from envdoctor.data.calls import call_tables
from envdoctor.pyanalysis.calls import classes
from envdoctor.pyanalysis.calls.values import Function, Instance, Suspended
from envdoctor.pyanalysis.syntax import dotted_name
from envdoctor.pyanalysis.values import MISSING, Value, is_switch, options_of


def swallows(expression: ast.expr, manager: Value) -> bool | None:
    """Whether a context manager is made to swallow exceptions. None if that is unknown."""
    name = (dotted_name(getattr(expression, "func", expression)) or "").rpartition(".")[2]
    if name in call_tables().plain_context_managers:
        return False
    if call_tables().swallowing_names.search(name) or is_switch(manager):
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


def enters_as_itself(manager: Value) -> bool:
    method = classes.find_member(manager.cls, "__enter__").value if isinstance(manager, Instance) else MISSING
    if not isinstance(method, Function):
        return False
    results = [node.value for node in ast.walk(method.node) if isinstance(node, ast.Return)]
    return bool(results) and all(getattr(one, "id", "") == "self" for one in results)
