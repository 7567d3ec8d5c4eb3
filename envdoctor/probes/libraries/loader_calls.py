"""What a Python file asks of the dynamic loader while it is imported.

This finds the calls to the loader that the file's top level leads to, and the string constants that it passes on
the way. Only tests of the operating system are evaluated.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.pyanalysis.syntax import parse_strictly
from envdoctor.skips import skip

_RETURN_NULL = ("LoadLibraryW", "LoadLibraryA", "LoadLibraryExW", "LoadLibraryExA")  # the others raise
LOADERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen", "load_library", "load_op_library", *_RETURN_NULL)
MAX_DEPTH = 6  # of calls that are followed

# What sys.platform, os.name and platform.system() give.
_PLATFORMS = {"linux": ("linux", "posix"), "windows": ("win32", "nt", "windows"), "macos": ("darwin", "posix")}
_PLATFORM_WORDS = {"win", "win64", "cygwin", "msys", "linux2", "emscripten", "aix", *sum(_PLATFORMS.values(), ())}


class CallContext(NamedTuple):
    """How a piece of code is reached."""

    guarded: bool = False  # it may be skipped, or its failure swallowed
    switched: bool = False  # an environment variable decides whether it runs
    fallback: bool = False  # only after something else has failed
    depth: int = 0
    loop: bool = False
    checked_loop: bool = False  # in a loop that always runs, and that raises if a load fails


class LoaderCall(NamedTuple):
    node: ast.Call
    certain: bool  # it always runs, and its failure ends the import
    in_loop: bool


@dataclass
class LoaderCalls:
    texts: dict[str, None] = field(default_factory=dict)  # constants outside fallbacks, in order
    loads: list[LoaderCall] = field(default_factory=list)
    certain: bool = False  # some load always runs, and its failure would end the import
    make_global: bool = False  # some load passes RTLD_GLOBAL
    flags: list[set[str]] = field(default_factory=list)  # the RTLD_ names in each call of `setdlopenflags`


def parse_sources(path: str, sources: Sequence[str]) -> list[ast.Module]:
    try:
        return [parse_strictly(source) for source in sources]
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # as for another Python's syntax
        skip(f"{path} could not be parsed, so the libraries that it loads through ctypes were not checked")
        return []


def loader_calls(trees: Sequence[ast.Module], system: str | None) -> LoaderCalls:
    """Find the calls to the loader. The trees count as one module, since a helper may be in another file."""
    walk = _Walk(trees, system)
    for tree in trees:
        walk.visit_all(tree.body, CallContext(), None)
    return walk.calls


def call_name(node: ast.Call) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def names_in(node: ast.AST) -> set[str]:
    return {getattr(inner, "attr", None) or getattr(inner, "id", "") for inner in ast.walk(node)}


def platform_test(test: ast.expr, system: str | None) -> bool | None:
    """Return the value of a test such as `sys.platform == "win32"`, or `None` if it is about something else."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = platform_test(test.operand, system)
        return None if inner is None else not inner
    if isinstance(test, ast.BoolOp):
        values, decisive = [platform_test(value, system) for value in test.values], isinstance(test.op, ast.Or)
        return decisive if decisive in values else None if None in values else not decisive
    words = {str(node.value).lower() for node in ast.walk(test) if isinstance(node, ast.Constant)}
    if system not in _PLATFORMS or not words & _PLATFORM_WORDS or not names_in(test) & {"platform", "system", "name"}:
        return None
    matches = any(name.startswith(word) for name in _PLATFORMS[system] for word in words & _PLATFORM_WORDS)
    return matches != (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn))


class _Walk:
    def __init__(self, trees: Sequence[ast.Module], system: str | None) -> None:
        self.calls = LoaderCalls()
        self._system = system
        self._seen: set[tuple[str, CallContext]] = set()
        self._functions: dict[str, ast.FunctionDef] = {}
        for node in (node for tree in trees for node in tree.body):
            if isinstance(node, ast.FunctionDef):
                self._functions[node.name] = node
            elif isinstance(node, ast.ClassDef):
                methods = (item for item in node.body if isinstance(item, ast.FunctionDef))
                self._functions.update((node.name, item) for item in methods if item.name == "__init__")

    def visit_all(self, nodes: Iterable[ast.AST], context: CallContext, function: ast.FunctionDef | None) -> None:
        for node in nodes:
            if isinstance(node, ast.Constant):
                if isinstance(node.value, str) and len(node.value) < 200 and not context.fallback:
                    self.calls.texts[node.value] = None
            elif isinstance(node, ast.If):
                self._visit_if(node, context, function)
            elif isinstance(node, ast.Try):
                self._visit_try(node, context, function)
            elif isinstance(node, ast.With):  # it may be `suppress`
                self.visit_all(node.body, context._replace(guarded=True), function)
            elif isinstance(node, ast.For):
                kinds = {type(inner) for inner in ast.walk(node)}
                every = kinds.isdisjoint((ast.Break, ast.Return, ast.Continue, ast.Try))
                inside = context._replace(loop=every, checked_loop=every and not context.guarded and ast.Raise in kinds)
                self.visit_all(ast.iter_child_nodes(node), inside, function)
            elif isinstance(node, ast.FunctionDef):
                self._functions.setdefault(node.name, node)
            elif not isinstance(node, ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
                self.visit_all(ast.iter_child_nodes(node), context, function)
                if isinstance(node, ast.Call):
                    self._visit_call(node, context)

    def _visit_if(self, node: ast.If, context: CallContext, function: ast.FunctionDef | None) -> None:
        names, holds = names_in(node.test), platform_test(node.test, self._system)
        self.visit_all([node.test], context, function)
        if holds is not False and not names & {"__name__", "TYPE_CHECKING"}:
            switched = bool(names & {"environ", "getenv"})
            guarded = context.guarded or switched or not (holds or names & {"platform", "system"})
            self.visit_all(
                node.body, context._replace(guarded=guarded, switched=context.switched or switched), function
            )
        if not holds:
            self.visit_all(node.orelse, context, function)

    def _visit_try(self, node: ast.Try, context: CallContext, function: ast.FunctionDef | None) -> None:
        # A function that tries several places swallows each failure, and raises when none is left.
        later = (item for item in (function.body if function else ()) if item.lineno > node.lineno)
        raises = all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers) or any(
            isinstance(inner, ast.Raise) for item in later for inner in ast.walk(item)
        )
        self.visit_all(node.body, context._replace(guarded=context.guarded or not raises), function)
        self.visit_all(node.handlers, context._replace(guarded=True, fallback=True), function)
        self.visit_all((*node.orelse, *node.finalbody), context, function)

    def _visit_call(self, node: ast.Call, context: CallContext) -> None:
        name = call_name(node)
        if isinstance(node.func, ast.Name) and name in self._functions:
            if (key := (name, context._replace(depth=0))) not in self._seen and context.depth < MAX_DEPTH:
                self._seen.add(key)
                function = self._functions[name]
                self.visit_all(function.body, context._replace(depth=context.depth + 1), function)
        elif name in LOADERS and not context.switched and "RTLD_NOLOAD" not in names_in(node):
            certain = context.checked_loop if name in _RETURN_NULL else not context.guarded
            self.calls.loads.append(LoaderCall(node, certain, context.loop))
            self.calls.certain |= certain
            self.calls.make_global |= "RTLD_GLOBAL" in names_in(node)
        elif name == "setdlopenflags" and not context.switched:
            self.calls.flags.append({flag for flag in names_in(node) if flag.startswith("RTLD_")})
