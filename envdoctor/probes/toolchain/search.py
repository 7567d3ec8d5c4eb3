"""Finds programs as a shell does, and tells from their files what they are. Nothing is run."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from envdoctor.model.files import FileView, entries, kind_of, read_text
from envdoctor.model.machine import Machine
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.toolchain import Lack, Tool
from envdoctor.probes.system.search_paths import search_path
from envdoctor.specs.versions import numbers

_GCC = re.compile(r"(?:^|-)(?:gcc|g\+\+|cc|c\+\+)(?:-(\d[\d.]*))?$")
_CLANG = re.compile(r"clang(?:\+\+)?(?:-(\d+))?$")
_RELEASE = b"Cuda compilation tools, release "
_BINUTILS: tuple[Lack, ...] = ("as", "ld")
_MAX_DRIVER_BYTES = 8 << 20
_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_SYSTEM_INCLUDES = ("/usr/local/include", "/usr/include")


class Search:
    """The places in which the examined program will look."""

    def __init__(self, machine: Machine, snapshot: Snapshot, unknown: Iterable[str] = ()) -> None:
        """The program sets the `unknown` variables itself."""
        self.machine, self.view, self.snapshot = machine, machine.view, snapshot
        self.prefix = snapshot.interpreter.prefix or "/usr"
        self.sites = [entry.path for entry in snapshot.interpreter.path if entry.path.endswith("-packages")]
        self._path = search_path(machine, "PATH") if "PATH" in machine.variables else ["/bin", "/usr/bin"]
        self._windows = snapshot.system.os == "windows"
        own = f"{self.prefix}/bin"
        active = self._windows or self.view.realpath(own) in map(self.view.realpath, self._path)
        self._inactive = [] if active else [own]
        self.unknown = set(unknown)
        if not active and any("gcc" in name for name in entries(self.view, f"{self.prefix}/etc/conda/activate.d")):
            self.unknown |= {"CC", "CXX", "NVCC_PREPEND_FLAGS"}  # activating sets them

    def variable(self, name: str) -> str | None:
        return self.machine.variables.get(name)

    def folders(self, *variables: str) -> list[str]:
        return [folder for name in variables for folder in search_path(self.machine, name)]

    def absolute(self, path: str) -> str:
        path = path.replace("\\", "/") if self._windows else path
        return posixpath.normpath(path if path[1:3] == ":/" else posixpath.join(self.machine.project or "/", path))

    def first(self, paths: Iterable[str]) -> str | None:
        return next((path for path in paths if kind_of(self.view, path) == "file"), None)

    def include_folders(self, *, cpp: bool = True) -> list[str]:
        """Return the folders that a compiler here may search for headers."""
        flagged = re.findall(r"(?:-I|-isystem)[= ]*(/\S+)", " ".join(self.variable(name) or "" for name in _FLAGS))
        return [*self.folders("CPATH", "CPLUS_INCLUDE_PATH" if cpp else "C_INCLUDE_PATH"), *flagged, *_SYSTEM_INCLUDES]

    def site_of(self, module: str) -> str | None:
        return next((f"{site}/{module}" for site in self.sites if module in entries(self.view, site)), None)

    def program(self, name: str, command: str | None = None, before: Sequence[str] = ()) -> Tool:
        """Return what `command`, which defaults to the name, runs: as it does with the environment activated."""
        command = name if command is None else command
        file = f"{command}.exe" if self._windows and not command.lower().endswith(".exe") else command
        folders = (*before, *self._inactive, *self._path)
        is_path = "/" in command or "\\" in command
        paths = [self.absolute(file)] if is_path else [f"{folder}/{file}" for folder in folders]
        present = [path for path in paths if command and kind_of(self.view, path) == "file"]
        runnable = [path for path in present if self._windows or ((one := self.view.stat(path)) and one.executable)]
        path = next(iter(runnable or present), None)
        inactive = not is_path and bool(runnable) and all(posixpath.dirname(one) in self._inactive for one in runnable)
        return Tool(name, path, executable=bool(runnable) or not present, inactive=inactive)

    def named_by(self, variable: str) -> Tool | None:
        """Return the program that a variable names, or None if it is not set."""
        if (value := self.variable(variable)) is None:
            return None
        tool, words = self.program(variable, value), value.split()
        if tool.path is None and len(words) > 1:
            tool = replace(self.program(variable, words[0]), with_arguments=True)
        return replace(tool, asked=value)

    def compiler(self, tool: Tool) -> Tool:
        """Add what kind of compiler it is. A wrapper, such as a script or ccache, stays unknown."""
        real = self.view.realpath(tool.path) if tool.path else ""
        name, prefix = posixpath.basename(real), posixpath.dirname(posixpath.dirname(real))
        if found := _CLANG.search(name):
            llvm = re.search(r"llvm-?(\d+)", real)
            own = [f"{prefix}/lib/clang/{one}/include" for one in entries(self.view, f"{prefix}/lib/clang")]
            folders = (*own, f"{prefix}/include", *self.include_folders())
            without = bool(own) and not self.first(f"{folder}/omp.h" for folder in folders)
            version = found[1] or (llvm[1] if llvm else None)
            return replace(tool, family="clang", version=version, lacks=("omp.h",) if without else ())
        if not (found := _GCC.search(name)) or not (homes := self._gcc_folders(prefix, name, found[1])):
            return tool
        majors = {numbers(posixpath.basename(home))[0] for home in homes}
        version = max(map(posixpath.basename, homes), key=numbers) if len(majors) == 1 else None
        lacks: list[Lack] = []
        if self.first(f"{home}/cc1" for home in homes) and not self.first(f"{home}/cc1plus" for home in homes):
            lacks.append("cc1plus")
        if prefix in ("/usr", "/"):
            if not self.first(f"{one}/stdlib.h" for one in self.include_folders(cpp=False)):
                lacks.append("stdlib.h")
            standard = (f"/usr/include/c++/{one}" for one in entries(self.view, "/usr/include/c++"))
            beside = (f"{home}/include/{one}" for home in homes for one in ("c++", f"g++-v{max(majors)}"))  # Gentoo's
            if not self.first(f"{one}/cstdlib" for one in (*standard, *beside, *self.include_folders())):
                lacks.append("cstdlib")
            lacks += (one for one in _BINUTILS if not self._finds(real, homes, one))
        gcc = replace(tool, family="gcc", version=version, conda="-conda" in name, lacks=tuple(lacks))
        return replace(gcc, shares_library=not self.first(f"{home}/libstdc++_nonshared.a" for home in homes))

    def versioned_compilers(self) -> list[Tool]:
        """Return the other releases of g++ on PATH, one of which nvcc may accept."""
        names = {name for folder in self._path for name in entries(self.view, folder) if name.startswith("g++-")}
        return [self.program(name) for name in sorted(names, key=lambda name: numbers(name[4:]), reverse=True)]

    def _finds(self, gcc: str, homes: list[str], name: str) -> bool:
        """Whether the system's gcc finds a program of binutils: on PATH, in its folders, or where it was told to."""
        targets = {home.split("/")[-2] for home in homes}
        own = (*homes, *(f"/usr/{target}/bin" for target in targets), *self.folders("COMPILER_PATH"))
        if any(self.program(one, before=own).works for one in (name, *(f"{target}-{name}" for target in targets))):
            return True
        text = read_text(self.view, gcc, _MAX_DRIVER_BYTES) or ""
        return f"--with-{name}=" in text and bool(self.first([f"/usr/bin/{name}"]))

    def _gcc_folders(self, prefix: str, name: str, version: str | None) -> list[str]:
        """Return the folders of a gcc's own programs and libraries, each named for its version."""
        roots = [f"{prefix.rstrip('/')}/{folder}/gcc" for folder in ("lib", "lib64", "libexec")]
        targets = [(root, target) for root in roots for target in entries(self.view, root) if "mingw" not in target]
        own = [(root, target) for root, target in targets if name.startswith(target)] or targets
        homes = (f"{root}/{target}/{one}" for root, target in own for one in entries(self.view, f"{root}/{target}"))
        wanted = numbers(version)[:1]
        return [home for home in homes if (found := numbers(posixpath.basename(home))) and wanted in ((), found[:1])]


def cuda_version_in(view: FileView, path: str) -> str | None:
    """Return the release that one of NVIDIA's programs would print for --version."""
    try:
        with view.map(path) as data:
            start = len(data)
            while (start := data.rfind(_RELEASE, 0, start)) >= 0:  # it is near the end
                if found := re.match(rb"[\d.]+, V([\d.]+)", data[start + len(_RELEASE) : start + 80]):
                    return found[1].decode()
    except OSError:
        pass
    return None
