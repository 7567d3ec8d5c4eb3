"""An index of the shared libraries that packages installed, and of their owners."""

from __future__ import annotations

import posixpath
import re
from functools import cached_property

from envdoctor.binary.loaders.base import LoadedObject
from envdoctor.model.files import entries, is_within, kind_of
from envdoctor.model.findings import PROJECT
from envdoctor.model.native import PYTHON, LibraryFile
from envdoctor.model.packages import Package
from envdoctor.probes.context import Context
from envdoctor.probes.packages.inventory import Installation
from envdoctor.specs.versions import normalize

_SUFFIXES = {"windows": (".dll", ".pyd", ".DLL"), "macos": (".dylib", ".so")}
_ELF_NAME = re.compile(r"\.(so(\.\d[\w.]*)?|pyd)$")


def stem(name: str) -> str:
    """Return a library's name without its version, tag or hash: what its releases have in common."""
    name = posixpath.basename(name)
    if name.lower().endswith((".dll", ".pyd")):
        return re.sub(r"(-[0-9a-f]{8,32}(?=\.)|-\d[\d_]*(?=[-.])|\.).*", "", name.lower())
    return re.sub(r"(-[0-9a-f]{8}(?=[-.])|-\d+(?=\.)|\.).*", "", name)


def is_vendored(path: str) -> bool:
    """Whether auditwheel, delvewheel or delocate copied it into a wheel, for that wheel alone."""
    return ".libs/" in path or "/.dylibs/" in path


def libraries_of(installation: Installation, system: str | None) -> list[str]:
    """Return its shared libraries and extension modules, as recorded: some may be gone."""
    compiled = (path for path in installation.code if not path.endswith(".py"))
    suffixes = _SUFFIXES.get(system or "")
    return sorted(path for path in compiled if (path.endswith(suffixes) if suffixes else _ELF_NAME.search(path)))


class LibraryIndex:
    def __init__(self, context: Context) -> None:
        self.context, self._inventory = context, context.inventory
        active = [one for one in self._inventory.installations if one.package.active]
        self.files: dict[str, list[str]] = {}  # by owner
        for one in active:
            if paths := libraries_of(one, context.system.os):
                self.files.setdefault(one.package.key, []).extend(paths)
        self._packages = {normalize(one.package.name): one.package for one in active}  # conda's names too
        self._packages |= {one.package.key: one.package for one in reversed(active)}
        self._related: dict[str, set[str]] = {}
        self.by_stem: dict[str, list[str]] = {}
        self._owners: dict[str, str | None] = {}
        for owner, paths in self.files.items():
            for path in paths:
                self._owners.setdefault(path, owner)
                self.by_stem.setdefault(stem(path), []).append(path)

    def named(self, name: str) -> list[str]:
        """Return the recorded files of this name. Stubs and cross-compilers' copies are only for linking against."""
        paths = (path for path in self.by_stem.get(stem(name), ()) if self.same_name(path, name))
        return [path for path in paths if "/stubs/" not in path and "/sysroot/" not in path]

    def same_name(self, path: str, name: str) -> bool:
        one, other = posixpath.basename(path), posixpath.basename(name)
        return one == other or (self.context.system.os == "windows" and one.lower() == other.lower())

    def exists(self, path: str) -> bool:
        return kind_of(self.context.machine.view, path) == "file"

    def package(self, key: str | None) -> Package | None:
        return self._packages.get(key or "")

    def owner(self, path: str) -> str | None:
        if path not in self._owners:
            self._owners[path] = self._find_owner(path)
        return self._owners[path]

    def describe(self, obj: LoadedObject) -> LibraryFile:
        return self.describe_path(obj.path, obj.label, obj.via)

    def describe_path(self, path: str, name: str | None = None, via: str | None = None) -> LibraryFile:
        return LibraryFile(name or posixpath.basename(path), path, self.owner(path), None if via == "path" else via)

    def dependencies(self, key: str | None) -> set[str]:
        """Return the installed packages that it requires, with those of its extras."""
        names = package.all_dependencies if (package := self.package(key)) else ()
        return {self._packages[name].key for name in names if name in self._packages}

    def related(self, key: str | None) -> set[str]:
        """Return the package, its dependencies, and theirs: conda's libraries often lie behind a metapackage."""
        if key and key not in self._related:
            direct = self.dependencies(key)
            self._related[key] = {key}.union(direct, *map(self.dependencies, direct))
        return self._related[key] if key else set()

    def is_required(self, key: str) -> bool:
        return any(key in package.dependencies for package in self._inventory.packages)

    def has_module(self, name: str) -> bool:
        """Whether a package, or anything on `sys.path`, has this top-level name."""
        machine = self.context.machine
        folders = (*(entry.path for entry in self.context.interpreter.path), *filter(None, [machine.project]))
        on_path = (entry.partition(".")[0] for folder in folders for entry in entries(machine.view, folder))
        return any(name in package.modules for package in self._inventory.packages) or name in on_path

    def site_of(self, path: str) -> str | None:
        """The entry of `sys.path` that a file lies under."""
        sites = (entry.path for entry in self.context.interpreter.path if is_within(path, entry.path))
        return max(sites, key=len, default=None)

    @cached_property
    def _spellings(self) -> list[tuple[str, str]]:
        """Pair each folder's real path, which the loader uses, with its path on `sys.path`, which RECORD uses."""
        interpreter, view = self.context.interpreter, self.context.machine.view
        folders = filter(
            None, (*(entry.path for entry in interpreter.path), interpreter.prefix, interpreter.base_prefix)
        )
        return [(real, folder) for folder in folders if (real := view.realpath(folder)) != folder]

    def _find_owner(self, path: str) -> str | None:
        context = self.context
        real = context.machine.view.realpath(path)
        respelled = [folder + real[len(top) :] for top, folder in self._spellings if is_within(real, top)]
        for spelling in (path, real, *respelled):
            if package := self._inventory.owner(spelling):
                return package.key
        if "/lib-dynload/" in path or "/DLLs/" in path or re.match(r"(lib)?python[\d.]*", posixpath.basename(path)):
            return PYTHON
        if (site := self.site_of(path)) and site != context.machine.project:
            # A distribution's packages and editable installs list no files, but they name their modules.
            top = stem(path[len(site) + 1 :].partition("/")[0])
            for package in self._packages.values():
                if top in package.modules and (package.location == site or package.editable):
                    return PROJECT if package.editable and self._in_project(path) else package.key
        return PROJECT if self._in_project(path) else None

    def _in_project(self, path: str) -> bool:
        """Whether the file is the project's own, and not part of an environment below the working folder."""
        project, interpreter = self.context.machine.project, self.context.interpreter
        if not project or project == "/" or not is_within(path, project) or "/site-packages/" in path:
            return False
        prefixes = filter(None, (interpreter.prefix, interpreter.base_prefix))
        return not any(is_within(path, prefix) and not is_within(project, prefix) for prefix in prefixes)
