"""An index of the shared libraries that packages installed, and of their owners."""

from __future__ import annotations

import posixpath
import re
from functools import cached_property

from envdoctor.binary.loaders.base import LoadedObject
from envdoctor.model.files import is_within, kind_of
from envdoctor.model.findings import PROJECT
from envdoctor.model.native import PYTHON, LibraryFile
from envdoctor.model.packages import Package
from envdoctor.probes.context import Context
from envdoctor.probes.libraries.package_facts import PackageFacts


def stem(name: str) -> str:
    """Return a library's name without its version, tag or hash: what its releases have in common."""
    name = posixpath.basename(name)
    if name.lower().endswith((".dll", ".pyd")):
        return re.sub(r"(-[0-9a-f]{8,32}(?=\.)|-\d[\d_]*(?=[-.])|\.).*", "", name.lower())
    return re.sub(r"(-[0-9a-f]{8}(?=[-.])|-\d+(?=\.)|\.).*", "", name)


def is_vendored(path: str) -> bool:
    """Whether auditwheel, delvewheel or delocate copied it into a wheel, for that wheel alone."""
    return ".libs/" in path or "/.dylibs/" in path


class LibraryIndex:
    def __init__(self, context: Context, packages: PackageFacts) -> None:
        """Whatever concerns the packages is asked of `packages`, never of the context's inventory."""
        self.context, self.packages = context, packages
        self.files = packages.libraries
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
        return self.packages.named(key or "")

    def owner(self, path: str) -> str | None:
        if path not in self._owners:
            self._owners[path] = self._find_owner(path)
        return self._owners[path]

    def describe(self, obj: LoadedObject) -> LibraryFile:
        return self.describe_path(obj.path, obj.label, obj.via)

    def describe_path(self, path: str, name: str | None = None, via: str | None = None) -> LibraryFile:
        return LibraryFile(name or posixpath.basename(path), path, self.owner(path), None if via == "path" else via)

    def dependencies(self, key: str | None) -> list[str]:
        return self.packages.dependencies(key or "")

    def related(self, key: str | None) -> set[str]:
        """The package, its dependencies, and theirs: conda's libraries often lie behind a metapackage."""
        return {key, *self.packages.related(key)} if key else set()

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
            if claimants := self.packages.claimants(spelling):
                return claimants[0]
        if "/lib-dynload/" in path or "/DLLs/" in path or re.match(r"(lib)?python[\d.]*", posixpath.basename(path)):
            return PYTHON
        if (site := self.site_of(path)) and site != context.machine.project:
            # A distribution's packages and editable installs list no files, but they name their modules.
            top = stem(path[len(site) + 1 :].partition("/")[0])
            for package in self.packages.providers(top):
                if package.location == site or package.editable:
                    return PROJECT if package.editable and self._in_project(path) else package.key
        return PROJECT if self._in_project(path) else None

    def _in_project(self, path: str) -> bool:
        """Whether the file is the project's own, and not part of an environment below the working folder."""
        project, interpreter = self.context.machine.project, self.context.interpreter
        if not project or project == "/" or not is_within(path, project) or "/site-packages/" in path:
            return False
        prefixes = filter(None, (interpreter.prefix, interpreter.base_prefix))
        return not any(is_within(path, prefix) and not is_within(project, prefix) for prefix in prefixes)
