"""What the scanner finds in one source file. It does not depend on any other file."""

from __future__ import annotations

import re
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

Alias = tuple[str, str | None]  # an imported name, and the name after `as`


class ImportStatement(NamedTuple):
    module: str  # the X of `from X import ...`, with its leading dots; empty for `import ...`
    imported: str  # what follows `import`. For a file of the same package, it is never needed.

    @property
    def names(self) -> tuple[Alias, ...]:
        return _names(self.imported)

    @property
    def bound_names(self) -> list[str]:
        return [alias or name.partition(".")[0] for name, alias in _names(self.imported)]


@lru_cache(maxsize=1 << 12)  # a package repeats the same few statements in hundreds of files
def _names(imported: str) -> tuple[Alias, ...]:
    if "#" in imported:
        imported = re.sub("#.*", "", imported)
    items = [item.split() for item in imported.strip("() ").replace("\\", " ").split(",")]
    return tuple([(intern(words[0]), words[2] if len(words) == 3 else None) for words in items if words])


class Block(NamedTuple):
    """A top-level `if`, `try`, `with` or `for` that imports or raises. The interpreter parses it."""

    source: str


class ModuleSummary(NamedTuple):
    """The top level of a module, read without a parser.

    It may be wrong about odd source, so a fault that it suggests is confirmed with `ast` before it is reported.
    """

    size: int  # in bytes
    statements: tuple[ImportStatement | Block, ...]  # in order
    definitions: str  # the names of `defined`, in one text: a fifth of the memory, and few modules are ever asked
    deleted: tuple[str, ...]  # by an unconditional `del`
    attribute_uses: tuple[str, ...]  # outside functions, of names imported from other packages: "np.random.seed"
    literal_all: tuple[str, ...] | None  # `__all__`, if it is one literal
    version: str | None  # `__version__`, if it is a literal
    mentions_all: bool
    mentions_version: bool
    mentions_getattr: bool
    mentions_type_checking: bool
    mentions_lazy_loader: bool
    extends_path: bool  # an old-style namespace package, with parts in several entries of `sys.path`
    modifies_import_state: bool  # it may change `sys.modules`, `sys.path` or `sys.meta_path`
    loads_libraries: bool  # it may load a shared library itself, as with ctypes
    loads_early: bool  # it may do so before one of its imports, so the order must be worked out
    imports_folder: bool  # it may import the files that it finds in a folder, as registries do
    suspect_syntax: bool  # something looks like syntax that this Python lacks
    suspect_types: bool  # something looks like `int | None` or `list[int]`, and this Python is too old for it

    @property
    def defined(self) -> list[str]:
        """The names that an unconditional `def`, `class` or assignment binds."""
        return self.definitions.split()

    def unconditional_names(self) -> frozenset[str]:
        imports = (one for one in self.statements if isinstance(one, ImportStatement))
        return frozenset(self.defined).union(*(statement.bound_names for statement in imports))

    def may_export(self, name: str) -> bool:
        """Whether `import *` could take the name, if the module has it."""
        if not self.mentions_all:
            return not name.startswith("_")
        return self.literal_all is None or name in self.literal_all

    def to_data(self) -> tuple[Any, ...]:
        """Return the summary as plain tuples, for `marshal`."""
        return (self.size, tuple(map(_encoded, self.statements)), *self[2:])

    @classmethod
    def from_data(cls, data: tuple[Any, ...]) -> ModuleSummary:
        return cls(data[0], tuple(map(_decoded, data[1])), *data[2:])


def _encoded(statement: ImportStatement | Block) -> str:
    return f"\n{statement.source}" if isinstance(statement, Block) else " ".join(statement)


@lru_cache(maxsize=1 << 13)  # equal statements become one object, which halves the summaries' memory
def _decoded(text: str) -> ImportStatement | Block:
    if text.startswith("\n"):
        return Block(text[1:])
    module, _, imported = text.partition(" ")
    return ImportStatement(intern(module), imported)


class FunctionEffects(NamedTuple):
    """What the functions of a module may do to its names. It is scanned only for modules that are parsed."""

    assigned: frozenset[str]  # in a `global` statement
    mutated: frozenset[str]  # lists, sets and dicts that get items
    globals_writes: tuple[int, ...]  # the lines that may write to `globals()`
    self_references: tuple[int, ...]  # the lines that get the module object itself, as `sys.modules[__name__]` does
