"""The state of the simulated Python: its modules, and the values that their names hold."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

from envdoctor.model.imports import STDLIB, ImportFault
from envdoctor.pyanalysis.finder import Spec
from envdoctor.pyanalysis.summary import ModuleSummary
from envdoctor.pyanalysis.syntax import parse


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN = _Unknown()
MAX_FAULTS = 50  # of one import; a check after those are fixed shows the next
_CONSTANTS = (str, bytes, int, float, type(None))

# UNKNOWN, a constant, a tuple of values, or a Container, Module, Export or Function.
Value = Any


@dataclass(eq=False)
class Container:
    """A dict, or a list or set stored as its keys. An open one may hold more than we know."""

    items: dict[Value, Value]
    open: bool = False
    is_dict: bool = False


@dataclass(eq=False, slots=True)
class Namespace:
    """The names of a module or of one call of a function."""

    names: dict[Value, Value] = field(default_factory=dict)
    parent: Namespace | None = None
    stars: list[Module] = field(default_factory=list)  # whose names it took with `import *`
    open: bool = False  # it may have names that the source does not show
    volatile: frozenset[str] = frozenset()  # names that its functions assign or change
    lazy: dict[str, tuple[ast.ImportFrom, str]] = field(default_factory=dict)  # imported for type checkers


@dataclass(frozen=True, eq=False)
class Function:
    definition: ast.FunctionDef | int  # or its line, if it is one of the module's `unparsed`
    module: Module
    enclosing: Namespace

    @cached_property
    def node(self) -> ast.FunctionDef:
        """Few functions are ever called, so most are parsed only now."""
        if not isinstance(line := self.definition, int):
            return line
        source = self.module.unparsed[line]
        tree = parse(b"\n" * (line - 1) + source) or ast.parse("def unparsable(*arguments): return arguments[0]()")
        return cast(ast.FunctionDef, tree.body[0])


@dataclass(unsafe_hash=True, slots=True)  # a frozen one takes three times as long to make
class Export:
    """A name in another module, whose value is looked up only if it comes to matter."""

    module: Module
    name: str


class Raised(Exception):
    """An exception in the simulated code."""

    def __init__(self, kind: str, fault: ImportFault | None = None, *, by_name: bool = False) -> None:
        self.kind = kind
        self.fault = fault  # None where a module raises on purpose
        self.by_name = by_name  # from a `__getattr__` that lists the name as removed
        self.explanation: str | None = None
        self.later: tuple[Raised, ...] = ()  # what the module would raise next, once this is fixed
        self.lines: dict[ImportFault, int] = {}  # the statement that leads to each fault, in the module that failed

    def faults(self) -> list[ImportFault]:
        return list(dict.fromkeys(one.fault for one in (self, *self.later) if one.fault))


class Failures:
    """Gathers what one module raises, so that one check shows all that stands in the way of importing it."""

    def __init__(self, *, own: bool) -> None:
        self._own = own  # it is the project's module
        self._found: dict[ImportFault | None, Raised] = {}
        self._lines: dict[ImportFault, int] = {}

    def add(self, raised: Raised, line: int) -> bool:
        """Record an exception, and return whether the module's next statements are worth following.

        They are not after a deliberate `raise`, or in a library's module for a package that is not installed.
        """
        for one in (raised, *raised.later):
            if one.fault not in self._found and len(self._found) < MAX_FAULTS:
                self._found[one.fault] = one.with_traceback(None)
                self._lines.update({one.fault: line} if one.fault else {})
        return raised.fault is not None and (self._own or raised.fault.provider not in (None, STDLIB))

    def first(self) -> Raised | None:
        """Return the exception that Python raises, with the others as its `later`."""
        if not self._found:
            return None
        found, *later = self._found.values()
        first = Raised(found.kind, found.fault, by_name=found.by_name)
        first.later, first.lines = tuple(later), self._lines
        return first


class Edge(NamedTuple):
    """One import that a module makes."""

    target: Module | None  # None: here the module loads a shared library itself
    certain: bool  # it is sure to run, and nothing would catch its ImportError
    guarded: bool = False  # a handler would catch its ImportError


@dataclass(eq=False, slots=True)
class Module:
    name: str
    spec: Spec
    owner: str | None = None
    parent: Module | None = None
    main_of: str = ""  # the package of a module that is run with -m
    essential: bool = False  # it is the program that the user asked about
    finished: bool = False
    failure: Raised | None = None
    may_raise: bool = False  # importing it may raise, for all we know
    altered: bool = False  # its file's size differs from the one in RECORD
    summary: ModuleSummary | None = None  # None unless its source has run
    text: bytes | None = None  # the source of a program, which may differ from its file, as in a notebook
    search_path: tuple[str, ...] = ()  # a program's `sys.path`, once it has run
    path_edits: dict[int, bool] = field(default_factory=dict)  # lines that add to `sys.path`: is the folder known?
    edges: list[Edge] = field(default_factory=list)
    approximate: Namespace = field(default_factory=Namespace)  # from the summary
    exact: Namespace | None = None  # from the syntax tree, on demand
    unparsed: dict[int, bytes] = field(default_factory=dict)  # the functions that its tree only outlines, by line
    answers: dict[str, bool | Raised | None] = field(default_factory=dict)  # whether it has a name
    _unconditional: frozenset[str] | None = None

    @property
    def package(self) -> str:
        return self.name if self.spec.folders else self.main_of or self.name.rpartition(".")[0]

    @property
    def modifies_import_state(self) -> bool:
        return self.summary is not None and self.summary.modifies_import_state

    @property
    def loads_libraries(self) -> bool:
        return self.summary is not None and self.summary.loads_libraries and self.owner != STDLIB

    @property
    def unconditional_names(self) -> frozenset[str]:
        if self._unconditional is None and self.summary:
            self._unconditional = self.summary.unconditional_names()
        return self._unconditional or frozenset()

    def __repr__(self) -> str:
        return f"Module({self.name})"


def is_constant(value: Value) -> bool:
    return isinstance(value, _CONSTANTS)


def elements(value: Value) -> list[Value] | None:
    """Return all that iterating gives, or `None` if there may be more."""
    if isinstance(value, tuple):
        return list(value)
    return list(value.items) if isinstance(value, Container) and not value.open else None


def contains(container: Value, item: Value) -> bool | None:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if not is_constant(item) or not isinstance(container, (tuple, Container)):
        return None
    members = container.items if isinstance(container, Container) else container
    if item in members:
        return True
    complete = elements(container) is not None and all(map(is_constant, members))
    return False if complete else None
