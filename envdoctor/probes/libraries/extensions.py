"""The extension modules that a user could import, whether or not a root does."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor.binary.binaries import Binaries
from envdoctor.binary.formats.base import Binary
from envdoctor.model.files import FileView, entries, kind_of
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import PYTHON
from envdoctor.probes.libraries.index import LibraryIndex
from envdoctor.skips import skip

MAX_PROJECT_FOLDERS = 500

_STANDARD_FOLDERS = ("/lib-dynload", "/DLLs")
_NOT_FOR_IMPORT = {"test", "tests", "testing", "examples", "testdata", "test_data"}


class ExtensionFile(NamedTuple):
    owner: str
    path: str
    module: str


def is_extension(binary: Binary, path: str) -> bool:
    name = posixpath.basename(path).partition(".")[0].encode(errors="surrogateescape")
    return any(binary.defines(prefix + name) for prefix in (b"PyInit_", b"PyModExport_", b"init"))


def candidate_files(index: LibraryIndex, roots: Sequence[Root]) -> Iterator[ExtensionFile]:
    """Yield every file that is named and placed like an extension module."""
    context = index.context
    view = context.machine.view
    placed = [(owner, path, index.site_of(path)) for owner, paths in index.files.items() for path in paths]
    for entry in context.interpreter.path:
        if entry.path.endswith(_STANDARD_FOLDERS):
            placed += [(PYTHON, f"{entry.path}/{name}", entry.path) for name in sorted(entries(view, entry.path))]
    for package in context.inventory.packages:
        if package.active and package.manager == "system" and package.location and package.key not in index.files:
            for module in package.modules:
                found = _package_files(view, f"{package.location}/{module}", nested=True)
                placed += [(package.key, path, package.location) for path in found]
    if project := context.machine.project:
        for folder in dict.fromkeys((project, f"{project}/src", *(root.folder for root in roots if root.folder))):
            placed += [(PROJECT, path, folder) for path in _package_files(view, folder) if index.owner(path) == PROJECT]
    seen = set()
    for owner, path, site in placed:
        if site and path.endswith((".so", ".pyd")) and path not in seen:
            seen.add(path)
            *folders, name = path[len(site) + 1 :].split("/")
            parts = (*folders, name.partition(".")[0])
            if all(part.isidentifier() for part in parts) and _NOT_FOR_IMPORT.isdisjoint(folders):
                yield ExtensionFile(owner, path, ".".join(parts))


def suffix_of(path: str) -> str:
    return "." + posixpath.basename(path).partition(".")[2]


def importable(
    files: Sequence[ExtensionFile], suffixes: Sequence[str], binaries: Binaries
) -> dict[str, list[NativeStep]]:
    """Return each owner's extension modules. A library without an init function is a plug-in, and is left out."""
    steps: dict[str, dict[str, NativeStep]] = {}
    fitting = [file for file in files if suffix_of(file.path) in suffixes]
    for owner, path, module in sorted(fitting, key=lambda file: suffixes.index(suffix_of(file.path))):
        found = binaries.open(path)
        if is_extension(found, path) if isinstance(found, Binary) else found and suffix_of(path) != ".so":
            steps.setdefault(owner, {}).setdefault(module, NativeStep("extension", module, path, False))
    return {owner: sorted(modules.values()) for owner, modules in steps.items()}


def for_other_pythons(files: Sequence[ExtensionFile], suffixes: Sequence[str]) -> dict[str, ExtensionFile]:
    """Return one file for each owner whose extension modules all have the tag of another Python."""
    served = {owner for owner, path, _ in files if suffix_of(path) in suffixes and suffix_of(path) != ".so"}
    modules = {module for _, path, module in files if suffix_of(path) in suffixes}
    return {
        owner: ExtensionFile(owner, path, module)
        for owner, path, module in reversed(files)
        if (owner not in served or owner == PROJECT)
        and module not in modules
        and re.match(r"\.(cpython-|cp|pypy)\d", suffix_of(path))
    }


def _package_files(view: FileView, top: str, nested: bool = False) -> Iterator[str]:
    """Yield the `.so` and `.pyd` files below a folder. Only packages are entered: others may hold a data set."""
    folders = [top]
    for folder in folders:
        for name, kind in sorted(entries(view, folder).items()):
            path = f"{folder}/{name}"
            if kind == "file" and name.endswith((".so", ".pyd")):
                yield path
            elif kind == "dir" and name.isidentifier() and (nested or kind_of(view, f"{path}/__init__.py")):
                folders.append(path)
        if folder != folders[-1] and folder == folders[:MAX_PROJECT_FOLDERS][-1]:
            skip(f"only the first {MAX_PROJECT_FOLDERS} folders of {top} were searched for extension modules")
            return
