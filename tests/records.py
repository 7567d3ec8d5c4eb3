"""Records made from their annotations, so that a test covers fields that are added after it."""

import dataclasses
from typing import Literal, get_args, get_origin

from hypothesis import strategies as st

from envdoctor.model.codec import PAIRS, field_types


def filled(hint, text):
    """A value with nothing left out, and `text` wherever there can be one."""
    origin, args = get_origin(hint), get_args(hint)
    if hint == PAIRS:
        return (("NAME", text),)
    if origin is Literal:
        return args[0]
    if origin is tuple:
        return (filled(args[0], text),)
    if args:
        return filled(args[0], text)
    if dataclasses.is_dataclass(hint):
        return hint(**{name: filled(inner, text) for name, inner in field_types(hint).items()})
    return {str: text, int: 1, float: 1.5, bool: True}[hint]


def any_value(hint, texts):
    """A strategy. Fields that have a default often keep it."""
    origin, args = get_origin(hint), get_args(hint)
    if hint == PAIRS:
        return st.dictionaries(texts, texts, max_size=2).map(lambda pairs: tuple(pairs.items()))
    if origin is Literal:
        return st.sampled_from(args)
    if origin is tuple:
        return st.lists(any_value(args[0], texts), max_size=2).map(tuple)
    if args:
        return st.one_of([any_value(option, texts) for option in args])
    if dataclasses.is_dataclass(hint):
        fields = {name: any_value(inner, texts) for name, inner in field_types(hint).items()}
        missing = dataclasses.MISSING
        names = [f.name for f in dataclasses.fields(hint) if f.default is f.default_factory is missing]
        required = {name: fields.pop(name) for name in names}
        return st.fixed_dictionaries(required, optional=fields).map(lambda values: hint(**values))
    numbers = st.floats(allow_nan=False, allow_infinity=False)
    return {str: texts, int: st.integers(), float: numbers, bool: st.booleans(), type(None): st.none()}[hint]
