"""Evaluate expressions as far as the files allow."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls import operators
from envdoctor.pyanalysis.calls.blocks import bindings
from envdoctor.pyanalysis.calls.calling import call, claim_mismatches
from envdoctor.pyanalysis.calls.frames import NOTHING, Branch, Frame
from envdoctor.pyanalysis.calls.intrinsics import SWITCH_NAME
from envdoctor.pyanalysis.calls.members import get_attribute, set_attribute
from envdoctor.pyanalysis.calls.values import (
    MISSING,
    NOT_EMPTY,
    OBJECT,
    SWITCH,
    Arguments,
    Builtin,
    Class,
    Foreign,
    Function,
    Instance,
    Keywords,
    Listed,
    each,
    is_assumed,
    is_switch,
    join,
    options_of,
    stored,
    truth,
    unknown_from,
)
from envdoctor.pyanalysis.hooks.versions import PARSERS
from envdoctor.pyanalysis.interpreter.versions import release_of
from envdoctor.pyanalysis.modules import UNKNOWN, Module, Value, is_constant

MAX_UNROLLED = 4  # items of a comprehension: enough for the parts of a version
_ONLY_READ = ("len", "bool", "print", "str", "repr", "list", "sorted", "set", "isinstance")  # leave a dict as it is
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Verdict(NamedTuple):
    holds: bool | None
    assumed: bool = False  # it rests on a value that other code could have changed
    switch: bool = False  # it is unknown, and tells versions apart


def evaluate(frame: Frame, node: ast.expr) -> Value:
    if frame.is_idle:
        frame.forget_dicts(node)
        return UNKNOWN
    reader = _READERS.get(type(node))
    if reader is not None:
        return reader(frame, node)
    return unknown_from([evaluate(frame, one) for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr)])


def decide(frame: Frame, test: ast.expr) -> Verdict:
    return _verdict(frame, test, peek(frame, test))


def choose(frame: Frame, test: ast.expr, verdict: Verdict, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Read whichever of two alternatives can run."""
    if verdict.holds is not None and not verdict.assumed:
        return yes() if verdict.holds else no()
    if verdict.holds is not None:
        return frame.presume(yes if verdict.holds else no, frame.condition("if" if verdict.holds else "unless", test))
    _forget_tested(frame, test)
    first = Branch(yes, frame.condition("if", test), verdict.switch)
    return frame.fork([first, Branch(no, frame.condition("unless", test), verdict.switch)])


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        frame.bind(target.id, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        plain = not any(isinstance(one, ast.Starred) for one in target.elts)
        for index, one in enumerate(target.elts):
            part = partial(_part_of, index=index, size=len(target.elts) if plain else -1)
            assign(frame, one.value if isinstance(one, ast.Starred) else one, each(value, part))
    elif isinstance(target, ast.Attribute):
        frame.walker.callbacks.note(frame, value)
        set_attribute(frame, evaluate(frame, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        frame.walker.callbacks.note(frame, value)
        table, key = peek(frame, target.value), evaluate(frame, target.slice)
        if isinstance(table, Keywords) and isinstance(target.value, ast.Name):
            items = {**table.items, key: stored(value)} if isinstance(key, str) else dict.fromkeys(table.items, UNKNOWN)
            frame.bind(target.value.id, Keywords(items, table.open or not isinstance(key, str)))


def _part_of(value: Value, index: int, size: int) -> Value:
    return value[index] if isinstance(value, tuple) and len(value) == size else unknown_from([value])


def _verdict(frame: Frame, test: ast.expr, value: Value) -> Verdict:
    holds = truth(value)
    if holds is not None:
        return Verdict(holds, is_assumed(value))
    while isinstance(test, ast.UnaryOp):
        test = test.operand
    # A library's global flag is nearly always computed from what is installed.
    is_flag = isinstance(test, ast.Name) and not frame.in_project and not frame.is_local(test.id)
    return Verdict(None, switch=is_flag or is_switch(value))


def _forget_tested(frame: Frame, test: ast.expr) -> None:
    """After an undecided `isinstance(x, A)` or the like, what `x` is depends on the branch."""
    for node in ast.walk(test) if any(map(_holds_instance, frame.names.values())) else ():
        if isinstance(node, ast.Call) and node.args and getattr(node.func, "id", "") != "len":
            name = getattr(node.args[0], "id", "self")
            if name != "self" and _holds_instance(frame.names.get(name)):
                frame.names[name] = UNKNOWN


def _holds_instance(value: Value) -> bool:
    return any(type(one) is Instance for one in options_of(value))


def peek(frame: Frame, node: ast.expr) -> Value:
    """Evaluate something that is only read, so that a dict stays known."""
    if type(node) is ast.Name and type(value := frame.names.get(node.id)) is Keywords:
        return value
    return evaluate(frame, node)


def _constant(frame: Frame, node: ast.Constant) -> Value:
    return node.value if is_constant(node.value) else UNKNOWN


def _name(frame: Frame, node: ast.Name) -> Value:
    name = node.id
    if name == "TYPE_CHECKING":
        return frame.type_checking
    value = frame.module.name if name == "__name__" else frame.lookup(name)
    if type(value) is Keywords:  # whoever gets it may change it
        frame.names[name] = OBJECT
        return OBJECT
    return _or_switch(value, name)


def _or_switch(value: Value, name: str) -> Value:
    if value is UNKNOWN or value is OBJECT or type(value) in (Builtin, Foreign):
        return SWITCH if SWITCH_NAME.search(name) else value
    return value


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    return _member(frame, evaluate(frame, node.value), node)


def _member(frame: Frame, owner: Value, node: ast.Attribute, *, called: bool = False) -> Value:
    frame.line = node.end_lineno or node.lineno
    if node.attr == "__dict__" and isinstance(owner, (Module, Class)):
        if frame.in_project:
            set_attribute(frame, owner, None, UNKNOWN)
        return SWITCH
    value = get_attribute(frame, owner, node.attr, called=called)
    if frame.in_project and UNKNOWN in options_of(owner):
        frame.walker.callbacks.note_method(frame, node.attr)
    return value if called else _or_switch(value, node.attr)


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> tuple[tuple[Value, ...], bool]:
    """Return the values of the items up to the first `*` of unknown length, and whether there is one."""
    values: list[Value] = []
    more = False
    for node in nodes:
        value = evaluate(frame, node.value if isinstance(node, ast.Starred) else node)
        more = more or (isinstance(node, ast.Starred) and not isinstance(value, tuple))
        if more:
            frame.walker.callbacks.note(frame, value)
        else:
            values += value if isinstance(node, ast.Starred) else [value]
    return tuple(values), more


def _sequence(frame: Frame, node: ast.Tuple | ast.List | ast.Set) -> Value:
    values, more = _items(frame, node.elts)
    for value in values if frame.in_project else ():
        frame.walker.callbacks.note(frame, value)
    values = tuple(map(stored, values))
    return OBJECT if more else values if isinstance(node, ast.Tuple) else Listed(values)


def _dict(frame: Frame, node: ast.Dict) -> Value:
    items: dict[str, Value] = {}
    more = False
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key = evaluate(frame, key_node) if key_node else None
        value = evaluate(frame, value_node) if key_node else peek(frame, value_node)
        frame.walker.callbacks.note(frame, value)
        if isinstance(key, str):
            items[key] = stored(value)
        elif key_node is None and isinstance(value, Keywords) and not value.open:
            items.update(value.items)
        else:
            items, more = dict.fromkeys(items, UNKNOWN), True
    return Keywords(items, more)


def _formatted(frame: Frame, node: ast.JoinedStr) -> Value:
    parts = [
        evaluate(frame, getattr(one, "value", one) if type(one) is ast.FormattedValue else one) for one in node.values
    ]
    return SWITCH if any(map(is_switch, parts)) else OBJECT


def _lambda(frame: Frame, node: ast.Lambda) -> Value:
    body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node)]
    fields: dict[str, Any] = {"name": "<lambda>", "args": node.args, "body": body, "decorator_list": []}
    definition = ast.copy_location(ast.FunctionDef(**fields, returns=None), node)
    return Function(definition, frame.scope.top, frame.text, frame if frame.function else frame.enclosing)


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = stored(evaluate(frame, node.value))
    frame.bind(node.target.id, value)
    return value


def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    value = peek(frame, node.operand)
    if isinstance(node.op, ast.Not):
        return each(value, lambda one: unknown_from([one]) if truth(one) is None else not truth(one))
    return -value if isinstance(node.op, ast.USub) and type(value) is int else unknown_from([value])


def _binary(frame: Frame, node: ast.BinOp) -> Value:
    return operators.combine(node.op, evaluate(frame, node.left), evaluate(frame, node.right))


def _boolean(frame: Frame, node: ast.BoolOp, index: int = 0) -> Value:
    operand = node.values[index]
    value = stored(evaluate(frame, operand))
    if index + 1 == len(node.values):
        return value
    verdict, is_or = _verdict(frame, operand, value), isinstance(node.op, ast.Or)
    rest = partial(_boolean, frame, node, index + 1)
    if verdict.holds is not None:
        return choose(frame, operand, verdict, *((lambda: value, rest) if is_or else (rest, lambda: value)))
    later: list[Value] = []
    go_on, stop = (lambda: later.append(rest())), (lambda: None)
    choose(frame, operand, verdict, *((stop, go_on) if is_or else (go_on, stop)))
    if truth(later[0]) is False and not is_or:
        return later[0]
    return join([later[0], SWITCH if verdict.switch else UNKNOWN])


def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    yes, no = partial(evaluate, frame, node.body), partial(evaluate, frame, node.orelse)
    return choose(frame, node.test, decide(frame, node.test), yes, no)


def _comparison(frame: Frame, node: ast.Compare) -> Value:
    values = [peek(frame, one) for one in (node.left, *node.comparators)]
    results = [operators.compare(op, *values[index : index + 2]) for index, op in enumerate(node.ops)]
    if len(results) == 1:
        return results[0]
    return False if False in results else True if all(one is True for one in results) else unknown_from(results)


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    container = peek(frame, node.value)
    if isinstance(part := node.slice, ast.Slice):
        key = slice(*(one and evaluate(frame, one) for one in (part.lower, part.upper, part.step)))
    else:
        key = evaluate(frame, part)
    return each(container, lambda one: operators.item_of(one, key))


def _comprehension(frame: Frame, node: _Comprehension) -> Value:
    first = node.generators[0]
    items = evaluate(frame, first.iter)
    targets = [name for name, _ in bindings([loop.target for loop in node.generators])]
    hidden = {name: frame.names[name] for name in targets if name in frame.names}
    simple = len(node.generators) == 1 and not first.ifs
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]

    def one_round(item: Value) -> Value:
        for loop in node.generators:
            assign(frame, loop.target, item if loop is first else unknown_from([evaluate(frame, loop.iter)]))
            if any((verdict := decide(frame, test)).holds is False or verdict.switch for test in loop.ifs):
                return SWITCH
        return stored([evaluate(frame, part) for part in parts][-1])

    if simple and isinstance(items, tuple) and len(items) <= MAX_UNROLLED and all(map(is_constant, items)):
        value: Value = Listed(map(one_round, items))
    else:
        branches = [Branch(partial(one_round, unknown_from([items])), frame.condition("loop", first.iter))]
        sure = simple and items is NOT_EMPTY and not isinstance(node, ast.GeneratorExp)
        result = branches[0].read() if sure else frame.fork([*branches, NOTHING])
        is_version = isinstance(items, tuple) and all(isinstance(one, str) and one[:1].isdigit() for one in items[:2])
        value = SWITCH if is_switch(result) or is_switch(items) or is_version else OBJECT
    for name in targets:
        frame.names.pop(name, None)
    frame.names.update(hidden)
    return OBJECT if isinstance(node, (ast.DictComp, ast.SetComp)) else value


def _call(frame: Frame, node: ast.Call) -> Value:
    func, receiver = node.func, MISSING
    name = func.attr if isinstance(func, ast.Attribute) else getattr(func, "id", "")
    if isinstance(func, ast.Attribute):
        receiver = peek(frame, func.value)
    if isinstance(receiver, (str, Keywords)):
        return _call_on_literal(frame, node, receiver, name)
    if _can_wait(frame, node, receiver, name):
        arguments = _arguments(frame, node, only_read=False)
        frame.line = node.lineno
        later = frame.stand_in()
        frame.walker.postpone(later, lambda: _make_call(later, node, _callee(later, node, receiver), arguments))
        return _result(name, UNKNOWN, arguments, frame.walker.pass_over(frame, arguments))
    callee = _callee(frame, node, receiver)
    if callee == Builtin("isinstance") and _is_moot(frame, node):
        return UNKNOWN
    arguments = _arguments(frame, node, only_read=type(callee) is Builtin and name in _ONLY_READ)
    if name in PARSERS and len(arguments.positional) == 1 and _is_version(arguments.positional[0], name):
        return SWITCH if (release := release_of(arguments.positional[0])) is UNKNOWN else release
    value = _result(name, callee, arguments, _make_call(frame, node, callee, arguments))
    return frame.walker.needs.note_call(frame, node, receiver, callee, arguments, value)


def _callee(frame: Frame, node: ast.Call, receiver: Value) -> Value:
    if isinstance(node.func, ast.Attribute):
        return _member(frame, receiver, node.func, called=True)
    return frame.lookup(node.func.id) if isinstance(node.func, ast.Name) else evaluate(frame, node.func)


def _make_call(frame: Frame, node: ast.Call, callee: Value, arguments: Arguments) -> Value:
    frame.line, frame.callee = node.lineno, None
    value = call(frame, callee, arguments)
    frame.line = node.lineno
    if frame.failed:
        starred = any(isinstance(one, ast.Starred) for one in node.args) or any(not one.arg for one in node.keywords)
        claim_mismatches(frame, forwards=starred and frame.forwards)
    return value


def _result(name: str, callee: Value, arguments: Arguments, value: Value) -> Value:
    """Mark an unknown result as a switch if the function's name or a version among its arguments suggests one."""
    if SWITCH_NAME.search(name) and not isinstance(callee, Class) and (truth(value) is None or is_assumed(value)):
        return SWITCH
    from_version = value is UNKNOWN and any(isinstance(one, str) and _is_version(one) for one in arguments.positional)
    return SWITCH if from_version else value


def _call_on_literal(frame: Frame, node: ast.Call, receiver: str | Keywords, method: str) -> Value:
    arguments = _arguments(frame, node, only_read=False)
    if isinstance(receiver, str):
        return operators.string_method(receiver, method, arguments)
    variable = getattr(getattr(node.func, "value", None), "id", None)
    table = frame.names.get(variable, receiver) if variable else receiver  # the arguments may have changed it
    value, after = operators.dict_method(table, method, arguments) if type(table) is Keywords else (UNKNOWN, table)
    if variable:
        frame.bind(variable, after)
    return value


def _can_wait(frame: Frame, node: ast.Call, receiver: Value, name: str) -> bool:
    """Whether even looking the callee up, which is most of the cost, can be left until likelier calls are done."""
    if frame.in_project or not name.lstrip("_")[:1].islower() or not frame.walker.is_busy(frame):
        return False
    if isinstance(receiver, Instance):
        return True
    if all(isinstance(one, ast.Constant) for one in node.args) and not node.keywords:
        return False  # it may be a test of a version
    if isinstance(receiver, Module):
        return receiver.owner != STDLIB and name in receiver.unconditional_names
    return receiver is MISSING and not frame.is_local(name) and not hasattr(builtins, name) and name not in PARSERS


def _is_moot(frame: Frame, node: ast.Call) -> bool:
    """Whether `isinstance` asks about an unknown variable, and so its classes need not be looked up."""
    plain = all(isinstance(one, (ast.Name, ast.Tuple, ast.Load)) for part in node.args for one in ast.walk(part))
    return plain and bool(node.args) and frame.names.get(getattr(node.args[0], "id", "")) in (UNKNOWN, OBJECT)


def _is_version(value: Value, parser: str = "parse") -> bool:
    return parser != "parse" or is_switch(value) or (isinstance(value, str) and value[:1].isdigit() and "." in value)


def _arguments(frame: Frame, node: ast.Call, *, only_read: bool) -> Arguments:
    if only_read and node.args and type(node.args[0]) is ast.Name:
        return Arguments((peek(frame, node.args[0]), *_items(frame, node.args[1:])[0]))
    positional, more_positional = _items(frame, node.args)
    keywords: dict[str, Value] = {}
    more_keywords = False
    for keyword in node.keywords:
        if keyword.arg:
            keywords[keyword.arg] = evaluate(frame, keyword.value)
        elif isinstance(table := peek(frame, keyword.value), Keywords):
            keywords.update(table.items)
            more_keywords |= table.open
        else:
            more_keywords = True
    return Arguments(positional, keywords, more_positional, more_keywords)


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    if node.value:
        evaluate(frame, node.value)
    return UNKNOWN


_READERS: dict[type, Callable[[Frame, Any], Value]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Dict: _dict,
    ast.JoinedStr: _formatted,
    ast.Lambda: _lambda,
    ast.NamedExpr: _named,
    ast.UnaryOp: _unary,
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _comparison,
    ast.Subscript: _subscript,
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
}
