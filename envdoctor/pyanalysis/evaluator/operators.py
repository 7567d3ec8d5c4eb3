"""Python's operators, and the methods of strings, on values that may be partly unknown."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from envdoctor.pyanalysis.containers import Container, ListValue, contains, exactly, item_of, lend_items
from envdoctor.pyanalysis.values import (
    MISSING,
    OBJECT,
    SWITCH,
    UNKNOWN,
    Arguments,
    Either,
    Pattern,
    Symbol,
    Value,
    each,
    each_of,
    is_constant,
    is_none,
    is_switch,
    options_of,
    stored,
    text_or_pattern,
    unknown_from,
    with_holes,
)
from envdoctor.specs.versions import numbers, parse_version
from envdoctor.util.records import frozen

MAX_LENGTH = 10_000  # of a string or a tuple that is computed
MAX_TEMPLATE = 300  # of a string that is formatted, and of each thing that is put into it

_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_TEXT_METHODS = frozenset(
    {"find", "rfind", "removeprefix", "removesuffix", "startswith", "endswith", "lower", "upper"}
    | {"strip", "lstrip", "rstrip", "partition", "rpartition", "split", "rsplit", "replace", "format"}
)
_FORMAT_SPECIFICATION = re.compile(r"\{\w*[^\w}]")  # it could make a huge string
_VERSION_PARTS = ("major", "minor", "micro")


@frozen
class Release(Symbol):
    """A parsed version that is a final release. The many parsers disagree about all others."""

    text: str

    def attribute(self, name: str) -> Value:
        parts = numbers(self.text)
        named: dict[str, Value] = dict(zip(_VERSION_PARTS, (*parts, 0, 0), strict=False))
        return {**named, "release": parts, "base_version": self.text, "public": self.text}.get(name, UNKNOWN)


def release_of(text: Value) -> Release | None:
    version = parse_version(text) if isinstance(text, str) else None
    plain = version is not None and version.public == version.base_version and not version.epoch
    return Release(version.base_version) if version and plain else None


def attribute_of(owner: Value, name: str) -> Value:
    if isinstance(owner, tuple) and len(owner) == 5 and name in _VERSION_PARTS:  # `sys.version_info`
        return owner[_VERSION_PARTS.index(name)]
    value = owner.attribute(name) if isinstance(owner, Symbol) else UNKNOWN
    return unknown_from([owner]) if value is UNKNOWN else value


def subscript(container: Value, key: Value | slice) -> Value:
    if isinstance(container, Either):
        return each(container, lambda one: subscript(one, key))
    value = item_of(container, key) if isinstance(container, (tuple, str)) else MISSING
    if isinstance(container, Symbol):
        value = container.item(key)
    return lend_items(container) if value is MISSING else value


def compare(operation: ast.cmpop, left: Value, right: Value) -> Value:
    def one_pair(one: Value, other: Value) -> Value:
        holds = _holds(operation, one, other)
        return unknown_from([one, other]) if holds is None else holds

    return each_of((left, right), one_pair)


def _holds(operation: ast.cmpop, left: Value, right: Value) -> bool | None:
    if isinstance(operation, (ast.Is, ast.IsNot, ast.In, ast.NotIn)):
        found = _is_same(left, right) if isinstance(operation, (ast.Is, ast.IsNot)) else contains(right, left)
        return None if found is None else found == isinstance(operation, (ast.Is, ast.In))
    if isinstance(left, Release) and isinstance(right, Release):
        if left.text != right.text and parse_version(left.text) == parse_version(right.text):
            return None  # to LooseVersion, 1.2 is less than 1.2.0
        left, right = numbers(left.text), numbers(right.text)
    if isinstance(left, ListValue) and isinstance(right, ListValue) and left.kind == right.kind == "list":
        left, right = (UNKNOWN if (items := exactly(one)) is None else items for one in (left, right))
    if isinstance(left, tuple) and isinstance(right, tuple):
        left, right = _deciding_pair(left, right)
    try:
        return _ORDERINGS[type(operation)](left, right) if is_constant(left) and is_constant(right) else None
    except TypeError:
        return None


def _is_same(left: Value, right: Value) -> bool | None:
    if right is None:
        return is_none(left)
    if isinstance(right, bool) and is_constant(left):
        return left is right
    if isinstance(right, Symbol) and not right.may_be_none and not isinstance(right, Pattern):
        differs = is_constant(left) or (right.unique and type(left) is type(right))
        return True if left is right else False if differs else None
    return None


def _deciding_pair(left: tuple[Value, ...], right: tuple[Value, ...]) -> tuple[Value, Value]:
    """Return the first items that differ: `(3, 11, UNKNOWN) >= (3, 9)` is decided before the unknown part."""
    for one, other in zip(left, right, strict=False):
        if not (is_constant(one) and is_constant(other)) or one != other:
            return one, other
    return len(left), len(right)


def combine(operation: ast.operator, left: Value, right: Value) -> Value:
    return each_of((left, right), partial(_combined, operation))


def _combined(operation: ast.operator, left: Value, right: Value) -> Value:
    adds = isinstance(operation, ast.Add)
    if adds and (isinstance(left, (str, Pattern)) or isinstance(right, (str, Pattern))):
        return concatenated(left, right)
    if isinstance(operation, ast.Mod) and isinstance(left, str) and "{" not in left:
        values = right if isinstance(right, tuple) else (right,)
        if left.count("%") == left.count("%s") == len(values):
            return text_method(left.replace("%s", "{}"), "format", Arguments(values))
    if adds and isinstance(left, tuple) and isinstance(right, tuple) and len(left + right) < MAX_LENGTH:
        return left + right
    if isinstance(operation, (ast.Add, ast.Sub)) and type(left) is int and type(right) is int:
        return UNKNOWN if abs(left) + abs(right) > 1 << 64 else left + right if adds else left - right
    if isinstance(left, Symbol) and (value := left.combine(operation, right)) is not UNKNOWN:
        return value
    operands = (left, right)  # the methods of an object may change the other operand
    are_plain = all(is_constant(one) or isinstance(one, (tuple, Container)) for one in operands)
    return unknown_from(list(map(lend_items if are_plain else stored, operands)))


def concatenated(*parts: Value) -> Value:
    if any(map(is_switch, parts)):
        return SWITCH
    text = "".join(map(with_holes, parts))
    return text_or_pattern(text) if len(text) < MAX_LENGTH else OBJECT


def formatted(value: Value) -> Value:
    """Return `str(value)`."""
    if is_constant(value):
        return str(value)
    if isinstance(value, Symbol) and isinstance(text := value.attribute("__str__") if not value.mutable else None, str):
        return text_or_pattern(text)
    return value if isinstance(value, Pattern) else SWITCH if is_switch(value) else OBJECT


def call_method(receiver: Value, name: str, arguments: Arguments, split: int) -> Value:
    """Call a method of a string or of a modelled object. Return MISSING for any other receiver."""
    if isinstance(receiver, (str, Pattern)):
        return text_method(receiver, name, arguments)
    if isinstance(receiver, Either) and any(isinstance(one, (str, Pattern)) for one in receiver.options):
        known = all(isinstance(one, (str, Pattern)) or not isinstance(one, Symbol) for one in receiver.options)
        if known and name in _TEXT_METHODS:
            return each(receiver, lambda one: text_method(one, name, arguments))
    return receiver.method(name, arguments, split) if isinstance(receiver, Symbol) else MISSING


def text_method(text: Value, name: str, arguments: Arguments) -> Value:
    if name == "join" and isinstance(text, str):
        return _joined(text, arguments.at(0))
    if name not in _TEXT_METHODS or arguments.more_positional or arguments.more_keywords:
        return unknown_from([text, *arguments.values()])
    size = len(arguments.positional)

    def apply(*values: Value) -> Value:
        values = tuple(with_holes(formatted(one)) for one in values) if name == "format" else values
        result = _text_result(text, name, values[:size], dict(zip(arguments.keywords, values[size:], strict=True)))
        return unknown_from([text, *arguments.values()]) if result is MISSING else result

    return SWITCH if any(map(is_switch, arguments.values())) else each_of(arguments.values(), apply)


def _text_result(text: Value, name: str, positional: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
    given = (*positional, *keywords.values())
    flat = [part for one in given for part in (one if isinstance(one, tuple) else (one,))]
    if not isinstance(text, str) or not all(map(is_constant, flat)):
        return MISSING
    if name in ("format", "replace") and (
        _FORMAT_SPECIFICATION.search(text) or any(len(str(one)) > MAX_TEMPLATE for one in (text, *given))
    ):
        return MISSING
    try:
        result: Value | list[Value] = getattr(text, name)(*positional, **keywords)
    except (LookupError, TypeError, ValueError):
        return MISSING
    return ListValue(result) if isinstance(result, list) else text_or_pattern(result) if type(result) is str else result


def _joined(separator: str, iterable: Value) -> Value:
    """Of a list that is partly unknown, every text that it may hold goes into the pattern."""
    guesses = iterable.parts() if isinstance(iterable, ListValue) else (iterable,)
    items = exactly(iterable)
    if items is None or any(type(one) is Either for one in items):
        items = (*(one for value in items or guesses for one in options_of(value) if one is not MISSING), UNKNOWN)
    return concatenated(*[part for one in items for part in (separator, one)][1:])
