"""Evaluates expressions as far as the files allow. Names, attributes, calls and lambdas are left to each frame."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from envdoctor.pyanalysis.containers import DictValue, ListValue, Perhaps, elements, exactly, lend_items
from envdoctor.pyanalysis.evaluator import operators
from envdoctor.pyanalysis.evaluator.frames import NOTHING, Branch, Frame, PathEnded, Reader
from envdoctor.pyanalysis.syntax import bindings
from envdoctor.pyanalysis.values import (
    EMPTY,
    MISSING,
    NOT_EMPTY,
    OBJECT,
    SWITCH,
    UNKNOWN,
    Arguments,
    Marker,
    Symbol,
    Value,
    each,
    each_of,
    is_assumed,
    is_constant,
    is_mutable,
    is_switch,
    join,
    options_of,
    stored,
    truth,
    unknown_from,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_KINDS: dict[type, Literal["list", "set", "iterator"]] = {
    ast.List: "list", ast.ListComp: "list", ast.Set: "set", ast.SetComp: "set", ast.GeneratorExp: "iterator",
}  # fmt: skip


class Verdict(NamedTuple):
    holds: bool | None
    assumed: bool = False  # it rests on a value that other code could have changed
    switch: bool = False  # it is unknown, and tells versions apart


def verdict_of(frame: Frame, test: ast.expr, value: Value) -> Verdict:
    holds = truth(value)
    return Verdict(None, switch=frame.is_switch(test, value)) if holds is None else Verdict(holds, is_assumed(value))


def decide(frame: Frame, test: ast.expr) -> Verdict:
    return verdict_of(frame, test, frame.evaluate_test(test))


def choose(frame: Frame, test: ast.expr, verdict: Verdict, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Read whichever of two alternatives can run."""
    if verdict.holds is not None and not verdict.assumed:
        return yes() if verdict.holds else no()
    if verdict.holds is not None:
        value = frame.presume(yes if verdict.holds else no, frame.condition("if" if verdict.holds else "unless", test))
    else:
        frame.forget_tested(test)
        first = Branch(yes, frame.condition("if", test), verdict.switch)
        value = frame.fork([first, Branch(no, frame.condition("unless", test), verdict.switch)])
    if not frame.live:
        raise PathEnded
    return value


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    """Assign to a target, or delete it if the value is MISSING."""
    if isinstance(target, ast.Name):
        if value is MISSING:
            frame.may_fail(frame.names.pop(target.id, UNKNOWN) is UNKNOWN)
        else:
            frame.bind(target.id, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        plain = not any(isinstance(one, ast.Starred) for one in target.elts)
        value = value if (items := exactly(value)) is None else items
        frame.may_fail(not (plain and type(value) is tuple and len(value) == len(target.elts)))
        for index, one in enumerate(target.elts):
            part = partial(_part_of, index=index, size=len(target.elts) if plain else -1)
            assign(frame, one.value if isinstance(one, ast.Starred) else one, each(value, part))
    elif isinstance(target, ast.Attribute):
        frame.hand_over(value)
        frame.may_fail()
        frame.set_attribute(frame.evaluate(target.value), target.attr, UNKNOWN if value is MISSING else value)
    elif isinstance(target, ast.Subscript):
        frame.hand_over(value)
        container, key = frame.evaluate(target.value), _key(frame, target.slice)
        frame.risks += [""] * (value is MISSING or not isinstance(container, DictValue))
        frame.may_fail(not is_constant(key))
        if isinstance(container, Symbol):
            container.set_item(key, value, frame.route.split)
        else:
            stored(value)


def _part_of(value: Value, index: int, size: int) -> Value:
    if value is MISSING:
        return value
    return value[index] if isinstance(value, tuple) and len(value) == size else lend_items(value)


def arguments_of(frame: Frame, node: ast.Call) -> Arguments:
    positional, more_positional = _items(frame, node.args)
    keywords: dict[str, Value] = {}
    more_keywords = False
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        if keyword.arg:
            keywords[keyword.arg] = value
        elif isinstance(value, DictValue):
            keywords.update((key, one) for key, one in value.items.items() if isinstance(key, str))
        more_keywords |= not keyword.arg and (not isinstance(value, DictValue) or value.open)
    return Arguments(positional, keywords, more_positional, more_keywords)


def has_items(iterable: Value) -> bool | None:
    if isinstance(iterable, ListValue):
        return iterable.has_items()
    return truth(iterable) if isinstance(iterable, (tuple, DictValue)) or iterable is NOT_EMPTY else None


def for_each(frame: Frame, items: list[Value], subject: ast.expr, read: Callable[[Value], Value]) -> None:
    """Read one round for each item, for as long as the path goes on."""
    for item in items:
        if frame.live:
            frame.count_step()
            if isinstance(item, Perhaps):
                frame.fork([Branch(partial(read, item.value), frame.condition("loop", subject)), NOTHING])
            else:
                read(item)


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> tuple[tuple[Value, ...], bool]:
    """Return the values of the items up to the first `*` of unknown length, and whether there is one."""
    values: list[Value] = []
    more = False
    for node in nodes:
        value = frame.evaluate(node.value if isinstance(node, ast.Starred) else node)
        items = exactly(value) if isinstance(node, ast.Starred) else (value,)
        more = more or items is None
        if more:
            frame.may_fail()
            frame.hand_over(stored(value))
        else:
            values += items or ()
    return tuple(values), more


def _key(frame: Frame, node: ast.expr) -> Value | slice:
    if isinstance(node, ast.Slice):
        return slice(*(one and frame.evaluate(one) for one in (node.lower, node.upper, node.step)))
    value = frame.evaluate(node)
    return slice(UNKNOWN) if any(isinstance(one, ast.Slice) for one in getattr(node, "elts", ())) else value


def _risky(frame: Frame, value: Value) -> Value:
    """Return the result of an operation, which may have raised if it is unknown."""
    frame.may_fail(truth(value) is None and (not is_mutable(value) or getattr(value, "open", False)))
    return value


def _constant(frame: Frame, node: ast.Constant) -> Value:
    return node.value if is_constant(node.value) else UNKNOWN


def _tuple(frame: Frame, node: ast.Tuple) -> Value:
    values, more = _items(frame, node.elts)
    for value in values:
        frame.hand_over(value)
    if more:
        stored(values)
    return OBJECT if more else values


def _list(frame: Frame, node: ast.List | ast.Set) -> Value:
    result, run = ListValue((), _KINDS[type(node)]), []
    for one in node.elts:
        value = frame.evaluate(one.value if isinstance(one, ast.Starred) else one)
        frame.hand_over(value)
        run.append(value)
        if isinstance(one, ast.Starred):
            result.extend(tuple(run[:-1])).extend(value)
            run = []
    frame.may_fail(not result.extend(tuple(run)).exact)
    return result


def _dict(frame: Frame, node: ast.Dict) -> Value:
    result = DictValue()
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key, value = frame.evaluate(key_node) if key_node else None, frame.evaluate(value_node)
        frame.hand_over(value)
        if key_node:
            result.put(key, value)
        else:
            result.update(value)
    frame.may_fail(result.open)
    return result


def _joined(frame: Frame, node: ast.JoinedStr) -> Value:
    return each_of(tuple(map(frame.evaluate, node.values)), operators.concatenated)


def _formatted(frame: Frame, node: ast.FormattedValue) -> Value:
    value = frame.evaluate(node.value)
    if node.conversion == ord("r") and isinstance(value, str) and not node.format_spec:
        return repr(value)
    plain = node.conversion in (-1, ord("s")) and not node.format_spec
    return each(value, operators.formatted) if plain else _risky(frame, unknown_from([value]))


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = frame.evaluate(node.value)
    frame.bind(node.target.id, value)
    return value


def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    value = frame.evaluate(node.operand)
    if isinstance(node.op, ast.Not):
        return each(value, lambda one: unknown_from([one]) if truth(one) is None else not truth(one))
    return -value if isinstance(node.op, ast.USub) and type(value) is int else _risky(frame, unknown_from([value]))


def binary(frame: Frame, node: ast.BinOp) -> Value:
    return _risky(frame, operators.combine(node.op, frame.evaluate(node.left), frame.evaluate(node.right)))


def _boolean(frame: Frame, node: ast.BoolOp, index: int = 0) -> Value:
    operand = node.values[index]
    value = frame.evaluate(operand)
    if index + 1 == len(node.values):
        return value
    verdict, is_or = verdict_of(frame, operand, value), isinstance(node.op, ast.Or)
    rest = partial(_boolean, frame, node, index + 1)
    if verdict.holds is not None:
        return choose(frame, operand, verdict, *((lambda: value, rest) if is_or else (rest, lambda: value)))
    later: list[Value] = []
    go_on, stop = (lambda: later.append(rest())), (lambda: None)
    choose(frame, operand, verdict, *((stop, go_on) if is_or else (go_on, stop)))
    decided = later and truth(later[0]) is is_or and not is_assumed(later[0])  # false either way, or true either way
    if decided and not is_or:
        return join([*later, EMPTY])
    if verdict.switch or not is_or:
        return join([*later, SWITCH if verdict.switch else unknown_from([stored(value)])])
    kept = (one for one in options_of(stored(value)) if truth(one) is not False)
    return join([*later, *(NOT_EMPTY if decided and isinstance(one, Marker) else one for one in kept)])


def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    yes, no = partial(frame.evaluate, node.body), partial(frame.evaluate, node.orelse)
    return choose(frame, node.test, decide(frame, node.test), yes, no)


def comparison(frame: Frame, node: ast.Compare) -> Value:
    left = frame.evaluate(node.left)
    results: list[Value] = []
    for operation, operand in zip(node.ops, node.comparators, strict=True):
        right = frame.evaluate(operand)
        results.append(frame.compare(operation, left, right))
        frame.may_fail(truth(results[-1]) is None and not isinstance(operation, (ast.Is, ast.IsNot)))
        if results[-1] is False:
            return False
        left = right
    return results[0] if all(one is results[0] for one in results) else unknown_from(results)


def subscript(frame: Frame, node: ast.Subscript) -> Value:
    container, key = frame.evaluate(node.value), _key(frame, node.slice)
    is_known = isinstance(container, DictValue) and is_constant(key) and container.contains(key)
    value = operators.subscript(container, key)
    return value if is_known else _risky(frame, value)


def _comprehension(frame: Frame, node: Comprehension) -> Value:
    targets = [name for name, _ in bindings([loop.target for loop in node.generators])]
    hidden = {name: frame.names[name] for name in targets if name in frame.names}
    results: list[Value] = []

    def gather() -> None:
        result = DictValue() if isinstance(node, ast.DictComp) else ListValue((), _KINDS[type(node)])
        _gather(frame, node, 0, result)
        results.append(result if frame.live else OBJECT)

    try:
        if isinstance(node, ast.GeneratorExp):  # its rounds run later, or never
            frame.forget_changed(node)
            frame.fork([Branch(gather, frame.condition("loop", node.generators[0].iter)), NOTHING])
        else:
            gather()
    finally:
        for name in targets:
            frame.names.pop(name, None)
        frame.names.update(hidden)
    if not frame.live:
        raise PathEnded
    return results[0] if results else OBJECT


def _gather(frame: Frame, node: Comprehension, depth: int, result: ListValue | DictValue) -> None:
    """Read the comprehension's loops from the one at `depth`, and add to its result."""
    loop = node.generators[depth]
    iterable = frame.evaluate(loop.iter)
    ordered, is_sure = getattr(iterable, "ordered", True), has_items(iterable)
    items = elements(iterable)

    def filtered(tests: list[ast.expr]) -> None:
        if tests:
            verdict = verdict_of(frame, tests[0], frame.evaluate(tests[0]))
            choose(frame, tests[0], verdict, partial(filtered, tests[1:]), lambda: None)
        elif depth + 1 < len(node.generators):
            _gather(frame, node, depth + 1, result)
        elif isinstance(node, ast.DictComp):
            result.set_item(frame.evaluate(node.key), frame.evaluate(node.value), frame.route.split)
        else:
            result.method("append", Arguments((frame.evaluate(node.elt),)), frame.route.split)

    def one_round(item: Value) -> None:
        assign(frame, loop.target, item)
        filtered(loop.ifs)

    if items is not None and len(items) <= frame.max_comprehension:
        for_each(frame, items, loop.iter, one_round)
        if isinstance(result, ListValue):
            result.ordered &= ordered
        return
    frame.may_fail()
    frame.forget_changed(node)
    item = lend_items(iterable if items is None else ListValue(items))
    if is_sure:
        one_round(item)
    else:
        frame.fork([Branch(partial(one_round, item), frame.condition("loop", loop.iter)), NOTHING])
    result.open = True
    is_version = bool(items) and all(isinstance(one, str) and one[:1].isdigit() for one in (items or ())[:2])
    if isinstance(result, ListValue) and (is_version or is_switch(item)):
        result.items.append(Perhaps(SWITCH))


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    value = frame.evaluate(node.value) if node.value else None
    frame.emit(value if isinstance(node, ast.YieldFrom) else (value,))
    return UNKNOWN


EXPRESSIONS: dict[type, Reader] = {
    ast.Constant: _constant,
    ast.Tuple: _tuple,
    ast.Dict: _dict,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.NamedExpr: _named,
    ast.UnaryOp: _unary,
    ast.BinOp: binary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: comparison,
    ast.Subscript: subscript,
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys((ast.List, ast.Set), _list),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
}
