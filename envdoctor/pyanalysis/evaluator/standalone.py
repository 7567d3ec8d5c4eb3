"""Runs one file without the import system. What it imports is known by name alone, as `os.path.join` is."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from envdoctor.pyanalysis.evaluator.frames import Reader
from envdoctor.pyanalysis.evaluator.functions import BUILT_IN, Known
from envdoctor.pyanalysis.evaluator.interpreter import READERS, Closure, Interpreter
from envdoctor.pyanalysis.evaluator.paths import PATH_FUNCTIONS
from envdoctor.pyanalysis.finder import Spec
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.values import MISSING, UNKNOWN, Arguments, Symbol, Value, each, is_none, join, with_holes


class Variables(Symbol):
    """`os.environ`. `lookup` takes a name, which may have holes, and the default."""

    mutable = True

    def __init__(self, lookup: Callable[[str, Value], Value]) -> None:
        self._lookup = lookup
        self.assigned: list[tuple[Value, Value]] = []

    def get(self, key: Value, default: Value = None) -> Value:
        def one_name(name: Value) -> Value:
            value = self._lookup(with_holes(name), default)
            is_assigned = any(assigned == name or not isinstance(assigned, str) for assigned, _ in self.assigned)
            return join([value, UNKNOWN]) if is_assigned else value

        return each(key, one_name)

    def contains(self, item: Value) -> bool | None:
        unset = is_none(self.get(item))
        return None if unset is None else not unset

    def item(self, key: Value | slice) -> Value:
        return UNKNOWN if isinstance(key, slice) else self.get(key)

    def set_item(self, key: Value | slice, value: Value, split: int) -> None:
        self.assigned.append((UNKNOWN if isinstance(key, slice) else key, value))

    def method(self, name: str, arguments: Arguments, split: int) -> Value:
        if name == "get":
            return self.get(arguments.at(0), (*arguments.values(), None, None)[1])
        if name not in ("copy", "keys", "items", "values"):
            self.set_item(arguments.at(0), UNKNOWN, split)
        return UNKNOWN


class _Sibling(Symbol):
    def __init__(self, frame: Standalone) -> None:
        self._frame = frame

    def attribute(self, name: str) -> Value:
        return UNKNOWN if (value := self._frame.local(name)) is MISSING else value


def _getenv(frame: Standalone, arguments: Arguments) -> Value:
    return frame.variables.method("get", arguments, 0)


class Standalone(Interpreter):
    readers: ClassVar[Mapping[type, Reader]] = READERS
    top: Standalone
    functions: ClassVar[Mapping[str, Known]] = {**BUILT_IN, **PATH_FUNCTIONS, "os.getenv": _getenv}

    def __init__(self, path: str, constants: Mapping[str, Value], variable: Callable[[str, Value], Value]) -> None:
        self.variables = Variables(variable)
        own: dict[str, Value] = {"__file__": path, "__path__": (path.rpartition("/")[0],), "__name__": UNKNOWN}
        super().__init__(Module("", Spec("source", path)), {**own, **constants, "os.environ": self.variables})
        self._siblings: dict[ast.Module, Standalone] = {}
        self._followed: set[ast.AST] = set()

    def sibling(self, name: str) -> ast.Module | None:
        """Return the source of the module whose name ends so, if it is one to follow."""
        return None

    def check_import(self, name: str) -> None:
        """Raise what importing this module surely raises."""
        self.risks.append("LookupError")

    def import_modules(self, names: Sequence[tuple[str, str | None]], line: int) -> None:
        for name, alias in names:
            self.check_import(name)
            top = name.partition(".")[0]
            self.bind(alias or top, self._module(name if alias else top))

    def import_from(self, source: str, names: Sequence[tuple[str, str | None]], line: int) -> None:
        self.check_import(source)
        module = self._module(source)
        for name, alias in names:
            if name == "*":
                self.forget_values()
                self.names.update(module._frame.names if isinstance(module, _Sibling) else {})
            else:
                is_sibling = self.sibling(name) is not None
                self.bind(alias or name, self._module(name) if is_sibling else self.attribute(module, name, line))

    def follow(self, function: Closure, arguments: Arguments) -> Value:
        self._followed.add(function.node)
        return super().follow(function, arguments)

    def unread_functions(self, tree: ast.Module) -> list[ast.FunctionDef]:
        return [one for one in ast.walk(tree) if isinstance(one, ast.FunctionDef) and one not in self._followed]

    def define_class(self, node: ast.ClassDef) -> Value:
        methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
        if "__init__" not in methods or "__new__" in methods or node.decorator_list or node.keywords:
            return UNKNOWN
        return Closure(methods["__init__"], self, constructs=True)

    def _module(self, name: str) -> Value:
        """A sibling runs once, and one that imports itself, or a namesake, finds nothing known in it yet."""
        tree = self.sibling(name.rpartition(".")[2])
        if tree is None:
            return self.named(name)
        if tree not in self._siblings:
            frame = self._siblings[tree] = self.top.child(self)
            frame.top, frame.enclosing = frame, None
            self.run_child(frame, tree.body)
        return _Sibling(self._siblings[tree])
