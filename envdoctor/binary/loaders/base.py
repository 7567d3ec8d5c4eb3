"""A process as a dynamic loader sees it: what is loaded, under which names, and what the next load would do.

The three loaders share one algorithm: load a file and its dependencies breadth first, bind their symbols, and undo
everything if anything fails. They differ in where they search, which loaded file a name stands for, and how symbols
are bound. Those are the abstract methods of `Process`.
"""

from __future__ import annotations

import copy
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, TypeVar

from envdoctor.binary.binaries import Binaries, Unusable
from envdoctor.binary.formats.base import Binary, Symbol
from envdoctor.data.libraries import has_trait

P = TypeVar("P", bound="Process")


class UnknownLoader(Exception):
    """The interpreter is not started by a loader that is modelled here. The text says why."""


class SearchEntry(NamedTuple):
    """A folder to search, or a file to preload, and what named it."""

    path: str
    via: str
    entry: str | None = None  # as the variable spells it


class VariableEntry(NamedTuple):
    variable: str
    value: str


class Found(NamedTuple):
    path: str
    file: Binary | Unusable
    via: str
    entry: str | None = None


@dataclass(eq=False)
class LoadedObject:
    """A file in a process."""

    binary: Binary
    path: str
    name: str  # what it was asked for by
    via: str
    entry: str | None = None  # the entry of a variable, such as LD_LIBRARY_PATH, that chose it
    parent: LoadedObject | None = None  # the file that first needed it
    inherited: tuple[SearchEntry, ...] = ()  # folders that are also searched for its dependencies
    alias: str | None = None  # the key by which later loads get this file without a search
    needs: dict[str, LoadedObject] = field(default_factory=dict)

    @property
    def top(self) -> LoadedObject:
        """The file whose load brought this one in."""
        obj = self
        while obj.parent:
            obj = obj.parent
        return obj

    @property
    def label(self) -> str:
        """Its soname, or else its file's name."""
        return posixpath.basename(self.binary.name or self.path)


class Problem(NamedTuple):
    # "runtime": the C++ runtime `library` is older than `versions[0]`, namely `versions[1]`.
    # "os": it was built for macOS `versions[0]`.
    # "run-path": it has the run path `library` twice.
    kind: Literal["missing", "unusable", "version", "symbol", "runtime", "os", "run-path"]
    dependent: LoadedObject | None  # None for the file that was asked for
    library: str = ""  # empty for symbols that do not say where they should come from
    found: Found | None = None  # "unusable": the file
    versions: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] = ()
    unseen: tuple[str, ...] = ()  # "missing": places that the loader searches, and that cannot be seen from here


class Attempt(NamedTuple):
    """One load. If it has problems, the process is as it was before."""

    scope: tuple[LoadedObject, ...] = ()  # the file and all that it needs, breadth first
    added: tuple[LoadedObject, ...] = ()
    problems: tuple[Problem, ...] = ()


class Mode(NamedTuple):
    """The flags of a load. A loader ignores those that its system lacks."""

    make_global: bool = False  # RTLD_GLOBAL
    lazy: bool = False  # RTLD_LAZY
    search_path: bool = False  # plain LoadLibrary, which searches PATH
    also_global: Sequence[Binary] = ()  # files to treat as if they had been loaded with RTLD_GLOBAL


DEFAULT_MODE = Mode()


@dataclass
class Pending:
    """A load in progress."""

    mode: Mode = DEFAULT_MODE
    added: list[LoadedObject] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Process(ABC):
    system: ClassVar[str]  # as in `Binary.system`
    path_variable: ClassVar[str]  # the variable that lists folders to search

    def __init__(self, binaries: Binaries, program_path: str) -> None:
        self.binaries, self.program_path = binaries, program_path
        self.names: dict[str, LoadedObject] = {}
        self.objects: dict[Binary, LoadedObject] = {}
        self.global_scope: tuple[LoadedObject, ...] = ()  # files whose symbols take precedence in every later load
        self.start = Attempt()  # the load of the interpreter itself
        self.library_path: tuple[str, ...] = ()  # the entries of `path_variable`
        self.cache: Mapping[str, list[str]] = {}  # the system's index of its libraries, by name
        self._assumed: dict[str, str] = {}

    def fork(self: P) -> P:
        other = copy.copy(self)
        other.names, other.objects, other._assumed = dict(self.names), dict(self.objects), dict(self._assumed)
        return other

    def load(self, name: str, mode: Mode = DEFAULT_MODE, via: str | None = None) -> Attempt:
        """Load a file and its dependencies, as `dlopen` or `LoadLibrary` does."""
        pending = Pending(mode)
        first = self._resolve(name, None, pending)
        if first and pending.added and via:
            first.via = via
        scope = self._load_dependencies([first] if first else [], pending)
        problems = tuple(pending.problems or self._bind(pending, scope))
        if problems:
            for key in pending.names:
                del self.names[key]
            for obj in pending.added:
                del self.objects[obj.binary]
        elif mode.make_global:
            self.global_scope = tuple(dict.fromkeys((*self.global_scope, *scope)))
        return Attempt(scope, tuple(pending.added), problems)

    def assume_preloaded(self, name: str, path: str) -> None:
        """If a search for `name` fails, use this file, as if it had just been loaded through ctypes."""
        self._assumed[self.key(name)] = path

    def can_preload(self, name: str) -> bool:
        """Whether a file that is loaded earlier can stand for this name."""
        return "/" not in name or name.startswith("@rpath/")

    def add_directory(self, folder: str) -> bool:
        """Do what `os.add_dll_directory` does. Return whether the folder can be seen from here."""
        return True

    def add_path_as_directories(self) -> bool:
        """Do that for every entry of PATH. Return whether those are known."""
        return True

    def add_to_path(self, folder: str) -> None:
        """Do what adding to `os.environ["PATH"]` does. Only Windows' loader reads a variable after the start."""
        return

    def key(self, name: str) -> str:
        """Return the spelling by which library names are compared."""
        return name

    def built_for(self, file: Binary | Unusable) -> str | None:
        """Return the other system or CPU that the file was built for, or `None` if it is for this process."""
        if file.system not in (None, self.system):
            return file.system
        return None if file.cpu is None or self._runs(file) else file.cpu

    def platform_of(self, name: str) -> str | None:
        """Return the other platform that a needed library's name belongs to, such as "musl"."""
        return None

    def unsearched(self, name: str) -> Iterator[Found]:
        """Yield copies of a library in folders that a user would expect to be searched, and that are not."""
        return iter(())

    def late_problems(self, obj: LoadedObject) -> Iterator[Problem]:
        """Yield the problems of a loaded file that show only when it is used."""
        return iter(())

    @abstractmethod
    def copies(self, name: str, dependent: LoadedObject | None) -> Iterator[Found]:
        """Yield the files that a search for a dependency finds, the winner first, ignoring what is loaded."""

    @abstractmethod
    def without(self, entries: frozenset[VariableEntry]) -> Process:
        """Return the process as it would start if these entries were not set."""

    @abstractmethod
    def _runs(self, file: Binary | Unusable) -> bool:
        """Whether the file has code for this process's CPU."""

    @abstractmethod
    def _new_object(
        self, binary: Binary, found: Found, name: str, parent: LoadedObject | None, mode: Mode
    ) -> LoadedObject:
        """Make the record of a file that is not loaded yet."""

    @abstractmethod
    def _bind(self, pending: Pending, scope: Sequence[LoadedObject]) -> Iterable[Problem]:
        """Bind the symbols of the added files, and return what is missing."""

    def _is_given(self, name: str, dependent: LoadedObject | None) -> bool:
        """Whether the library is taken to be there, without being read. A driver comes with the GPU's machine."""
        return has_trait(name, "driver")

    def _not_found(self, name: str, dependent: LoadedObject | None) -> Problem | None:
        """Return the problem that a failed search is, or `None` if the load goes on without the library."""
        return Problem("missing", dependent, name)

    def _resolve_needs(self, obj: LoadedObject, pending: Pending) -> None:
        for name in obj.binary.needed:
            if needed := self._resolve(name, obj, pending):
                obj.needs[name] = needed

    def _load_dependencies(self, first: list[LoadedObject], pending: Pending) -> tuple[LoadedObject, ...]:
        scope, seen = list(first), set(first)
        for obj in scope:
            if not obj.needs and obj in pending.added:
                self._resolve_needs(obj, pending)
            for needed in obj.needs.values():
                if needed not in seen:
                    seen.add(needed)
                    scope.append(needed)
        return tuple(scope)

    def _resolve(self, name: str, dependent: LoadedObject | None, pending: Pending) -> LoadedObject | None:
        key = self.key(name)
        if key in self.names:
            return self.names[key]
        if self._is_given(name, dependent):
            return None
        found = next(self.copies(name, dependent), None)
        if found is None and key in self._assumed:
            found = next((f._replace(via="preloaded") for f in self.copies(self._assumed[key], dependent)), None)
        if found is None:
            pending.problems += filter(None, [self._not_found(name, dependent)])
            return None
        if isinstance(found.file, Unusable) or self.built_for(found.file):
            pending.problems.append(Problem("unusable", dependent, name, found))
            return None
        if found.file not in self.objects:
            self._add(self._new_object(found.file, found, name, dependent, pending.mode), pending)
        return self.objects[found.file]

    def _add(self, obj: LoadedObject, pending: Pending) -> None:
        self.objects[obj.binary] = obj
        pending.added.append(obj)
        if obj.alias:
            self._register(obj.alias, obj, pending)

    def _register(self, key: str, obj: LoadedObject, pending: Pending) -> None:
        if key not in self.names:
            self.names[key] = obj
            pending.names.append(key)
