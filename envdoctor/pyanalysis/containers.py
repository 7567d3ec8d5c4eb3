"""Lists, sets and dicts. A change that is not modelled makes one unknown, under every name that it has."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Literal

from envdoctor.pyanalysis.modules import Raised
from envdoctor.pyanalysis.values import (
    MISSING,
    OBJECT,
    SWITCH,
    UNKNOWN,
    Arguments,
    Symbol,
    Value,
    is_constant,
    is_switch,
    join,
    now,
    stored,
    unknown_from,
)

MAX_ITEMS = 20_000
# The methods that leave a container as it is.
READING_METHODS = frozenset(
    {"get", "keys", "values", "items", "copy", "index", "count", "union", "difference", "intersection", "issubset"}
)


class Perhaps(Symbol):
    """An item that only some paths add to a list."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Container(Symbol):
    """An `open` one has the items that are listed, and may have more at any position."""

    mutable = True

    def __init__(self, *, open: bool) -> None:
        self.open, self.made = open, now()
        self.escaped: Value = MISSING

    @property
    def exact(self) -> bool:
        """Whether its length is known."""
        return not self.open

    def escape(self) -> Value:
        if self.escaped is MISSING:
            self.escaped, self.open, self.made = SWITCH if is_switch(self) else OBJECT, True, -1
            self.lend_items()
            self._clear()
        return self.escaped

    def lend_items(self) -> Value:
        """Allow for any of its items being used where it is not followed. Return the result of such a use."""
        for one in list(self.parts()):
            stored(one)
        return unknown_from([self])

    def attribute(self, name: str) -> Value:
        """A method that is not called at once may be called at any time."""
        return unknown_from([self.escape()])

    def method(self, name: str, arguments: Arguments, split: int) -> Value:
        value = MISSING if self.escaped is not MISSING else self._method(name, arguments, self.made > split)
        if value is not MISSING:
            return value
        stored(arguments.values())
        return self.lend_items() if name in READING_METHODS else unknown_from([self.escape()])

    def _method(self, name: str, arguments: Arguments, sure: bool) -> Value:
        raise NotImplementedError

    def _clear(self) -> None:
        raise NotImplementedError


class ListValue(Container):
    """A list, a set or an iterator. The last can be read once; so can a dict's view, which changes with the dict."""

    def __init__(
        self, items: Iterable[Value] = (), kind: Literal["list", "set", "iterator"] = "list", *, open: bool = False
    ) -> None:
        super().__init__(open=open)
        self.items: list[Value] = []
        self.kind, self.ordered = kind, kind != "set"
        self._add(list(items), sure=True)

    @property
    def exact(self) -> bool:
        unsure = any(type(one) is Perhaps or (self.kind == "set" and not is_constant(one)) for one in self.items)
        return not (self.open or unsure)

    def truth(self) -> bool | None:
        return None if self.kind == "iterator" else self.has_items()

    def has_items(self) -> bool | None:
        return any(type(one) is not Perhaps for one in self.items) or (None if self.items or self.open else False)

    def parts(self) -> Iterable[Value]:
        return [*(one.value if isinstance(one, Perhaps) else one for one in self.items), self.escaped]

    def contains(self, item: Value) -> bool | None:
        found = None if self.open and item not in self.items else contains(tuple(self.items), item)
        if found is None and not self.open and contains(tuple(self.parts())[:-1], item) is False:
            found = False
        self._consume()
        return found

    def elements(self) -> list[Value] | None:
        items = None if self.open else list(self.items)
        self._consume()
        return items

    def extend(self, more: Value, *, sure: bool = True) -> ListValue:
        """Add the items of an iterable."""
        self.ordered &= getattr(more, "ordered", True)
        known = list(more.items) if isinstance(more, (ListValue, DictValue)) else []
        items = elements(more)
        self.open |= items is None
        self._add([*known, *[Perhaps(SWITCH)] * is_switch(more)] if items is None else items, sure=sure)
        return self

    def combine(self, operator: ast.operator, right: Value) -> Value:
        joins = isinstance(operator, ast.BitOr if self.kind == "set" else ast.Add) and self.kind != "iterator"
        return ListValue((), self.kind).extend(self).extend(right) if joins and type(right) is ListValue else UNKNOWN

    def item(self, key: Value | slice) -> Value:
        value = item_of(tuple(self.items), key) if self.exact and self.ordered else MISSING
        if value is MISSING:
            return self.lend_items()
        return ListValue(value) if isinstance(key, slice) and isinstance(value, tuple) else value

    def set_item(self, key: Value | slice, value: Value, split: int) -> None:
        new = exactly(value) if isinstance(key, slice) else (value,)
        if not (self._is_certain(self.made > split) and item_of(tuple(self.items), key) is not MISSING):
            super().set_item(key, value, split)
        elif value is MISSING and isinstance(key, (int, slice)):
            del self.items[key]
        elif isinstance(key, int):
            self.items[key] = value
        elif isinstance(key, slice) and new is not None and key.step is None:
            self.items[key] = new
        else:
            super().set_item(key, value, split)

    def _method(self, name: str, arguments: Arguments, sure: bool) -> Value:
        first, size = arguments.at(0), len(arguments.positional) if arguments.plain else -1
        if name == "copy":
            return ListValue((), self.kind).extend(self)
        if name in ("append", "add", "extend", "update") and size == 1:
            self.extend((first,) if name in ("append", "add") else first, sure=sure)
        elif name == "insert" and size == 2 and isinstance(first, int) and (first == 0 or self.exact):
            self.items.insert(first, arguments.at(1) if sure else Perhaps(arguments.at(1)))
        elif name in ("remove", "discard") and sure and self.exact and contains(tuple(self.items), first):
            if not all(map(is_constant, self.items)):
                return MISSING
            self.items.remove(first)
        elif name == "pop" and size in (0, 1) and self._is_certain(sure):
            index = first if size else -1
            fits = isinstance(index, int) and -len(self.items) <= index < len(self.items)
            return self.items.pop(index) if fits and isinstance(index, int) else MISSING
        else:
            return MISSING
        return None

    def _is_certain(self, sure: bool) -> bool:
        return sure and self.exact and self.ordered

    def _add(self, items: list[Value], *, sure: bool) -> None:
        if self.kind == "set":
            present = set(self.items)
            items = [one for one in dict.fromkeys(items) if one not in present]
        self.items += items if sure else (one if type(one) is Perhaps else Perhaps(one) for one in items)
        if len(self.items) > MAX_ITEMS:
            self.escape()

    def _consume(self) -> None:
        if self.kind == "iterator":
            self.items, self.open = [*[Perhaps(SWITCH)] * is_switch(self)], True

    def _clear(self) -> None:
        self.items = []


class DictValue(Container):
    """A dict. Only constant keys are listed."""

    def __init__(self, items: Iterable[tuple[Value, Value]] = (), *, open: bool = False) -> None:
        super().__init__(open=open)
        self.items = dict(items)

    def truth(self) -> bool | None:
        return True if self.items else None if self.open else False

    def parts(self) -> Iterable[Value]:
        return self.items.values()

    def contains(self, item: Value) -> bool | None:
        return (item in self.items or (None if self.open else False)) if is_constant(item) else None

    def elements(self) -> list[Value] | None:
        return None if self.open else list(self.items)

    def combine(self, operator: ast.operator, right: Value) -> Value:
        joins = isinstance(operator, ast.BitOr) and type(right) is DictValue
        return DictValue().update(self).update(right) if joins else UNKNOWN

    def item(self, key: Value | slice) -> Value:
        if not is_constant(key):
            unknown = self.lend_items()
            return unknown if self.open else join(map(stored, self.items.values()))
        if key not in self.items and not self.open:
            raise Raised("KeyError")
        return self.items.get(key, UNKNOWN)

    def set_item(self, key: Value | slice, value: Value, split: int) -> None:
        self.put(key, value, sure=self.made > split)

    def put(self, key: Value | slice, value: Value, *, sure: bool = True) -> None:
        if value is MISSING and not is_constant(key):
            self.escape()
        elif not is_constant(key):
            stored(value)
            self._blur()
        elif value is MISSING:
            self.open |= key in self.items and not sure
            removed = self.items.pop(key, None)
            if not sure:
                stored(removed)
        elif sure or key in self.items:
            self.items[key] = value if sure else join([self.items[key], value])
        else:
            stored(value)
            self.open = True

    def update(self, more: Value, *, sure: bool = True) -> DictValue:
        if not isinstance(more, DictValue) or more.open:
            self._blur()
        if not isinstance(more, DictValue):
            stored(more)
        for key, value in list(more.items.items()) if isinstance(more, DictValue) else ():
            self.put(key, value, sure=sure)
        return self

    def _method(self, name: str, arguments: Arguments, sure: bool) -> Value:
        key, default = (*arguments.positional, None, None)[:2]
        if name in ("get", "pop", "setdefault") and arguments.plain and (found := self.contains(key)) is not None:
            if name == "pop" and not found and len(arguments.positional) == 1:
                raise Raised("KeyError")
            value = self.items[key] if found else default
            if name != "get":
                self.put(key, MISSING if name == "pop" else value, sure=sure)
            return value
        if name in ("pop", "setdefault") and arguments.plain and is_constant(key):  # it is open, and may lack the key
            stored(default)
            self.put(key, MISSING if name == "pop" else UNKNOWN, sure=sure)
            return UNKNOWN
        if name == "update" and not arguments.more_positional:
            for more in (*arguments.positional, DictValue(arguments.keywords.items(), open=arguments.more_keywords)):
                self.update(more, sure=sure)
            return None
        if name in ("keys", "values", "items"):
            return ListValue(getattr(self.items, name)(), "iterator", open=self.open)
        return DictValue().update(self) if name == "copy" else MISSING

    def _blur(self) -> None:
        """Allow for any key being set."""
        self.lend_items()
        self.items, self.open = dict.fromkeys(self.items, UNKNOWN), True

    def _clear(self) -> None:
        self.items = {}


def elements(value: Value) -> list[Value] | None:
    """Return all that iterating may give, or None if there may be more."""
    return list(value) if isinstance(value, tuple) else value.elements() if isinstance(value, Symbol) else None


def exactly(value: Value) -> tuple[Value, ...] | None:
    """Return what iterating gives, or None unless the items and their order are known."""
    items = None if isinstance(value, ListValue) and not (value.exact and value.ordered) else elements(value)
    return None if items is None else tuple(items)


def lend_items(value: Value) -> Value:
    """Return an unknown item of a value, and allow for its being changed."""
    return value.lend_items() if isinstance(value, Container) else unknown_from([stored(value)])


def contains(container: Value, item: Value) -> bool | None:
    if isinstance(container, Symbol):
        return container.contains(item)
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if not (isinstance(container, tuple) and is_constant(item)):
        return None
    return item in container or (False if all(map(is_constant, container)) else None)


def item_of(sequence: str | tuple[Value, ...], key: Value | slice) -> Value:
    """Return an item or a slice, or MISSING if the index is unknown or out of range."""
    try:
        return sequence[key] if isinstance(key, (int, slice)) else MISSING
    except (IndexError, TypeError, ValueError):
        return MISSING
