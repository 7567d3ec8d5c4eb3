"""The Windows loader, as CPython calls it.

The search orders are those of https://learn.microsoft.com/windows/win32/dlls/dynamic-link-library-search-order.
Python 3.8 and later pass LOAD_LIBRARY_SEARCH_DEFAULT_DIRS and LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, so PATH and the
working folder are not searched. Older ones pass LOAD_WITH_ALTERED_SEARCH_PATH (Python/dynload_win.c).
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

from envdoctor.binary.binaries import Binaries, Unusable
from envdoctor.binary.formats.base import Binary, Symbol
from envdoctor.binary.formats.pe import ANY_CPU, PeBinary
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
from envdoctor.binary.loaders.windows_setup import PATH, WindowsSetup
from envdoctor.data.libraries import is_mkl, is_visual_cpp, is_windows_dll, locks_mutex_on_load
from envdoctor.skips import skip

MAX_FORWARDS = 8  # in a row; more is a cycle
# From this linker on, `std::mutex` has a constexpr constructor, which leaves out a pointer that msvcp140.dll calls
# through before 14.38 (https://github.com/pytorch/pytorch/pull/196987).
CONSTEXPR_MUTEX_LINKER, CONSTEXPR_MUTEX_RUNTIME = (14, 40), (14, 38)

# MKL's single DLL opens the OpenMP runtime beside it, by its path, at the first call. NumPy makes one on import.
_MKL_RUNTIME = "libiomp5md.dll"
_ADDED, _SYSTEM32 = "os.add_dll_directory", "System32"


class WindowsProcess(Process):
    system = "Windows"
    path_variable = PATH

    def __init__(self, binaries: Binaries, setup: WindowsSetup) -> None:
        super().__init__(binaries, setup.program_path)
        self.setup = setup
        self.library_path = tuple(entry.entry or "" for entry in setup.path or ())
        self._added = tuple(SearchEntry(folder, "conda") for folder in setup.conda_folders)
        self._path, self._path_added = setup.path or (), False
        if setup.python_dll and (found := setup.files.find(setup.application_folder, setup.python_dll)):
            self.load(found)  # with vcruntime140.dll; if that fails, the interpreter's probe says so

    def add_directory(self, folder: str) -> bool:
        """Windows does not promise an order among added folders. Wine searches the last one first."""
        if located := self.setup.files.locate(folder):
            self._added = (SearchEntry(located, _ADDED), *self._added)
        return located is not None

    def add_path_as_directories(self) -> bool:
        """Code does this under conditions that are not evaluated, so these folders come last and hide nothing."""
        self._path_added = True
        return self.setup.path is not None

    def add_to_path(self, folder: str) -> None:
        if located := self.setup.files.locate(folder):
            self._path = (SearchEntry(located, "os.environ"), *self._path)

    def key(self, name: str) -> str:
        return name.lower()

    def without(self, entries: frozenset[VariableEntry]) -> Process:
        kept = tuple(entry for entry in self.setup.path or () if (PATH, entry.entry) not in entries)
        return WindowsProcess(self.binaries, replace(self.setup, path=kept))

    def copies(self, name: str, dependent: LoadedObject | None) -> Iterator[Found]:
        if "/" in name:
            return self._files(posixpath.basename(name), [SearchEntry(posixpath.dirname(name), "path")])
        setup = self.setup
        inherited = dependent.inherited if dependent else ()
        own, classic = inherited[:1], inherited[1:]
        application = (
            () if setup.classic_search and dependent else (SearchEntry(setup.application_folder, "python.exe"),)
        )
        last = self._path if self._path_added else ()
        if dependent is None and setup.searches_path:
            last = tuple(self._classic_folders())
        return self._files(name, [*own, *application, *self._added, *self._system_folder(), *classic, *last])

    def unsearched(self, name: str) -> Iterator[Found]:
        return self._files(name, self._classic_folders())

    def late_problems(self, obj: LoadedObject) -> Iterator[Problem]:
        for name in _pe(obj).delay_loaded:
            # The helper calls plain LoadLibrary, but code often adds a folder or loads the DLL before that.
            known = self.key(name) in self.names or self._is_given(name, obj) or self.setup.path is None
            if not known and not any(self.copies(name, obj)) and not any(self.unsearched(name)):
                yield from filter(None, [self._not_found(name, obj)])
        yield from self._old_runtime(obj)
        # MKL binds to that runtime late too, and conda-forge's only forwards to LLVM's, which is then sought on PATH.
        if is_mkl(obj.label) and (runtime := obj.needs.get(_MKL_RUNTIME)) and self.setup.path is not None:
            folders = [SearchEntry(self.setup.application_folder, "python.exe"), *self._system_folder()]
            for name in sorted({_forwarded(target)[0] for target in _pe(runtime).exports.values() if target}):
                if self.key(name) not in self.names and not any(
                    self._files(name, [*folders, *self._classic_folders()])
                ):
                    yield from filter(None, [self._not_found(name, obj)])

    def _system_folder(self) -> list[SearchEntry]:
        return [SearchEntry(self.setup.system_folder, _SYSTEM32)] if self.setup.system_folder else []

    def _classic_folders(self) -> list[SearchEntry]:
        """Return what plain LoadLibrary searches after System32."""
        setup = self.setup
        windows = [SearchEntry(posixpath.dirname(setup.system_folder), "system")] if setup.system_folder else []
        working = [SearchEntry(setup.working_folder, "the working folder")] if setup.working_folder else []
        return [*windows, *working, *self._path]

    def _files(self, name: str, folders: Iterable[SearchEntry]) -> Iterator[Found]:
        """A file for another CPU gives error 193 only if no other is found. Wine 8 already stops at an ARM64 file."""
        foreign = []
        for folder in folders:
            path = self.setup.files.find(folder.path, name if "." in name else f"{name}.dll")
            if path and (file := self.binaries.open(path)):
                if file.system != self.system or not self.built_for(file):
                    yield Found(path, file, folder.via, folder.entry)
                elif folder.via != _SYSTEM32:
                    foreign.append(Found(path, file, folder.via, folder.entry))
        yield from foreign

    def _runs(self, file: Binary | Unusable) -> bool:
        return file.cpu in (self.setup.cpu, ANY_CPU)

    def _new_object(
        self, binary: Binary, found: Found, name: str, parent: LoadedObject | None, mode: Mode
    ) -> LoadedObject:
        """The folder of the file that was asked for is searched for all its dependencies, direct or not."""
        classic = self._classic_folders() if mode.search_path or self.setup.searches_path else []
        own = SearchEntry(posixpath.dirname(found.path), "its folder")
        inherited = parent.inherited if parent else (own, *classic)
        alias = self.key(posixpath.basename(found.path))
        return LoadedObject(binary, found.path, name, found.via, found.entry, parent, inherited, alias)

    def _is_given(self, name: str, dependent: LoadedObject | None) -> bool:
        if "/" in name:
            return False
        # If the interpreter's own folder is not visible, neither are the DLLs that come with it.
        with_python = not self.setup.python_visible and self.key(name) in (self.setup.python_dll, "python3.dll")
        return with_python or is_windows_dll(name) or super()._is_given(name, dependent)

    def _not_found(self, name: str, dependent: LoadedObject | None) -> Problem | None:
        setup = self.setup
        if setup.system_folder and setup.files.find(setup.system_folder, name):
            return None  # on ARM64, System32's DLLs are marked arm64 and serve x86_64 processes too
        unseen = []
        if setup.system_folder is None:
            if is_visual_cpp(name):
                skip("the Visual C++ runtime was not checked: System32 of this Windows is not visible from here")
                return None
            unseen.append(_SYSTEM32)
        if setup.path is None and (setup.searches_path or (dependent and len(dependent.inherited) > 1)):
            unseen.append(PATH)
        return Problem("missing", dependent, name, unseen=tuple(unseen))

    def _resolve_needs(self, obj: LoadedObject, pending: Pending) -> None:
        """Imports are bound here, since an export that is a forwarder brings in another DLL."""
        super()._resolve_needs(obj, pending)
        if is_mkl(obj.label) and self.setup.mkl_opens_runtime:
            path = self.setup.files.find(posixpath.dirname(obj.path), _MKL_RUNTIME)
            if path and (runtime := self._resolve(path, obj, pending)):
                obj.needs[_MKL_RUNTIME] = runtime
        wanted: dict[str, Iterable[bytes]] = dict(_pe(obj).imported)
        for _ in range(MAX_FORWARDS):
            forwarded: dict[str, set[bytes]] = {}
            for dll, names in wanted.items():
                if dll not in obj.needs:
                    continue
                exports = _pe(obj.needs[dll]).exports
                if missing := sorted(name for name in names if name not in exports):
                    pending.problems.append(Problem("symbol", obj, dll, symbols=tuple(map(Symbol, missing))))
                for target in filter(None, map(exports.get, names)):
                    file, symbol = _forwarded(target)
                    forwarded.setdefault(file, set()).add(symbol)
            for dll in sorted(forwarded.keys() - obj.needs.keys()):
                if provider := self._resolve(dll, obj, pending):
                    obj.needs[dll] = provider
            wanted = dict(forwarded)

    def _bind(self, pending: Pending, scope: Sequence[LoadedObject]) -> Iterator[Problem]:
        for obj in pending.added:
            if locks_mutex_on_load(obj.label):
                yield from self._old_runtime(obj)

    def _old_runtime(self, obj: LoadedObject) -> Iterator[Problem]:
        """A build that opts out of the constexpr constructor calls `_Mtx_init_in_situ`, and works everywhere."""
        binary = _pe(obj)
        for dll, provider in obj.needs.items():
            names, version = binary.imported.get(dll, frozenset()), _pe(provider).file_version
            constexpr = b"_Mtx_lock" in names and b"_Mtx_init_in_situ" not in names
            if (
                constexpr
                and binary.linker_version >= CONSTEXPR_MUTEX_LINKER
                and (version or (99,)) < CONSTEXPR_MUTEX_RUNTIME
            ):
                versions = (CONSTEXPR_MUTEX_LINKER, version or ())
                yield Problem("runtime", obj, dll, versions=tuple(".".join(map(str, parts)) for parts in versions))


def _forwarded(target: bytes) -> tuple[str, bytes]:
    """Return the DLL and the symbol that an export forwards to."""
    module, _, symbol = target.rpartition(b".")
    file = module.decode("latin-1")
    return file if "." in file else f"{file}.dll", symbol


def _pe(obj: LoadedObject) -> PeBinary:
    return cast(PeBinary, obj.binary)  # a file of another format is never loaded
