"""The built-in functions whose results depend on their arguments alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

from envdoctor.pyanalysis.containers import DictValue, ListValue, Perhaps, elements, exactly, lend_items
from envdoctor.pyanalysis.evaluator.expressions import has_items
from envdoctor.pyanalysis.evaluator.frames import Frame
from envdoctor.pyanalysis.evaluator.operators import formatted
from envdoctor.pyanalysis.values import (
    NOT_EMPTY,
    OBJECT,
    SWITCH,
    UNKNOWN,
    Arguments,
    Builtin,
    Value,
    each,
    is_switch,
    stored,
    truth,
    unknown_from,
)

Known = Callable[[Any, Arguments], Value]  # takes a frame


def _reads(frame: Frame, arguments: Arguments) -> Value:
    """Stands for a function that changes no argument, and whose result is not modelled."""
    for value in arguments.values():
        if getattr(value, "kind", "") == "iterator":
            stored(value)
    return unknown_from(map(lend_items, arguments.values()))


def _bool(frame: Frame, arguments: Arguments) -> Value:
    return each(arguments.at(0), lambda one: unknown_from([one]) if truth(one) is None else truth(one))


def _int(frame: Frame, arguments: Arguments) -> Value:
    value = arguments.at(0)
    if type(value) is int or (isinstance(value, str) and value.isdecimal() and len(value) < 18):
        return int(value) if len(arguments.values()) == 1 else UNKNOWN
    frame.risks.append("")
    return SWITCH if isinstance(value, str) or is_switch(value) else OBJECT


def _str(frame: Frame, arguments: Arguments) -> Value:
    return each(arguments.at(0), formatted) if len(arguments.values()) == 1 else OBJECT


def _len(frame: Frame, arguments: Arguments) -> Value:
    value = arguments.at(0)
    if isinstance(value, (DictValue, ListValue)) and value.exact:
        return len(value.items)
    return len(value) if isinstance(value, (tuple, str)) else unknown_from([value])


def _collect(kind: Literal["list", "set", "iterator"]) -> Known:
    def collect(frame: Frame, arguments: Arguments) -> Value:
        return ListValue((), kind, open=arguments.more_positional).extend(*arguments.positional[:1] or [()])

    return collect


def _tuple(frame: Frame, arguments: Arguments) -> Value:
    value = arguments.at(0) if arguments.positional or arguments.more_positional else ()
    if (items := exactly(value)) is not None:
        return items
    return SWITCH if _reads(frame, arguments) is SWITCH else OBJECT


def _sorted(frame: Frame, arguments: Arguments) -> Value:
    frame.hand_over(arguments.keywords.get("key"))
    result = ListValue().extend(arguments.at(0))
    result.ordered = result.exact and not arguments.keywords and all(isinstance(one, str) for one in result.items)
    if result.ordered:
        result.items.sort(key=str)
    return result


def _dict(frame: Frame, arguments: Arguments) -> Value:
    result = DictValue(open=arguments.more_positional)
    result.method("update", arguments._replace(more_positional=False), 0)
    for value in arguments.keywords.values():
        frame.hand_over(value)
    return result


def _range(frame: Frame, arguments: Arguments) -> Value:
    """Only whether it is empty matters."""
    bounds = [one for one in arguments.positional if type(one) is int]
    if arguments.plain and 0 < len(bounds) == len(arguments.positional) and bounds[2:] != [0]:
        return NOT_EMPTY if range(*bounds[:3]) else ()
    return OBJECT


def _zip(frame: Frame, arguments: Arguments) -> Value:
    """Only whether it is empty matters."""
    is_full = arguments.plain and arguments.positional and all(map(has_items, arguments.positional))
    unknown = _reads(frame, arguments)
    return ListValue([unknown], "iterator", open=True) if is_full else unknown


def _map(frame: Frame, arguments: Arguments) -> Value:
    if arguments.at(0) == Builtin("int") and (items := exactly(arguments.at(1))) is not None:
        return ListValue((_int(frame, Arguments((item,))) for item in items), "iterator")
    frame.hand_over(arguments.at(0))
    return unknown_from([stored(one) for one in arguments.positional][1:])


def _filter(frame: Frame, arguments: Arguments) -> Value:
    ordered = getattr(arguments.at(1), "ordered", True)
    if (items := elements(arguments.at(1))) is None or arguments.at(0) is not None:
        frame.hand_over(arguments.at(0))
        return _reads(frame, arguments) if items is None else _some_of(map(stored, items))
    kept = (one for one in items if truth(one) is not False)
    result = ListValue((one if truth(one) or type(one) is Perhaps else Perhaps(one) for one in kept), "iterator")
    result.ordered = ordered
    return result


def _some_of(items: Iterable[Value]) -> Value:
    return ListValue((one if type(one) is Perhaps else Perhaps(one) for one in items), "iterator")


BUILT_IN: dict[str, Known] = {
    **dict.fromkeys(("print", "repr", "isinstance", "any", "all", "sum", "min", "max", "id", "type"), _reads),
    "bool": _bool,
    "int": _int,
    "str": _str,
    "len": _len,
    "list": _collect("list"),
    "set": _collect("set"),
    "frozenset": _collect("set"),
    "tuple": _tuple,
    "sorted": _sorted,
    "dict": _dict,
    "range": _range,
    "zip": _zip,
    "enumerate": _zip,
    "map": _map,
    "filter": _filter,
}
