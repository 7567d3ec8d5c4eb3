"""`@frozen`: a frozen dataclass that is quick to define.

`dataclass(frozen=True)` writes and compiles six methods for each class, which was a third of our start-up.
These are made as closures. `fields`, `replace` and `field` of `dataclasses` work as usual.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda function: function


T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or f"{cls.__name__}(...)"  # or `dataclass` makes one with `inspect`
    every = fields(dataclass(init=False, repr=False, eq=False)(cls))  # type: ignore[arg-type]
    values = attrgetter("__class__", *(one.name for one in every if one.compare))

    def text(self: object) -> str:
        shown = (f"{one.name}={getattr(self, one.name)!r}" for one in every if one.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    methods = {
        "__init__": _initializer(every),
        "__repr__": text,
        "__eq__": lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented,
        "__hash__": lambda self: hash(values(self)),
        "__setattr__": _refuse,
        "__delattr__": _refuse,
    }
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _initializer(every: Sequence[Field[Any]]) -> Callable[..., None]:
    names = dict.fromkeys(one.name for one in every).keys()
    defaults = {one.name: one.default for one in every if one.default is not MISSING}
    factories = [(one.name, one.default_factory) for one in every if one.default_factory is not MISSING]

    def initialize(self: object, /, *positional: object, **named: object) -> None:
        given = dict(zip(names, positional, strict=False), **named)
        state = vars(self)
        state.update(defaults, **{name: make() for name, make in factories if name not in given})
        state.update(given)
        if len(given) != len(positional) + len(named) or state.keys() != names:
            raise TypeError(f"{type(self).__name__}() takes {', '.join(names)}, each once")

    return initialize


def _refuse(self: object, name: str, *value: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")
