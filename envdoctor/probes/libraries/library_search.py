"""Follows a Python module's search for a system library, to tell whether the import must fail without it.

Bindings try several names in loops, helpers and handlers. This runs such code on known values: `find_library`
returns `None` and the loaders raise `OSError` for a library that is absent. Everything else is `UNKNOWN`, and is
assumed to succeed. Where an unknown test could lead around the failure, the answer is that nothing fails.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envdoctor.probes.libraries.known_values import UNKNOWN, Evaluator, Function, Namespace, Value, truth

MAX_DEPTH = 8  # of calls

_LOADERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
_OS_ERRORS = ("OSError", "IOError", "EnvironmentError")


class System(Protocol):
    def has_library(self, name: str) -> bool: ...

    def has_module(self, name: str) -> bool: ...

    def variable(self, name: str) -> str | None: ...

    def sibling(self, name: str) -> ast.Module | None:
        """Return the module of this name if it is the one that calls the loader."""


@dataclass
class _Raised(Exception):
    kind: str | None  # None if its class is not known


@dataclass
class _Jump(Exception):
    kind: type[ast.stmt] | None  # Return, Break or Continue; None if it is not known whether one is taken
    value: Value = None


@dataclass
class _Frame:
    names: Namespace
    module: Namespace
    yielded: list[Value] = field(default_factory=list)
    handling: _Raised | None = None


def absent_libraries(tree: ast.Module, system: System) -> list[str]:
    """Return the names that the module looks for in vain before it raises, or none if it may be imported."""
    search = _Search(system)
    try:
        search.run_module(tree)
    except _Raised:
        return search.absent
    except _Jump:
        pass
    return []


class _Search(Evaluator):
    def __init__(self, system: System) -> None:
        self.system = system
        self.absent: list[str] = []  # since the last library that was found
        self.frames: list[_Frame] = []
        self.handlers = 0
        self._modules: dict[ast.Module, Namespace] = {}

    def run_module(self, tree: ast.Module) -> Namespace:
        names: Namespace = {"__name__": ""}
        self.frames.append(_Frame(names, names))
        try:
            self.run(tree.body)
        finally:
            self.frames.pop()
        return names

    def lookup(self, name: str) -> Value:
        frame = self.frames[-1]
        return frame.names.get(name, frame.module.get(name, UNKNOWN))

    def bind(self, name: str, value: Value) -> None:
        frame = self.frames[-1]
        (frame.module if f"global {name}" in frame.names else frame.names)[name] = value

    def emit(self, value: Value) -> None:
        self.frames[-1].yielded.append(value)

    def call(self, name: str, callee: Value, arguments: Sequence[Value], keywords: Namespace) -> Value:
        first = arguments[0] if arguments else UNKNOWN
        if isinstance(callee, Function):
            return self._call_function(callee, arguments, keywords)
        if name in ("getenv", "environ.get") and isinstance(first, str):
            found = self.system.variable(first)
            return found if found is not None or len(arguments) < 2 else arguments[1]
        finds = name.endswith("find_library")
        if not (finds or name.endswith(_LOADERS)):
            return UNKNOWN
        if not isinstance(first, str) or self.system.has_library(f"lib{first}.so" if finds else first):
            self.absent.clear()
            return UNKNOWN
        self.absent.append(f"lib{first}.so" if finds else first)
        if finds:
            return None
        raise _Raised("OSError")

    def run(self, block: Sequence[ast.stmt]) -> None:
        for node in block:
            self.tick()
            match node:
                case ast.If() | ast.While():
                    self._run_if(node)
                case ast.For():
                    self._run_for(node)
                case ast.Try():
                    self._run_try(node)
                case ast.With():
                    self._run_with(node)
                case ast.Raise(error):
                    kind = error.func if isinstance(error, ast.Call) else error
                    handling = self.frames[-1].handling
                    raise handling if error is None and handling else _Raised(_class_name(kind))
                case ast.Return(value):
                    raise _Jump(ast.Return, self.value(value) if value else None)
                case ast.Break() | ast.Continue():
                    raise _Jump(type(node))
                case ast.Import() | ast.ImportFrom():
                    self._run_import(node)
                case ast.Global(names):
                    self.frames[-1].names.update((f"global {name}", True) for name in names)
                case ast.FunctionDef(name):
                    self.bind(name, UNKNOWN if node.decorator_list else Function(node, self.frames[-1].module))
                case _:
                    self.run_simple(node)

    def _run_if(self, node: ast.If | ast.While) -> None:
        holds = truth(self.value(node.test))
        if isinstance(node, ast.While):
            self._forget(node)
        elif holds is None:
            self._run_either(node)
        else:
            self.run(node.body if holds else node.orelse)

    def _run_either(self, node: ast.If) -> None:
        """Run both branches. What they disagree on becomes unknown."""
        frame, absent = self.frames[-1], list(self.absent)
        before, ends, errors = dict(frame.names), [], []
        for block in (node.body, node.orelse):
            frame.names.clear()
            frame.names.update(before)
            try:
                self.run(block)
                ends.append(dict(frame.names))
            except _Raised as error:
                errors.append(error)
            except _Jump:
                raise _Jump(None) from None
        if len(errors) == 2:
            raise errors[0]
        if errors and self.handlers:
            raise _Jump(None)
        self.absent = absent
        frame.names.update({name: value for end in ends for name, value in end.items()})
        frame.names.update({name: UNKNOWN for name in frame.names if ends[0].get(name) is not ends[-1].get(name)})

    def _run_for(self, node: ast.For) -> None:
        items = self.value(node.iter)
        if not isinstance(items, tuple):
            self._forget(node)
            return
        for item in items:
            self.assign(node.target, item)
            try:
                self.run(node.body)
            except _Jump as jump:
                if jump.kind is ast.Break:
                    return
                if jump.kind is not ast.Continue:
                    raise
        self.run(node.orelse)

    def _run_try(self, node: ast.Try) -> None:
        frame = self.frames[-1]
        try:
            self._run_guarded(node.body)
        except _Raised as error:
            handler = next((one for one in node.handlers if _may_catch(one, error)), None)
            if handler is None:
                raise
            outer, frame.handling = frame.handling, error
            self.bind(handler.name or "", UNKNOWN)
            self.run(handler.body)
            frame.handling = outer
        else:
            for handler in node.handlers:  # any unknown call in the body may have raised
                self._forget(handler, jumps=False)
            self.run(node.orelse)
        self.run(node.finalbody)

    def _run_with(self, node: ast.With) -> None:
        for item in node.items:
            self._forget(item)
        try:
            self._run_guarded(node.body)
        except _Raised:
            if not any("suppress(" in ast.unparse(item) for item in node.items):
                raise _Jump(None) from None  # another context manager may swallow it too

    def _run_guarded(self, block: Sequence[ast.stmt]) -> None:
        self.handlers += 1
        try:
            self.run(block)
        finally:
            self.handlers -= 1

    def _run_import(self, node: ast.Import | ast.ImportFrom) -> None:
        source = node.module or "" if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            top = (source or alias.name).partition(".")[0]
            if self.handlers and not getattr(node, "level", 0) and not self.system.has_module(top):
                raise _Raised("ImportError")
            value: Value = UNKNOWN
            if tree := self.system.sibling(alias.name):
                value = self._imported(tree)
            elif tree := self.system.sibling(source.rpartition(".")[2]):
                value = self._imported(tree).get(alias.name, UNKNOWN)
            if alias.name == "*" and len(self.frames[-1].names) > 1:
                self.frames[-1].names.update(dict.fromkeys(self.frames[-1].names, UNKNOWN))
            self.bind(alias.asname or alias.name.partition(".")[0], value)

    def _imported(self, tree: ast.Module) -> Namespace:
        """A module runs once, and one that imports itself, or a namesake, finds nothing known in it yet."""
        if tree not in self._modules:
            self._modules[tree] = {}
            self._modules[tree] = self.run_module(tree)
        return self._modules[tree]

    def _call_function(self, function: Function, arguments: Sequence[Value], keywords: Namespace) -> Value:
        node, frame = function.node, _Frame(self.parameters(function, arguments, keywords), function.module)
        result: Value = None
        self.frames.append(frame)
        try:
            if len(self.frames) > MAX_DEPTH:
                raise _Jump(None)
            self.run(node.body)
        except _Jump as jump:
            if jump.kind is None:
                self._forget(node, jumps=False)
                return UNKNOWN
            result = jump.value
        finally:
            self.frames.pop()
        is_generator = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))
        return tuple(frame.yielded) if is_generator else result

    def _forget(self, node: ast.AST, *, jumps: bool = True) -> None:
        """Pass over code that may run any number of times: every name that it may change becomes unknown."""
        for inner in ast.walk(node):
            if jumps and isinstance(inner, ast.Return | ast.Yield | ast.YieldFrom):
                raise _Jump(None)
            if isinstance(inner, ast.Global):
                self.frames[-1].module.update(dict.fromkeys(inner.names, UNKNOWN))
            changed = inner.value if isinstance(inner, ast.Attribute | ast.Subscript) else None
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                self.bind(inner.id, UNKNOWN)
            elif isinstance(changed, ast.Name) and isinstance(self.lookup(changed.id), tuple):
                self.bind(changed.id, UNKNOWN)


def _class_name(node: ast.expr | None) -> str | None:
    name = node.id if isinstance(node, ast.Name) else ""
    return "OSError" if name in _OS_ERRORS else name if name in ("ImportError", "RuntimeError") else None


def _may_catch(handler: ast.ExceptHandler, error: _Raised) -> bool:
    caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return error.kind is None or any(_class_name(one) in (None, error.kind) for one in caught)
