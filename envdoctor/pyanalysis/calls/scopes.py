"""The names of a module or a class. A library's are evaluated one by one, when they are asked for."""

from __future__ import annotations

import ast
import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from envdoctor.model.files import read_text
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls.blocks import Block, split
from envdoctor.pyanalysis.evaluator.frames import Frame
from envdoctor.pyanalysis.importer import ImportSystem
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.syntax import bindings, bound_by
from envdoctor.pyanalysis.values import MISSING, UNKNOWN, Value, is_constant, join, stored

# A step is about the time to read one statement. Most programs need far fewer.
STEPS = 40_000
STEPS_TO_IMPORT = 40
_CHARACTERS_CUT = 1000  # in one step
_CHARACTERS_PARSED = 150

_GLOBAL = re.compile(
    r"""global(?: +\w+(?: *, *\w+)*(?= *(?:[\n#;,]|$))|s\(\)\[["']\w+["']\] *=[^=]|s\(\)\.update\(\w+=.*)"""
)
_END = 1 << 30  # a line after every other


class Budget:
    """How much work the pass may do inside libraries. It counts steps, not seconds, so a result can be repeated."""

    def __init__(self) -> None:
        self.left = STEPS

    @property
    def spent(self) -> bool:
        return self.left <= 0

    @property
    def overdrawn(self) -> bool:
        """Whether even the decorators and wrappers, which are followed beyond the budget, must be left out."""
        return self.left <= -STEPS // 2

    def spend(self, steps: int = 1) -> None:
        self.left -= steps

    def cut(self, text: str) -> None:
        self.left -= 2 + len(text) // _CHARACTERS_CUT

    def parse(self, block: Block) -> None:
        if not block.is_parsed:
            self.left -= 2 + len(block.text) // _CHARACTERS_PARSED


class Sources(ABC):
    """The scopes of all modules and stubs, each made when it is first asked for."""

    def __init__(self, imports: ImportSystem, is_project: Callable[[Module], bool]) -> None:
        self.imports, self.is_project, self.budget = imports, is_project, Budget()
        self.resolving: set[Value] = set()  # the names whose definitions are being looked for
        self._scopes: dict[tuple[Module, bool], Scope | None] = {}

    @abstractmethod
    def quiet_frame(self, scope: Scope, *, type_checking: bool = False) -> Frame:
        """Return a frame that only evaluates, and reports nothing."""

    @abstractmethod
    def read_block(self, frame: Frame, block: Block, statements: Sequence[ast.stmt] | None) -> None:
        """Read some statements of a block, or with None the class that it defines."""

    def scope_of(self, module: Module) -> Scope | None:
        if (module, False) not in self._scopes:
            source = self.imports.source(module) if module.spec.kind == "source" else None
            self._scopes[module, False] = None if source is None else Scope(self, module, _decoded(source))
        return self._scopes[module, False]

    def project_sources(self) -> list[str]:
        return [scope.text for scope in self._scopes.values() if scope and self.is_project(scope.module)]

    def stub_of(self, module: Module) -> Scope | None:
        if (module, True) not in self._scopes:
            folder, _, file = module.spec.path.rpartition("/")
            start = f"{folder}/{file.partition('.')[0]}"
            texts = (read_text(self.imports.runtime.view, path) for path in (f"{start}.pyi", f"{start}/__init__.pyi"))
            text = next(filter(None, texts), None) if folder else None
            self._scopes[module, True] = Scope(self, module, text.replace("\r\n", "\n"), stub=True) if text else None
        return self._scopes[module, True]


class Scope:
    def __init__(self, sources: Sources, module: Module, text: str, *, stub: bool = False) -> None:
        self.sources, self.module, self.text, self.stub = sources, module, text, stub
        self.top = self  # for a class, its module's scope
        self.cls: Value = None  # the class whose body it is
        self.closure: Frame | None = None  # the function that defines the class
        self.frame: Frame | None = None  # the project's code is read from top to bottom, and this holds its names
        self._values: dict[tuple[str, int, bool], Value] = {}
        self._binders: dict[str, list[Block]] = {}

    def of_class(self, blocks: list[Block], text: str, closure: Frame | None) -> Scope:
        scope = Scope(self.sources, self.module, text, stub=self.stub)
        scope.top, scope.blocks, scope.closure = self.top, blocks, closure
        return scope

    @cached_property
    def blocks(self) -> list[Block]:
        self.sources.budget.cut(self.text)
        return split(self.text)

    @cached_property
    def rebound(self) -> frozenset[str]:
        """The names that the module's functions assign."""
        return frozenset(name for line in _GLOBAL.findall(self.text) for name in re.findall(r"\w+", line))

    def lines(self, node: ast.stmt) -> str:
        return "\n".join(self._lines[node.lineno - 1 : node.end_lineno])

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def lookup(self, name: str, before: int | None = None) -> Value:
        """Return the value of a module's name above line `before`, or at its end. Star imports count."""
        value = self.own(name, before)
        stars = self.module.approximate.stars
        if self.stub or not stars or (value is not MISSING and not self._star_follows(name)):
            return value
        values = [found for star in stars for found in self._starred(star, name, {self.module})]
        values += [] if value is MISSING else [value]
        return join(values) if values else MISSING

    def own(self, name: str, before: int | None = None, *, type_checking: bool = False) -> Value:
        """Return the value that the scope's own statements give to a name, or MISSING."""
        if self.frame is not None:
            return self.frame.lend(name) if name in self.frame.names else UNKNOWN if name in self.rebound else MISSING
        binders = self.binders(name)
        lines = [line for block in binders for line in block.bound.get(name, [block.line]) if line < (before or _END)]
        if not lines:
            return MISSING
        key = (name, max(lines), type_checking)
        if key not in self._values:
            self._values[key] = UNKNOWN  # for a definition that refers to itself
            self._values[key] = self._evaluate(name, binders, max(lines), type_checking)
        return self._values[key]

    def binders(self, name: str) -> list[Block]:
        """Return the blocks that bind a name, and those that mention it and cannot be parsed."""
        if name not in self._binders:
            found = []
            for block in self.blocks if name in self.text else ():
                if block.name:
                    found += [block] if block.name == name else []
                elif name in block.text and (block.is_parsed or _may_bind(block.text, name)):
                    self.sources.budget.parse(block)
                    found += [block] if name in block.bound or block.nodes is None else []
            self._binders[name] = found
        return self._binders[name]

    def _evaluate(self, name: str, binders: list[Block], last: int, type_checking: bool) -> Value:
        frame = self.sources.quiet_frame(self, type_checking=type_checking or self.stub)
        binders = [block for block in binders if block.line <= last]
        if not self.stub and binders[-1].name:  # it replaces the earlier ones, such as overloads
            binders = binders[:1] if f"@{name}." in binders[-1].text else binders[-1:]
        for block in binders:
            if block.keyword == "class":
                self.sources.read_block(frame, block, None)
                continue
            self.sources.budget.parse(block)
            if block.nodes is None:
                frame.bind(name, UNKNOWN)
            self.sources.read_block(frame, block, _concerning(block.nodes or (), name, _END if block.name else last))
        value = stored(frame.names.get(name, MISSING)) if frame.live else UNKNOWN
        if value is not MISSING and not self.cls and name in self.rebound:
            return UNKNOWN
        nodes = (binders[-1].nodes or ()) if is_constant(value) else ()
        is_setting = any(isinstance(getattr(one, "value", None), ast.Constant) for one in nodes)  # others may change it
        return join([value], assumed=True) if is_setting and not name.isupper() else value

    def _star_follows(self, name: str) -> bool:
        binders = [] if self.frame else self.binders(name)
        return bool(binders) and self._last_star > binders[-1].line

    @cached_property
    def _last_star(self) -> int:
        return self.text.count("\n", 0, max(self.text.rfind("import *"), 0)) + 1

    def _starred(self, module: Module, name: str, seen: set[Module]) -> Iterator[Value]:
        """Yield what `from module import *` may bind to a name."""
        if module in seen or (module.summary and not module.summary.may_export(name)):
            return
        seen.add(module)
        scope = self.sources.scope_of(module)
        if scope is None:
            if self.module.owner == STDLIB:  # the standard library replaces its functions with compiled ones
                yield UNKNOWN
            return
        value = scope.own(name) if name in scope.text else MISSING
        if value is not MISSING:
            yield value
            return
        for star in module.approximate.stars:
            yield from self._starred(star, name, seen)


def _may_bind(text: str, name: str) -> bool:
    """Rule out a simple statement that only uses the name, such as a long `__all__`."""
    target, equals, _ = text.partition("=")
    first = text.split(None, 1)[0].rstrip(":")
    if first in ("from", "import", "if", "try", "for", "with", "while", "del", "type") or first.startswith("#"):
        return True
    return name in target if equals and f"{name} =" not in text else True


def _concerning(body: Sequence[ast.stmt], name: str, last: int) -> list[ast.stmt]:
    """Return the statements up to line `last` that bind a name, inside copies of their `if` and `try` statements."""
    kept: list[ast.stmt] = []
    for node in body:
        if node.lineno > last or all(bound != name for bound, _ in bindings([node])):
            continue
        node = copy.copy(node)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            node.names = [alias for alias in node.names if bound_by(alias) == name]
        elif isinstance(node, (ast.If, ast.With)):
            node.body = _concerning(node.body, name, last)
        if isinstance(node, (ast.If, ast.Try)):  # all of a `try` body is kept: any part may raise
            node.orelse = _concerning(node.orelse, name, last)
        kept.append(node)
    return kept


def _decoded(source: bytes) -> str:
    return source.decode("utf-8-sig", "replace").replace("\r\n", "\n")
