"""Records to JSON values and back, driven by their annotations."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar

T = TypeVar("T")
Decoder = Callable[[Any], Any]

PAIRS = tuple[tuple[str, str], ...]  # a frozen mapping, which JSON shows as an object


class DecodeError(ValueError):
    """A JSON value that does not fit its record."""

    def __init__(self, problem: str, where: str = "") -> None:
        super().__init__(f"{where.lstrip('.')}: {problem}" if where else problem)
        self.problem, self.where = problem, where


@cache
def field_types(record: type) -> dict[str, Any]:
    hints = typing.get_type_hints(record, localns={"KW_ONLY": object})  # which Python 3.10 does not take for a type
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


@cache
def json_keys(record: type) -> dict[str, str]:
    """Each field's key. Released keys never change, so a renamed field keeps its own in `metadata={"json": ...}`."""
    return {field.name: field.metadata.get("json", field.name) for field in dataclasses.fields(record)}


def encode(value: Any, *, compact: bool = False) -> Any:
    """With `compact`, fields that hold their default are left out; decoding brings them back."""
    if isinstance(value, tuple):
        return [encode(item, compact=compact) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    record = typing.cast(type, type(value))
    hints, keys = field_types(record), json_keys(record)
    encoded = {}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if compact and item == field.default:
            continue
        is_mapping = item is not None and hints[field.name] in (PAIRS, PAIRS | None)
        encoded[keys[field.name]] = dict(item) if is_mapping else encode(item, compact=compact)
    return encoded


def decode(record: type[T], value: Any) -> T:
    """Keys that the record lacks are passed over, so that a later release may add some."""
    decoded: T = _decoder(typing.cast(Any, record))(value)
    return decoded


@cache
def _decoder(hint: Any) -> Decoder:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if hint == PAIRS:
        return _decode_pairs
    if origin in (typing.Union, types.UnionType):
        return _optional_decoder(args)
    if origin is Literal:
        return lambda value: _expect(value, isinstance(value, str) and value in args, " or ".join(args))
    if origin is tuple:
        return _sequence_decoder(_decoder(args[0]))
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _record_decoder(hint)
    wanted = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}[hint]
    return lambda value: _expect(value, type(value) is hint or (hint is float and type(value) is int), wanted)


def _expect(value: Any, fits: bool, wanted: str) -> Any:
    if not fits:
        raise DecodeError(f"expected {wanted}, found {str(value)[:40]!r}")
    return value


def _decode_pairs(value: Any) -> PAIRS:
    fits = isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
    return tuple(_expect(value, fits, "an object of texts").items())


def _optional_decoder(options: tuple[Any, ...]) -> Decoder:
    present = [option for option in options if option is not type(None)]
    if len(present) > 1:  # only unions of Literals are used
        present = [Literal[tuple(word for option in present for word in typing.get_args(option))]]
    inner = _decoder(present[0])
    nullable = type(None) in options
    return lambda value: None if value is None and nullable else inner(value)


def _sequence_decoder(inner: Decoder) -> Decoder:
    def decode_sequence(value: Any) -> tuple[Any, ...]:
        items: list[Any] = []
        for item in _expect(value, isinstance(value, list), "a list"):
            try:
                items.append(inner(item))
            except DecodeError as error:
                raise DecodeError(error.problem, f"[{len(items)}]{error.where}") from None
        return tuple(items)

    return decode_sequence


def _record_decoder(record: type) -> Decoder:
    hints, keys = field_types(record), json_keys(record)
    names = {key: name for name, key in keys.items()}
    required = [
        keys[field.name]
        for field in dataclasses.fields(record)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    ]

    def decode_record(value: Any) -> Any:
        _expect(value, isinstance(value, dict), "an object")
        if missing := [name for name in required if name not in value]:
            raise DecodeError(f"{missing[0]!r} is missing")
        fields = {}
        for key in value.keys() & names.keys():
            try:
                fields[names[key]] = _decoder(hints[names[key]])(value[key])
            except DecodeError as error:
                raise DecodeError(error.problem, f".{key}{error.where}") from None
        return record(**fields)

    return decode_record
