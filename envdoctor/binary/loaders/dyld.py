"""dyld, the loader of macOS, after its manual pages dyld(1) and dlopen(3).

A dependency is a path and not a name to search for, and each symbol names the library that it must come from.
This model has not been compared with a running dyld, so it reports only what the files leave no doubt about.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from envdoctor.binary.binaries import Binaries, Unusable
from envdoctor.binary.formats.base import Binary, Symbol
from envdoctor.binary.formats.macho import MachOBinary
from envdoctor.binary.loaders.base import (
    Found,
    LoadedObject,
    Mode,
    Pending,
    Problem,
    Process,
    SearchEntry,
    VariableEntry,
)
from envdoctor.model.files import is_within
from envdoctor.util.records import frozen

LIBRARY_PATH, FALLBACK_PATH = "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"

# Since macOS 11 these folders' libraries exist only in the shared cache, and not as files.
_SHARED_CACHE = ("/usr/lib/", "/System/")
# Libraries of the shared cache that are also asked for through a run path of /usr/lib, or through the fallback.
_IN_USR_LIB = re.compile(r"lib(System|c\+\+(abi)?|z|objc|iconv|bz2|resolv|sqlite3|xml2|curl|expat|ncurses|swift\w+)\.")
# Where Homebrew, MacPorts and installers put libraries. Other run paths are left over from the build machine.
_INSTALL_FOLDERS = ("/opt/homebrew/", "/usr/local/", "/opt/local/", "/opt/X11/", "/Library/", "/Applications/")
_PYTHON_API = re.compile(rb"_?Py[A-Z_]")


@frozen
class DyldSetup:
    program_path: str
    cpu: str | None  # None for a universal Python that is not running
    os_version: tuple[int, ...]  # empty where it is not known
    variables: Mapping[str, str]
    visible: tuple[str, ...] | None  # from another system, only these folders are the Mac's; None on the Mac itself
    working_folder: str | None = None


class DyldProcess(Process):
    system = "macOS"
    path_variable = LIBRARY_PATH

    def __init__(self, binaries: Binaries, setup: DyldSetup) -> None:
        super().__init__(binaries, setup.program_path)
        self.setup = setup
        self.library_path = tuple(filter(None, setup.variables.get(LIBRARY_PATH, "").split(":")))
        # The default holds only for files built before 2023, so taking it for all can only hide a fault.
        self._fallback = tuple(filter(None, setup.variables.get(FALLBACK_PATH, "/usr/local/lib").split(":")))
        self._from_program: tuple[SearchEntry, ...] = ()
        self._python: tuple[LoadedObject, ...] = ()
        started = self.load(setup.program_path)
        if not started.problems and started.scope:  # otherwise the interpreter's probe says what is wrong
            self._from_program = started.scope[0].inherited
            self._python = tuple(obj for obj in started.scope if obj.binary.defines(b"Py_Initialize"))

    def without(self, entries: frozenset[VariableEntry]) -> Process:
        kept = ":".join(entry for entry in self.library_path if (LIBRARY_PATH, entry) not in entries)
        return DyldProcess(self.binaries, replace(self.setup, variables={**self.setup.variables, LIBRARY_PATH: kept}))

    def copies(self, name: str, dependent: LoadedObject | None) -> Iterator[Found]:
        """A file for another CPU is passed over, and is the error only if no other is found."""
        foreign = []
        for path, via, entry in self._candidates(name, dependent):
            if (dependent is None or entry or self._is_visible(path)) and (file := self.binaries.open(path)):
                if isinstance(file, Unusable) or self.built_for(file):
                    foreign.append(Found(path, file, via, entry))
                else:
                    yield Found(path, file, via, entry)
        yield from foreign

    def late_problems(self, obj: LoadedObject) -> Iterator[Problem]:
        """dyld does not refuse a file that was built for a later macOS, but the file may use what this one lacks."""
        minimum, running = _macho(obj).minimum_os, self.setup.os_version
        if minimum and running and minimum > (*running, 0)[:2]:
            yield Problem("os", obj, versions=(".".join(map(str, minimum)),))

    def _candidates(self, name: str, dependent: LoadedObject | None) -> Iterator[SearchEntry]:
        leaf = posixpath.basename(name)
        if dependent is None:
            yield SearchEntry(name, "path")
            return
        if ".framework/" not in name:
            yield from (SearchEntry(f"{entry}/{leaf}", LIBRARY_PATH, entry) for entry in self.library_path)
        if name.startswith("@rpath/"):  # only dlopen also looks for a bare name there
            rest = name.removeprefix("@rpath/")
            yield from (SearchEntry(posixpath.normpath(f"{f.path}/{rest}"), f.via) for f in dependent.inherited)
        elif name.startswith(("/", "@")):
            yield SearchEntry(self._expand(name, dependent.path), "path")
        elif self.setup.working_folder:
            yield SearchEntry(posixpath.normpath(f"{self.setup.working_folder}/{name}"), "the working folder")
        yield from (SearchEntry(f"{folder}/{leaf}", FALLBACK_PATH) for folder in self._fallback)

    def _expand(self, path: str, holder: str) -> str:
        token, _, rest = path.partition("/")
        if token not in ("@loader_path", "@executable_path"):
            return path
        file = self.binaries.view.realpath(holder if token == "@loader_path" else self.program_path)
        return posixpath.normpath(f"{posixpath.dirname(file)}/{rest}")

    def _is_visible(self, path: str) -> bool:
        folders = self.setup.visible
        return path.startswith("/") and (folders is None or any(is_within(path, folder) for folder in folders))

    def _runs(self, file: Binary | Unusable) -> bool:
        return self.setup.cpu is None or file.cpu == self.setup.cpu

    def _new_object(
        self, binary: Binary, found: Found, name: str, parent: LoadedObject | None, mode: Mode
    ) -> LoadedObject:
        """Run paths are inherited down the whole chain. An `@rpath/` name that is loaded needs no search."""
        own = (SearchEntry(self._expand(path, found.path), "LC_RPATH") for path in cast(MachOBinary, binary).rpaths)
        inherited = (*own, *(parent.inherited if parent else self._from_program))
        alias = binary.name if binary.name and self.can_preload(binary.name) else None
        return LoadedObject(binary, found.path, name, found.via, found.entry, parent, inherited, alias)

    def _is_given(self, name: str, dependent: LoadedObject | None) -> bool:
        return (
            dependent is not None
            and name.startswith(_SHARED_CACHE)
            and not any(found.entry for found in self.copies(name, dependent) if not self.built_for(found.file))
        )

    def _not_found(self, name: str, dependent: LoadedObject | None) -> Problem | None:
        if dependent and (name in _macho(dependent).weak or _IN_USR_LIB.match(posixpath.basename(name))):
            return None
        tried = [place.path for place in self._candidates(name, dependent) if place.via != FALLBACK_PATH]
        if any(path.startswith("/System/") for path in tried):
            return None
        hidden = (path for path in tried if not self._is_visible(path))
        unseen = [posixpath.dirname(path) for path in hidden if path == name or path.startswith(_INSTALL_FOLDERS)]
        if name.startswith("@rpath/") and not self._python:
            unseen.append("the run path of its Python")
        return Problem("missing", dependent, name, unseen=tuple(dict.fromkeys(unseen)))

    def _bind(self, pending: Pending, scope: Sequence[LoadedObject]) -> Iterator[Problem]:
        for obj in pending.added:
            yield from self._repeated_run_path(obj)
            for library, names in _macho(obj).imported.items():
                if library is None:
                    # Any image may define these, the system's too. Only Python's own can be checked.
                    names = frozenset(filter(_PYTHON_API.match, names))
                    providers = [*self._python, *self.objects.values()] if self._python else None
                else:
                    optional = library in _macho(obj).weak or library not in obj.needs
                    providers = None if optional else _with_reexports(obj.needs[library])
                if providers and (missing := [n for n in names if not any(p.binary.defines(n) for p in providers)]):
                    yield Problem("symbol", obj, library or "", symbols=tuple(map(Symbol, sorted(missing))))

    def _repeated_run_path(self, obj: LoadedObject) -> Iterator[Problem]:
        """From macOS 15.4 dyld refuses it, in files of a recent SDK: see mach_o/Policy.cpp, enforceNoDuplicateRPaths.

        An SDK of 0.0, as GCC's own libraries may have, overflows dyld's reckoning of its year, and counts as recent.
        """
        paths, sdk, running = _macho(obj).rpaths, _macho(obj).sdk or (1,), self.setup.os_version
        if running:
            refused = running >= (15, 4) and (sdk == (0, 0) or sdk >= ((26, 0) if running >= (26,) else (15, 4)))
        else:
            refused = sdk >= (26, 0)
        if refused and (repeated := [path for path in paths if paths.count(path) > 1]):
            yield Problem("run-path", obj, repeated[0])


def _with_reexports(library: LoadedObject) -> list[LoadedObject] | None:
    """Return the library and those that it re-exports, or `None` if the exports of one are unknown."""
    found = [library]
    for obj in found:
        binary = _macho(obj)
        if binary.export_trie is None or any(name not in obj.needs for name in binary.reexported):
            return None
        found += [obj.needs[name] for name in binary.reexported if obj.needs[name] not in found]
    return found


def _macho(obj: LoadedObject) -> MachOBinary:
    return cast(MachOBinary, obj.binary)  # a file of another format is never loaded
