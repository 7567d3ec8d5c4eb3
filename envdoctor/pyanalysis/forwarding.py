"""Finds the submodules that a package forwards to others, by putting lazy stand-ins into `sys.modules`."""

from __future__ import annotations

import ast
from contextlib import suppress

from envdoctor.pyanalysis.evaluator.interpreter import BudgetExceeded
from envdoctor.pyanalysis.evaluator.standalone import Standalone
from envdoctor.pyanalysis.hooks.lazy_modules import LazyImport, lazy_import
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.syntax import last_name, parse
from envdoctor.pyanalysis.values import UNKNOWN, Arguments, Symbol, Value


class _Registry(Symbol):
    """`sys.modules`."""

    def __init__(self) -> None:
        self.targets: dict[str, str] = {}

    def set_item(self, key: Value | slice, value: Value, split: int) -> None:
        if isinstance(key, str) and isinstance(value, LazyImport):
            self.targets[key] = value.module

    def method(self, name: str, arguments: Arguments, split: int) -> Value:
        if name == "setdefault":
            self.set_item(arguments.at(0), arguments.at(1), split)
        return UNKNOWN


class _Package(Standalone):
    def call(self, node: ast.Call, receiver: Value, callee: Value, arguments: Arguments) -> Value:
        stand_in = lazy_import(last_name(node.func), arguments.positional)
        return super().call(node, receiver, callee, arguments) if stand_in is UNKNOWN else stand_in


def forwarded_modules(package: Module, source: bytes) -> dict[str, str]:
    """Return the real name of each module that the package registers under another."""
    registry = _Registry()
    if tree := parse(source):
        frame = _Package(package.spec.path, {"__name__": package.name, "sys.modules": registry}, lambda *_: UNKNOWN)
        with suppress(BudgetExceeded, RecursionError):
            frame.read(tree.body)
    return registry.targets
