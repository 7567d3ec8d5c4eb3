"""Which file the loader takes for a name: `_dl_map_object` in glibc, `load_library` in musl."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import field, replace

from envdoctor.binary.binaries import Binaries, Unusable
from envdoctor.binary.formats.base import Binary
from envdoctor.binary.formats.elf_symbols import ElfBinary
from envdoctor.binary.loaders.base import Found, SearchEntry, UnknownLoader, VariableEntry
from envdoctor.binary.loaders.linux_paths import built_in_paths, musl_folders, read_cache
from envdoctor.model.files import read_text
from envdoctor.skips import limited
from envdoctor.util.records import frozen

LIBRARY_PATH, PRELOAD = "LD_LIBRARY_PATH", "LD_PRELOAD"
PRELOAD_FILE = "/etc/ld.so.preload"
MAX_FOLDERS = 2048


@frozen
class Loader:
    """The search of one system's loader, set up for one program and one set of variables."""

    binaries: Binaries
    program: ElfBinary
    program_path: str
    musl: bool
    cache: Mapping[str, list[str]]
    default_folders: tuple[str, ...]
    working_folder: str | None
    library_path: tuple[str, ...] = ()
    preload: tuple[SearchEntry, ...] = ()
    _folders: dict[tuple[str, str, str], tuple[SearchEntry, ...]] = field(default_factory=dict)
    _real: dict[str, str] = field(default_factory=dict)

    def without(self, entries: frozenset[VariableEntry]) -> Loader:
        """The same loader, had these entries not been set."""
        return replace(
            self,
            library_path=tuple(entry for entry in self.library_path if (LIBRARY_PATH, entry) not in entries),
            preload=tuple(place for place in self.preload if (place.via, place.entry) not in entries),
        )

    def inherited(self, binary: ElfBinary, path: str, from_parents: tuple[SearchEntry, ...]) -> tuple[SearchEntry, ...]:
        """Return the run paths that a file's dependencies inherit from it."""
        elf = binary.elf
        if self.musl:
            return self._expand(elf.runpath or elf.rpath, path, "RPATH") + from_parents
        return from_parents if elf.runpath is not None else self._expand(elf.rpath, path, "RPATH") + from_parents

    def search(self, name: str, dependent: ElfBinary, path: str, inherited: tuple[SearchEntry, ...]) -> Iterator[Found]:
        """Every file that would be taken for `name`, the winner first. `path` is how `needer` was reached."""
        for candidate, via, entry in self._candidates(name, dependent, path, inherited):
            file = self.binaries.open(candidate)
            if file is not None and ("/" in name or self.musl or not self.is_other_cpu(file)):
                yield Found(candidate, file, via, entry)

    def is_other_cpu(self, file: Binary | Unusable) -> bool:
        return file.system == self.program.system and file.cpu not in (None, self.program.cpu)

    def _candidates(
        self, name: str, dependent: ElfBinary, path: str, inherited: tuple[SearchEntry, ...]
    ) -> Iterator[tuple[str, str, str | None]]:
        if "/" in name:
            if located := self._locate(name, path):
                yield located, "path", None
            return
        variable = [
            SearchEntry(folder.path, LIBRARY_PATH, entry)
            for entry in self.library_path
            for folder in self._expand(entry or ".", self.program_path, LIBRARY_PATH)
        ]
        if self.musl:
            places = [*variable, *inherited]
        elif dependent.elf.runpath is None:
            places = [*inherited, *variable]
        else:
            places = [*variable, *self._expand(dependent.elf.runpath, path, "RUNPATH")]
        yield from ((f"{place.path}/{name}", place.via, place.entry) for place in places)
        for cached in self.cache.get(name, ()):
            if dependent.elf.default_folders or posixpath.dirname(cached) not in self.default_folders:
                yield cached, "ld.so.cache", None
        if dependent.elf.default_folders or self.musl:
            yield from ((f"{folder}/{name}", "system", None) for folder in self.default_folders)

    def _expand(self, search_path: str | None, holder: str, via: str) -> tuple[SearchEntry, ...]:
        if not search_path:
            return ()
        key = (search_path, posixpath.dirname(holder), via)
        if key not in self._folders:
            entries = limited(search_path.split(":"), MAX_FOLDERS, f"folders in the {via} of {holder}")
            located = (self._locate(entry, holder) for entry in entries if entry or not self.musl)
            folders = dict.fromkeys(filter(None, (self._folder(path) for path in located if path)))
            self._folders[key] = tuple(SearchEntry(folder, via) for folder in folders)
        return self._folders[key]

    def _locate(self, path: str, holder: str) -> str | None:
        if "$" in path:
            tokens = {
                "ORIGIN": posixpath.dirname(holder),
                "LIB": self.default_folders[0].lstrip("/") if self.default_folders else "lib",
                "PLATFORM": self.program.elf.target.name,
            }
            path = re.sub(
                r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})", lambda m: tokens[m[1] or m[2]], path
            )
        if path.startswith("/"):
            return path
        return posixpath.join(self.working_folder, path) if self.working_folder else None

    def _folder(self, path: str) -> str:
        """The folder without `..` in it, which has to be resolved past links. Empty if there is none."""
        if path not in self._real:
            view, tidy = self.binaries.view, posixpath.normpath(path)
            try:
                stat = view.stat(path)
                same = stat and (tidy == path or ((other := view.stat(tidy)) and other.identity == stat.identity))
                self._real[path] = "" if not stat or stat.kind != "dir" else tidy if same else view.realpath(path)
            except OSError:  # the loader ignores a folder that it may not enter
                self._real[path] = ""
        return self._real[path]


def open_loader(
    binaries: Binaries, executable: str, variables: Mapping[str, str], working_folder: str | None
) -> Loader:
    """The loader that the program itself names, with the examined system's files and no others."""
    view = binaries.view
    path = view.realpath(executable)
    program = binaries.get_elf(path)
    if program is None:
        raise UnknownLoader(f"{executable} is not an ELF program that can be read")
    interpreter = program.elf.interpreter
    if interpreter is None:
        raise UnknownLoader("this Python is linked statically")
    if binaries.get_elf(interpreter) is None:
        raise UnknownLoader(f"this Python's loader, {interpreter}, is absent or cannot be read")
    library_path = variables.get(LIBRARY_PATH, "")
    preload = [SearchEntry(name, PRELOAD, name) for name in re.split(r"[:\s]+", variables.get(PRELOAD, "")) if name]
    if posixpath.basename(interpreter).startswith("ld-musl-"):
        entries = tuple(entry for entry in re.split("[:\n]", library_path) if entry)
        folders = musl_folders(view, interpreter)
        return Loader(binaries, program, path, True, {}, folders, working_folder, entries, tuple(preload))
    code = view.read(interpreter, 1 << 22)
    if b"GLIBC_PRIVATE" not in code:
        raise UnknownLoader(f"this Python's loader, {interpreter}, is neither glibc's nor musl's")
    cache_path, folders = built_in_paths(code)
    try:
        cache = read_cache(view.read(cache_path), program.elf.target.order)
    except OSError:
        cache = {}
    listed = re.sub("#.*", "", read_text(view, PRELOAD_FILE, 1 << 16) or "")
    preload += [SearchEntry(name, PRELOAD_FILE, name) for name in re.split(r"[:\s]+", listed) if name]
    entries = tuple(re.split("[:;]", library_path)) if library_path else ()
    return Loader(binaries, program, path, False, cache, folders, working_folder, entries, tuple(preload))
