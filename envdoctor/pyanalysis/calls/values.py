"""What an expression may stand for. Constants, tuples and modules stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from envdoctor.pyanalysis.calls.blocks import FunctionNode
from envdoctor.pyanalysis.interpreter import operations
from envdoctor.pyanalysis.modules import UNKNOWN, Module, Value
from envdoctor.util.records import frozen

if TYPE_CHECKING:
    from envdoctor.pyanalysis.calls.frames import Frame
    from envdoctor.pyanalysis.calls.scopes import Scope

MAX_OPTIONS = 8  # of one value; with more, it may also be anything else


class Marker(Enum):
    MISSING = "no statement binds the name"
    OBJECT = "unknown, but not None"
    NOT_EMPTY = "an iterable with at least one item"
    UNLIKELY = "what a path gives that is assumed not to be taken"
    SWITCH = "unknown, and computed from a version or from a test of what is installed"


MISSING, OBJECT, NOT_EMPTY, UNLIKELY, SWITCH = Marker


class Listed(tuple[Value, ...]):
    """A list or a set. It could be changed, so its items are known only until it is stored or passed on."""


@dataclass(frozen=True, eq=False)
class Keywords:
    """A dict that surely has these string keys. An open one may have more."""

    items: Mapping[str, Value]
    open: bool = False


@frozen
class Either:
    """One of several values. If `assumed`, code that was not followed may have put another in their place."""

    options: tuple[Value, ...]
    assumed: bool = False


@frozen
class Builtin:
    name: str


@frozen
class Foreign:
    """A name of the standard library or of compiled code. Its source or stub is read only if that comes to matter."""

    module: Module
    name: str

    @property
    def dotted(self) -> str:
        return f"{self.module.name}.{self.name}"


@dataclass(eq=False)
class Function:
    node: FunctionNode
    scope: Scope  # its module's
    text: str  # source that holds it
    closure: Frame | None = None
    cls: Class | None = None  # the class whose body defines it
    entered: int = 0  # how many calls have reached it

    @property
    def name(self) -> str:
        return f"{self.cls.name}.{self.node.name}" if self.cls else self.node.name


@frozen
class Overloads:
    """The signatures that a stub declares for one function."""

    functions: tuple[Function, ...]


@frozen
class Decorated:
    """A function, and what its decorators made of it: another function, or UNKNOWN."""

    function: Function
    wrapper: Value


@frozen
class Descriptor:
    kind: str  # "property", "staticmethod" or "classmethod"
    function: Value


@frozen
class Partial:
    """A bound method, or a `functools.partial`."""

    callee: Value
    positional: tuple[Value, ...]
    keywords: tuple[tuple[str, Value], ...] = ()


@frozen
class Suspended:
    """What calling a generator function gives."""

    function: Function


@dataclass(eq=False)
class Class:
    node: ast.ClassDef  # only its header counts
    body: Scope
    text: str
    bases: tuple[Value, ...] = ()
    metaclass: Value = None
    dataclass: Mapping[str, Value] | None = None  # the options of `@dataclass`
    open: bool = False  # a decorator that was not understood may have changed any member
    guessed: bool = False  # one of its bases is chosen at run time, and stands here for all the choices
    assigned: set[str] = field(default_factory=set)  # members that were set from outside its body
    order: tuple[Class | None, ...] | None = None  # the MRO, once it is computed; None stands for an unknown class
    generated_init: Value = MISSING

    @property
    def name(self) -> str:
        return self.node.name


@dataclass(eq=False)
class Instance:
    cls: Class
    exact: bool = True  # false if only an annotation says so: it may be of a subclass
    fields: dict[str, Value] = field(default_factory=dict)


class Wrapped:
    """What a call such as `torch.compile(model)` gives. Calling it needs something of the machine."""


@frozen
class Label:
    """An object that stands for a string, as `torch.device("cuda")` does."""

    text: str


@frozen
class Super:
    after: Class
    receiver: Value


class Arguments(NamedTuple):
    positional: tuple[Value, ...] = ()
    keywords: Mapping[str, Value] = {}
    more_positional: bool = False  # from a `*` of unknown length
    more_keywords: bool = False

    def values(self) -> tuple[Value, ...]:
        return (*self.positional, *self.keywords.values())


ANY_ARGUMENTS = Arguments(more_positional=True, more_keywords=True)
_TRUE = (Module, Function, Class, Builtin, Partial)
_NOT_NONE = (*_TRUE, Instance, Wrapped, Label, Keywords, tuple, str, bytes, int, float)


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is Either else (value,)


def is_assumed(value: Value) -> bool:
    return type(value) is Either and value.assumed


def is_switch(value: Value) -> bool:
    return value is SWITCH or (isinstance(value, (Either, tuple)) and any(map(is_switch, _parts(value))))


def _parts(value: Either | tuple[Value, ...]) -> tuple[Value, ...]:
    return value.options if isinstance(value, Either) else value


def unknown_from(values: Iterable[Value]) -> Value:
    """Return the result of an operation on `values` that cannot be computed."""
    return SWITCH if any(map(is_switch, values)) else UNKNOWN


def join(values: Iterable[Value], *, assumed: bool = False) -> Value:
    """Return a value that may be any of `values`."""
    every = list(values)
    values = [one for one in every if one is not UNLIKELY]
    assumed = assumed or len(values) < len(every)
    if not assumed and values and all(one is values[0] for one in values):
        return values[0]
    if values and all(type(one) is Keywords for one in values):
        shared = [key for key in values[0].items if all(key in one.items for one in values)]
        exact = not assumed and all(not one.open and len(one.items) == len(shared) for one in values)
        return Keywords({key: join(one.items[key] for one in values) for key in shared}, open=not exact)
    assumed = assumed or any(map(is_assumed, values))
    options = list(dict.fromkeys(stored(option) for value in values for option in options_of(value)))
    if len(options) > MAX_OPTIONS:
        objects = [one for one in options if isinstance(one, (Instance, Class, Function))]
        options = [*objects[: MAX_OPTIONS - 1], unknown_from(options)]
    if not options or options == [UNKNOWN]:
        return UNKNOWN
    return options[0] if len(options) == 1 and not assumed else Either(tuple(options), assumed)


def each(value: Value, operation: Callable[[Value], Value]) -> Value:
    """Apply an operation to every option of a value."""
    return join(map(operation, value.options), assumed=value.assumed) if type(value) is Either else operation(value)


def stored(value: Value) -> Value:
    """Return what stays known of a value once other code can reach it, and so change it."""
    if type(value) is Listed:
        return SWITCH if is_switch(value) else OBJECT
    return OBJECT if type(value) is Keywords else value


def truth(value: Value) -> bool | None:
    if type(value) is Either:
        answers = set(map(truth, value.options))
        return answers.pop() if len(answers) == 1 else None
    if type(value) is Keywords:
        return True if value.items else None if value.open else False
    return True if isinstance(value, _TRUE) else operations.truth(value)


def is_none(value: Value) -> bool | None:
    return True if value is None else False if value is OBJECT or isinstance(value, _NOT_NONE) else None
