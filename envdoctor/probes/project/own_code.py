"""Missing modules that are the project's own: it is not installed, or an extension of it is not built."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from envdoctor.model.files import FileView, is_within, kind_of, read_text
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFault
from envdoctor.model.machine import Machine
from envdoctor.model.project import OwnModule
from envdoctor.model.snapshot import Snapshot

BUILD_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCES = (".pyx", ".c", ".cpp", ".cc", ".cu")
_LAYOUTS = ("", "src", "lib", "python")  # the folders of a project that its packages lie in
_PACKAGE_SECTION = re.compile(r"^\[(?:project|build-system|tool\.poetry|options)\b", re.MULTILINE)


def probe_own_code(machine: Machine, snapshot: Snapshot) -> tuple[OwnModule, ...]:
    late = (fault.import_fault for fault in snapshot.calls or () if fault.import_fault)
    found: dict[str, OwnModule | None] = {}
    for fault in (*(snapshot.imports.faults if snapshot.imports else ()), *late):
        owners = (snapshot.package(name or PROJECT) for name in (fault.importer, fault.provider))
        is_own = all(package is None or package.editable for package in owners) and fault.provider != "python"
        if is_own and fault.kind in ("module", "name") and machine.project and fault.wanted not in found:
            found[fault.wanted] = _own_module(machine.view, fault, _folders(machine.view, fault.path, machine.project))
    return tuple(filter(None, found.values()))


def build_file(view: FileView, folder: str) -> str | None:
    """Return the file by which pip can install a folder. Many a pyproject.toml holds only the settings of linters."""
    for path in (f"{folder}/{name}" for name in BUILD_FILES):
        text = read_text(view, path)
        if text is not None and (path.endswith(".py") or _PACKAGE_SECTION.search(text)):
            return path
    return None


def _folders(view: FileView, path: str, working: str) -> list[str]:
    """Return the folders above a file, the nearest first, up to its repository's or else the working folder."""
    above = [posixpath.dirname(path) if path.startswith("/") or ":" in path else working]
    while (parent := posixpath.dirname(above[-1])) not in (above[-1], ""):
        above.append(parent)
    top = next((folder for folder in above if kind_of(view, f"{folder}/.git")), None)
    # Without a repository, an example is often run from its own folder, just below the project's.
    top = top or (posixpath.dirname(working) if build_file(view, posixpath.dirname(working)) else working)
    return [folder for folder in above if is_within(folder, top)] or above[:1]


def _own_module(view: FileView, fault: ImportFault, folders: Sequence[str]) -> OwnModule | None:
    path, top = fault.wanted.replace(".", "/"), fault.module.partition(".")[0]
    for place, folder in _places(folders):
        makers = [one for one in (place, *folders[folders.index(folder) :]) if build_file(view, one)]
        maker = makers[0] if makers else None
        setup = (read_text(view, f"{maker}/setup.py") or "") if maker else ""
        source = next((f"{place}/{path}{end}" for end in _SOURCES if kind_of(view, f"{place}/{path}{end}")), None)
        is_named = re.search(rf"""Extension\(\s*(?:name\s*=\s*)?["']{re.escape(fault.wanted)}["']""", setup)
        # A C file that merely shares the module's name is no evidence, unless something builds extensions here.
        if is_named or (source and (source.endswith(".pyx") or "Extension" in setup)):
            return OwnModule(fault.wanted, "not-built", place, maker, source)
        markers = (f"{place}/{top}.py", f"{place}/{top}/__init__.py")
        if fault.provider is None and any(kind_of(view, marker) for marker in markers):
            return OwnModule(fault.wanted, "not-installed", place, maker)
    return None


def _places(folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    return ((posixpath.join(folder, layout).rstrip("/"), folder) for folder in folders for layout in _LAYOUTS)
