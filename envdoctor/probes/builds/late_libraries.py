"""The libraries that a package opens at the first use of a feature, and that it will not find."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from envdoctor.binary.binaries import Unusable
from envdoctor.binary.formats.elf_symbols import ElfBinary
from envdoctor.binary.loaders.base import SearchEntry, UnknownLoader
from envdoctor.binary.loaders.linux_search import Loader
from envdoctor.data.cuda import LateLoad, late_loads, library_name, part_of
from envdoctor.data.frameworks import distributions_of, frameworks
from envdoctor.data.libraries import has_trait
from envdoctor.model.gpu import Build, LateLibrary
from envdoctor.probes.builds.reading import PackageFiles, files_of
from envdoctor.probes.builds.runtime import loader_of, toolkit_copies, wheel_libraries
from envdoctor.probes.context import Context
from envdoctor.skips import skip
from envdoctor.specs.versions import satisfies
from envdoctor.util.text import unique


def late_libraries(context: Context, builds: Mapping[str, Build]) -> dict[str, tuple[LateLibrary, ...]]:
    """Return what each package lacks, by the rows of `tables/late-libraries.toml`."""
    found: dict[str, tuple[LateLibrary, ...]] = {}
    search = _Search(context)
    for row in late_loads() if context.system.os == "linux" else ():
        for name in row.package:
            keys = distributions_of(name, builds) if name in frameworks() else []
            files = files_of(context, keys or [name])
            build = builds.get(keys[0]) if keys else Build(name)
            if not (files and build) or (keys and build.accelerator != "cuda"):
                continue
            try:
                if not row.releases or satisfies(files.version, row.releases):
                    found[files.key] = (*found.get(files.key, ()), *search.missing(row, files, build))
            except (UnknownLoader, OSError) as error:
                skip(f"the libraries that {files.key} opens later were not looked for: {error}")
    return {key: missing for key, missing in found.items() if missing}


class _Search:
    def __init__(self, context: Context) -> None:
        self._context, self._binaries = context, context.binaries

    @cached_property
    def _loader(self) -> Loader:
        return loader_of(self._context)

    @cached_property
    def _recorded(self) -> dict[str, list[str]]:
        return wheel_libraries(self._context)

    def missing(self, row: LateLoad, files: PackageFiles, build: Build) -> tuple[LateLibrary, ...]:
        if known := next((one for one in build.libraries or () if row.opens and part_of(one.name) == row.opens), None):
            paths = [known.path] if known.reachable and known.path else []  # if it is not, that is reported already
            results = [self._below(row, files, path, (), set()) for path in paths]
        else:
            results = [self._from(row, files, build, path) for path in _matching(files, row.files)]
        # Of several builds, the one that lacks least is the one to speak of; among equals, the newest.
        return min(map(unique, reversed(results)), key=len, default=())

    def _from(self, row: LateLoad, files: PackageFiles, build: Build, path: str) -> Iterator[LateLibrary]:
        binary, loader = self._binaries.get_elf(path), self._loader
        if binary is None:
            return
        if row.opens:
            names = [name for name in binary.needed if part_of(name) == row.opens]
            if not names and not build.cuda:
                names = _names_in(files, path, f"lib{row.opens}.so")[:1]
            elif not names and files.key != "torch":  # an old torch has these libraries linked in
                names = list(filter(None, [library_name(row.opens, build.cuda or "", build.cudnn, windows=False)]))
        elif row.linked:
            names = [name for name in binary.needed if re.match(row.linked, name)]
        else:
            names = _parts(row, files, path, binary)
        inherited = loader.inherited(binary, path, loader.inherited(loader.program, loader.program_path, ()))
        seen: set[str] = set()
        for name in names:
            yield from self._open(row, files, name, binary, path, inherited, seen)

    def _open(
        self,
        row: LateLoad,
        files: PackageFiles,
        name: str,
        binary: ElfBinary,
        path: str,
        inherited: tuple[SearchEntry, ...],
        seen: set[str],
    ) -> Iterator[LateLibrary]:
        if name in seen or has_trait(name, "driver") or has_trait(name, "runtime"):
            return
        seen.add(name)
        searched = next(self._loader.search(name, binary, path, inherited), None)
        recorded = self._recorded.get(name, [])
        wheels = [one for one in recorded if self._binaries.open(one)]
        toolkits = [] if searched else toolkit_copies(self._context, [name])
        beside = f"{posixpath.dirname(path)}/{name}"
        places = [*([searched.path] if searched else []), *([beside] if self._binaries.open(beside) else [])]
        places += [*(wheels if "wheels" in row.finds else []), *(toolkits if "toolkits" in row.finds else [])]
        file = self._binaries.open(places[0]) if places else None
        if file is not None and not (isinstance(file, Unusable) and file.damage):
            yield from self._below(row, files, places[0], inherited, seen)
            return
        copy = next(iter((*places, *wheels, *toolkits)), None)
        owner = self._context.inventory.owner(copy or next(iter(recorded), ""))
        damage = file.damage if isinstance(file, Unusable) else None
        yield LateLibrary(name, row.use, path, copy, owner.key if owner else None, damage, row.optional)

    def _below(
        self, row: LateLoad, files: PackageFiles, path: str, from_parents: tuple[SearchEntry, ...], seen: set[str]
    ) -> Iterator[LateLibrary]:
        """Yield what a library that is found lacks in turn."""
        if binary := self._binaries.get_elf(path):
            inherited = self._loader.inherited(binary, path, from_parents)
            is_main = row.opens is not None and part_of(binary.name or "") == row.opens
            for name in (*binary.needed, *(_parts(row, files, path, binary) if is_main else ())):
                yield from self._open(row, files, name, binary, path, inherited, seen)


def _parts(row: LateLoad, files: PackageFiles, path: str, binary: ElfBinary) -> list[str]:
    major = (binary.name or "").partition(".so.")[2].partition(".")[0]
    stated = [name for name in row.parts if name.endswith(f".so.{major}")]
    return stated + [found for name in row.parts if name.endswith(".so") for found in _names_in(files, path, name)[:1]]


def _names_in(files: PackageFiles, path: str, start: str) -> list[str]:
    """Return the versioned names of a library among a binary's constants."""
    return files.strings(path, start.encode(), re.escape(start).encode() + rb"(?:\.\d+)+")


def _matching(files: PackageFiles, pattern: str | None) -> list[str]:
    paths = [""] if pattern else []
    for part in (pattern or "").split("/"):
        paths = [posixpath.join(path, name) for path in paths for name in fnmatch.filter(files.names_in(path), part)]
    return [files.path(path) for path in paths]
