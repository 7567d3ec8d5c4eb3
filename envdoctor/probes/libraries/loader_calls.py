"""What a Python file asks of the dynamic loader while it is imported, where every load succeeds."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from envdoctor.pyanalysis.evaluator.frames import Reader
from envdoctor.pyanalysis.evaluator.interpreter import READERS, BudgetExceeded, Closure, Interpreter
from envdoctor.pyanalysis.evaluator.paths import system_constants
from envdoctor.pyanalysis.evaluator.standalone import Standalone
from envdoctor.pyanalysis.syntax import FunctionNode, last_name, parse_strictly
from envdoctor.pyanalysis.values import UNKNOWN, Arguments, Value
from envdoctor.skips import skip

RETURN_NULL = ("LoadLibraryW", "LoadLibraryA", "LoadLibraryExW", "LoadLibraryExA")  # the others raise
LOADERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "dlopen", "load_library", "load_op_library", *RETURN_NULL)

_PLATFORMS = {"linux": "linux", "windows": "win32", "macos": "darwin"}


class LoaderCall(NamedTuple):
    node: ast.Call
    name: Value
    certain: bool  # it always runs, and its failure ends the import
    alternative: bool  # it is in a loop that goes on until one succeeds


@dataclass
class LoaderCalls:
    texts: dict[str, None] = field(default_factory=dict)  # constants outside fallbacks, in order
    loads: list[LoaderCall] = field(default_factory=list)
    make_global: bool = False  # some load passes RTLD_GLOBAL
    flags: list[set[str]] = field(default_factory=list)  # the RTLD_ names in each call of `setdlopenflags`


def parse_sources(path: str, sources: Sequence[str]) -> list[ast.Module]:
    try:
        return [parse_strictly(source) for source in sources]
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # as for another Python's syntax
        skip(f"{path} could not be parsed, so the libraries that it loads through ctypes were not checked")
        return []


def loader_calls(path: str, trees: Sequence[ast.Module], system: str | None) -> LoaderCalls:
    return LoadingFrame(path, system_constants(_PLATFORMS.get(system or "")), lambda name, default: UNKNOWN).run(trees)


def _constant(frame: LoadingFrame, node: ast.Constant) -> Value:
    if isinstance(node.value, str) and len(node.value) < 200 and not frame.route.quiet:
        frame.calls.texts[node.value] = None
    return READERS[ast.Constant](frame, node)


def _for(frame: LoadingFrame, node: ast.For) -> None:
    kinds = {type(inner) for inner in ast.walk(node)}
    every = kinds.isdisjoint((ast.Break, ast.Return, ast.Continue, ast.Try))
    outer = frame.in_alternatives, frame.in_checked_loop
    frame.in_alternatives, frame.in_checked_loop = not every, every and ast.Raise in kinds and frame.is_certain()
    try:
        READERS[ast.For](frame, node)
    finally:
        frame.in_alternatives, frame.in_checked_loop = outer


def _try(frame: LoadingFrame, node: ast.Try) -> None:
    # A function that tries several places swallows each failure, and raises when none is left.
    later = (one for one in (frame.function.node.body if frame.function else ()) if one.lineno > node.lineno)
    if all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers) or any(
        isinstance(inner, ast.Raise) for one in later for inner in ast.walk(one)
    ):
        frame.raising.update(node.handlers)
    READERS[ast.Try](frame, node)


class LoadingFrame(Standalone):
    readers: ClassVar[Mapping[type, Reader]] = {**READERS, ast.Constant: _constant, ast.For: _for, ast.Try: _try}

    def __init__(self, path: str, constants: Mapping[str, Value], variable: Callable[[str, Value], Value]) -> None:
        super().__init__(path, constants, variable)
        self.calls = LoaderCalls()
        self.raising: set[ast.ExceptHandler] = set()
        self.in_alternatives = self.in_checked_loop = False

    def run(self, trees: Sequence[ast.Module]) -> LoaderCalls:
        """The trees count as one module, since a helper may be in another file."""
        try:
            for tree in trees:
                list(self.run_past_faults(tree.body))
        except BudgetExceeded:
            skip(f"{self.module.spec.path} is too long to follow, so some libraries that it loads were not checked")
        return self.calls

    def is_certain(self) -> bool:
        """Early exits and the `else` of an unknown test mostly rule out odd setups, and so do not count."""
        raises = all(guard.handlers and self.raising.issuperset(guard.handlers) for guard in self.route.guards)
        return raises and not self.route.quiet and all(names & {"platform", "system"} for names in self._tested())

    def import_from(self, source: str, names: Sequence[tuple[str, str | None]], line: int) -> None:
        helpers = {alias or name: self.names[name] for name, alias in names if type(self.names.get(name)) is Closure}
        super().import_from(source, names, line)
        self.names.update(helpers)

    def define_function(self, node: FunctionNode) -> Value:
        """Any decorator is taken to call its function."""
        return Closure(node, self) if isinstance(node, ast.FunctionDef) else UNKNOWN

    def child(self, caller: Interpreter) -> LoadingFrame:
        frame = super().child(caller)
        if isinstance(caller, LoadingFrame):
            frame.calls, frame.in_alternatives = caller.calls, caller.in_alternatives
            frame.in_checked_loop = caller.in_checked_loop
        return frame

    def call_known(self, node: ast.Call, receiver: Value, callee: Value, arguments: Arguments) -> Value:
        name = last_name(node.func)
        wanted = name in LOADERS or name == "setdlopenflags"
        if wanted and not any(names & {"environ", "getenv", "__name__"} for names in self._tested()):
            flags = {one for one in _names_in(node) if one.startswith("RTLD_")}
            if name == "setdlopenflags":
                self.calls.flags.append(flags)
            elif "RTLD_NOLOAD" not in flags:
                certain = self.in_checked_loop if name in RETURN_NULL else self.is_certain()
                self.calls.loads.append(LoaderCall(node, arguments.at(0), certain, self.in_alternatives))
                self.calls.make_global |= "RTLD_GLOBAL" in flags
        return super().call_known(node, receiver, callee, arguments)

    def _tested(self) -> list[set[str]]:
        """Return the names in each undecided test that must hold for the code to run."""
        tests = (one.subject for one in self.route.conditions if one.kind == "if")
        return [_names_in(test) for test in tests if isinstance(test, ast.AST)]


def _names_in(node: ast.AST) -> set[str]:
    return set(map(last_name, ast.walk(node)))
