"""Finds the owner of a module's path: a distribution, the standard library or the project."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from envdoctor.model.files import entries, is_within, kind_of
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import STDLIB
from envdoctor.probes.context import Context
from envdoctor.probes.packages.editables import Pointers
from envdoctor.probes.packages.inventory import Installation
from envdoctor.specs.versions import normalize


class Ownership:
    def __init__(self, context: Context, pointers: Mapping[str, Pointers], projects: Iterable[str]) -> None:
        self._context, self._inventory = context, context.inventory
        self._files: dict[str, list[str]] = {}
        # Folders, each with its owner or None for "that of the top-level module"; the longest goes first.
        folders: dict[str, str | None] = dict.fromkeys(projects, PROJECT)
        folders |= {e.path: STDLIB if e.place == "stdlib" else folders.get(e.path) for e in context.interpreter.path}
        self._tops = {
            (one.package.location, module): one.package.key
            for one in reversed(self._inventory.installations)
            for module in one.package.modules
        }
        self.editable_modules = {key: self._editable(key, found, folders) for key, found in pointers.items()}
        self._folders = sorted(folders.items(), key=lambda item: -len(item[0]))

    def claim_of(self, path: str) -> tuple[str | None, int | None]:
        """Return the owner, and the size that its installer recorded."""
        if claimant := self._claimant(path):
            package = claimant.package
            key = STDLIB if package.name == "python" and package.manager == "conda" else package.key
            return key, claimant.files[path] if package.manager != "system" else None
        for folder, owner in self._folders:
            if path.startswith(folder) and (is_within(path, folder) or path == f"{folder}.py"):
                top = path[len(folder) + 1 :].partition("/")[0].partition(".")[0]
                # Modules without metadata, as some Linux distributions ship them, go by their own name.
                return self._tops.get((folder, top)) or owner or normalize(top), None
        return None, None

    def files_of(self, owner: str) -> Sequence[str]:
        """Return its modules, stubs and libraries. They are sorted, since installers list them in different orders."""
        if owner not in self._files:
            installation = self._inventory.get(owner)
            if installation is None or installation.package.editable:
                return []
            stubs = (path for path in installation.files if path.endswith(".pyi"))
            self._files[owner] = sorted([*installation.code, *stubs])
        return self._files[owner]

    def _claimant(self, path: str) -> Installation | None:
        claimants = self._inventory.claimants(path)
        if len(claimants) > 1:  # the one whose file it is now
            try:
                found = self._context.machine.view.stat(path)
            except OSError:
                found = None
            claimants = (*(one for one in claimants if found and one.files[path] == found.size), *claimants)
        return claimants[0] if claimants else None

    def _editable(self, key: str, pointers: Pointers, folders: dict[str, str | None]) -> list[str]:
        """Return the modules that a package keeps outside its site folder."""
        view = self._context.machine.view
        folders.update(dict.fromkeys(pointers.modules.values(), key))
        modules = list(pointers.modules)
        for folder in pointers.folders:
            names = [name for name, kind in entries(view, folder).items() if kind == "dir" and name.isidentifier()]
            packages = [name for name in sorted(names) if kind_of(view, f"{folder}/{name}/__init__.py")]
            named = [name for name in packages if normalize(name) == key]
            self._tops.update({(folder, name): key for name in named or packages})
            modules += named or packages
        return modules
