"""The folders that a Python on Windows searches for DLLs, and how to find them from Windows or from outside."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from envdoctor.binary.binaries import Binaries
from envdoctor.binary.contents import has_string
from envdoctor.binary.loaders.base import SearchEntry
from envdoctor.model.system import Interpreter
from envdoctor.model.windows_paths import WindowsFiles
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen

PATH = "PATH"
# What conda's patch of CPython (0007-Add-CondaEcosystemModifyDllSearchPath in python-feedstock) adds at start.
CONDA_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")

_CPUS = {"amd64": "x86_64", "arm64": "arm64", "x86": "x86"}


@frozen
class WindowsSetup:
    files: WindowsFiles
    program_path: str
    cpu: str
    application_folder: str  # of the python.exe that really runs; a venv's only starts it
    python_dll: str
    python_visible: bool
    system_folder: str | None  # None where it cannot be seen
    path: tuple[SearchEntry, ...] | None  # None where it is not known
    working_folder: str | None
    conda_folders: tuple[str, ...]
    classic_search: bool  # Python 3.7 and older
    searches_path: bool  # those, and some of conda's builds of 3.8 and 3.9
    mkl_opens_runtime: bool = True  # unless MKL_THREADING_LAYER chooses other threads


def windows_setup(
    binaries: Binaries, interpreter: Interpreter, variables: Mapping[str, str], working_folder: str | None
) -> WindowsSetup:
    """`variables` is empty for an environment that is examined from another system."""
    files = WindowsFiles(binaries.view, interpreter.prefix or "")
    home = interpreter.base_prefix or interpreter.prefix or ""
    version = numbers(interpreter.version)[:2]
    free_threaded = any("t-win" in suffix for suffix in interpreter.extension_suffixes)
    python_dll = f"python{''.join(map(str, version))}{'t' * free_threaded}.dll"
    dll = binaries.get(files.find(home, python_dll) or "")
    cpu = dll.cpu if dll else _CPUS.get(dict(interpreter.markers).get("platform_machine", "").lower(), "x86_64")
    # A venv that was made from conda's Python has the patch too, and no conda-meta folder.
    marker = "Library\\bin".encode("utf-16-le")
    patched = bool(dll and binaries.scan(dll, lambda data, binary: has_string(data, binary, marker)))
    conda = patched or files.find(home, "conda-meta") is not None
    return WindowsSetup(
        files=files,
        program_path=f"{home}/python.exe",
        cpu=cpu,
        application_folder=home,
        python_dll=python_dll,
        python_visible=dll is not None,
        system_folder=_system_folder(files, variables, cpu),
        path=_path(files, variables[PATH], working_folder) if PATH in variables else None,
        working_folder=working_folder,
        conda_folders=(home, *(f"{home}/{folder}" for folder in CONDA_FOLDERS)) if conda and version >= (3, 8) else (),
        classic_search=version < (3, 8),
        searches_path=version < ((3, 10) if conda and not patched else (3, 8)),
        mkl_opens_runtime=(variables.get("MKL_THREADING_LAYER") or "INTEL").upper() == "INTEL",
    )


def _system_folder(files: WindowsFiles, variables: Mapping[str, str], cpu: str) -> str | None:
    """A 32-bit process on a 64-bit Windows gets SysWOW64 in place of System32."""
    windows = files.locate(variables.get("SYSTEMROOT") or "C:/Windows")
    names = ("SysWOW64", "System32") if cpu == "x86" else ("System32",)
    return next(filter(None, (files.find(windows, name) for name in names)), None) if windows else None


def _path(files: WindowsFiles, value: str, working_folder: str | None) -> tuple[SearchEntry, ...]:
    found = []
    for entry in filter(None, value.split(";")):
        folder = entry.strip('"').replace("\\", "/")
        if located := files.locate(folder if folder[1:2] == ":" else posixpath.join(working_folder or "", folder)):
            found.append(SearchEntry(located, PATH, entry))
    return tuple(found)
