"""What an expression of the examined code may stand for. Constants and tuples stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from itertools import count, islice, product
from typing import Final, NamedTuple, TypeAlias, TypeGuard

from envdoctor.util.records import frozen

MAX_OPTIONS = 8  # of one value; with more, it may also be anything else
HOLE = "\0"  # an unknown part of a `Pattern`


class Marker(Enum):
    UNKNOWN = "anything"
    OBJECT = "unknown, but not None"
    NOT_EMPTY = "unknown, but true: an iterable has at least one item"
    EMPTY = "unknown, but false"
    SWITCH = "unknown, and computed from a version or from a test of what is installed"
    UNLIKELY = "what a path gives that is assumed not to be taken"
    MISSING = "no value at all: no statement binds the name"


UNKNOWN: Final = Marker.UNKNOWN
OBJECT: Final = Marker.OBJECT
NOT_EMPTY: Final = Marker.NOT_EMPTY
EMPTY: Final = Marker.EMPTY
SWITCH: Final = Marker.SWITCH
UNLIKELY: Final = Marker.UNLIKELY
MISSING: Final = Marker.MISSING
_TRUTHS = {NOT_EMPTY: True, EMPTY: False}

# Orders the making of containers and the branching of paths. A change to a container is sure only if no undecided
# branch was entered after it was made. The methods that change one get the time of the latest as `split`.
now = count(1).__next__


class Symbol:
    """An object of the examined program. Whatever its class does not model gives an unknown result."""

    __slots__ = ()
    mutable = False
    may_be_none = False
    unique = False  # no other of its class stands for the same object

    def truth(self) -> bool | None:
        return None

    def parts(self) -> Iterable[Value]:
        """Return the values that it holds."""
        return ()

    def escape(self) -> Value:
        """Allow for code that is not followed getting hold of it. Return what stays known."""
        return self

    def attribute(self, name: str) -> Value:
        return UNKNOWN

    def method(self, name: str, arguments: Arguments, split: int) -> Value:
        """Return the result of a method, or MISSING if this is not how its methods are called."""
        return MISSING

    def combine(self, operator: ast.operator, right: Value) -> Value:
        return UNKNOWN

    def contains(self, item: Value) -> bool | None:
        return None

    def elements(self) -> list[Value] | None:
        """Return all that iterating may give, or None if there may be more."""
        return None

    def item(self, key: Value | slice) -> Value:
        return UNKNOWN

    def set_item(self, key: Value | slice, value: Value, split: int) -> None:
        """Assign to an item, or delete it if the value is MISSING."""
        stored(value)
        self.escape()


Constant: TypeAlias = str | bytes | int | float | None
Value: TypeAlias = "Constant | Marker | Symbol | tuple[Value, ...]"
_CONSTANTS = frozenset({str, bytes, int, bool, float, type(None)})


@frozen
class Either(Symbol):
    """One of several values. If `assumed`, code that was not followed may have put another in their place."""

    options: tuple[Value, ...]
    assumed: bool = False
    may_be_none = True

    def truth(self) -> bool | None:
        answers = set(map(truth, self.options))
        return answers.pop() if len(answers) == 1 else None

    def parts(self) -> Iterable[Value]:
        return self.options


@frozen
class Builtin(Symbol):
    """Something that is known by its name alone, such as `len` or `os.path.join`."""

    name: str
    may_be_none = True


@frozen
class Pattern(Symbol):
    """A string with unknown parts. It decides no test, and serves only to guess at a path."""

    text: str

    def escape(self) -> Value:
        return OBJECT


class Arguments(NamedTuple):
    positional: tuple[Value, ...] = ()
    keywords: Mapping[str, Value] = {}
    more_positional: bool = False  # from a `*` of unknown length
    more_keywords: bool = False

    @property
    def plain(self) -> bool:
        """Whether there are only the positional ones."""
        return not (self.keywords or self.more_positional or self.more_keywords)

    def at(self, index: int) -> Value:
        return self.positional[index] if len(self.positional) > index else UNKNOWN

    def values(self) -> tuple[Value, ...]:
        return (*self.positional, *self.keywords.values())

    def stored(self) -> Arguments:
        """Return what stays known of them in a call that may change them unseen."""
        keywords = {name: stored(value) for name, value in self.keywords.items()}
        return Arguments(tuple(map(stored, self.positional)), keywords, self.more_positional, self.more_keywords)


ANY_ARGUMENTS = Arguments(more_positional=True, more_keywords=True)


def is_constant(value: object) -> TypeGuard[Constant]:
    return type(value) in _CONSTANTS


def is_mutable(value: Value) -> bool:
    return value.mutable if isinstance(value, Symbol) else type(value) is tuple and any(map(is_mutable, value))


def is_data(value: Value) -> bool:
    return is_constant(value) or type(value) is tuple or is_mutable(value)


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is Either else (value,)


def is_assumed(value: Value) -> bool:
    return type(value) is Either and value.assumed


def is_switch(value: Value) -> bool:
    if isinstance(value, Symbol):  # containers may hold each other
        return any(not is_mutable(one) and is_switch(one) for one in value.parts())
    return value is SWITCH or (type(value) is tuple and any(map(is_switch, value)))


def unknown_from(values: Iterable[Value]) -> Value:
    """Return the result of an operation on `values` that cannot be computed."""
    return SWITCH if any(map(is_switch, values)) else UNKNOWN


def stored(value: Value) -> Value:
    """Return what stays known of a value once code that is not followed can reach it, and so change it."""
    if isinstance(value, Symbol):
        return value.escape()
    return tuple(map(stored, value)) if type(value) is tuple and is_mutable(value) else value


def join(values: Iterable[Value], *, assumed: bool = False) -> Value:
    """Return a value that may be any of `values`. Containers are not followed through one."""
    every = list(values)
    likely: list[Value] = [one for one in every if one is not UNLIKELY]
    assumed = assumed or len(likely) < len(every)
    if not assumed and likely and all(one is likely[0] for one in likely):
        return likely[0]
    assumed = assumed or any(map(is_assumed, likely))
    flat = (stored(one) if is_mutable(one) else one for value in likely for one in options_of(value))
    options = list({(type(one), one): one for one in flat}.values())  # 1 is not True
    if len(options) > MAX_OPTIONS:
        objects = [one for one in options if isinstance(one, Symbol) and not one.may_be_none]
        options = [*objects[: MAX_OPTIONS - 1], unknown_from(options)]
    if not options or options == [UNKNOWN]:
        return UNKNOWN
    return options[0] if len(options) == 1 and not assumed else Either(tuple(options), assumed)


def each(value: Value, operation: Callable[[Value], Value]) -> Value:
    """Apply an operation to every option of a value."""
    return join(map(operation, value.options), assumed=value.assumed) if type(value) is Either else operation(value)


def each_of(values: tuple[Value, ...], operation: Callable[..., Value]) -> Value:
    """Apply an operation to every combination of the values' options."""
    if not any(type(one) is Either for one in values):
        return operation(*values)
    most = MAX_OPTIONS**2
    results = [operation(*one) for one in islice(product(*map(options_of, values)), most)]
    return join([*results, UNKNOWN] if len(results) == most else results, assumed=any(map(is_assumed, values)))


def truth(value: Value) -> bool | None:
    if isinstance(value, Symbol):
        return value.truth()
    return _TRUTHS.get(value) if isinstance(value, Marker) else bool(value)


def is_none(value: Value) -> bool | None:
    if isinstance(value, Symbol):
        return None if value.may_be_none else False
    return None if value is UNKNOWN or value is SWITCH or value is EMPTY else value is None


def text_or_pattern(text: str) -> Value:
    return Pattern(text) if HOLE in text else text


def with_holes(value: Value) -> str:
    """Return a string's text, with holes for what is unknown of it."""
    return value if isinstance(value, str) else value.text if isinstance(value, Pattern) else HOLE
