"""A venv that holds only the metadata of an environment's packages, for the resolver to work on.

uv and pip keep what is installed wherever they can, and need no index for it. In the skeleton they also see the
packages of conda, of the user site and of a base Python. And they do not see the requirements that are broken
already, which they would set about repairing.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
from collections.abc import Collection, Iterable, Iterator

from envdoctor.data.requirements import marker_values
from envdoctor.fix.resolve.installers import Installer
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.requirements import Requirement, parse_valid_requirement
from envdoctor.specs.versions import parse_version, satisfies


class Skeleton:
    def __init__(self, snapshot: Snapshot, prefix: str, installer: Installer) -> None:
        self.python = installer.make_environment(snapshot.interpreter.executable or "", prefix)
        pattern = os.path.join(glob.escape(prefix), "Lib" if os.name == "nt" else "lib/*", "site-packages")
        self._site = glob.glob(pattern)[0]
        self._folders: dict[str, str] = {}
        self._snapshot, self._values = snapshot, marker_values(snapshot)
        for name, package in snapshot.active.items():
            if parse_version(package.python_version) and (package.manager != "conda" or package.dist_name):
                self._folders[name] = self._add(package, filter(self._holds, package.requirements))

    @property
    def names(self) -> Collection[str]:
        return self._folders.keys()

    @contextlib.contextmanager
    def having(self, packages: Collection[Package]) -> Iterator[None]:
        """Show these packages as installed for a while. Hide those of the same names first."""
        folders = [self._add(package, package.requirements) for package in packages]
        try:
            yield
        finally:
            for folder in folders:
                shutil.rmtree(folder)

    @contextlib.contextmanager
    def without(self, names: Collection[str]) -> Iterator[None]:
        """Hide these packages for a while, so that the resolver chooses them afresh, or shows that none is needed."""
        folders = [self._folders[name] for name in set(names) if name in self._folders]
        for folder in folders:
            os.rename(folder, f"{folder}.hidden")
        try:
            yield
        finally:
            for folder in folders:
                os.rename(f"{folder}.hidden", folder)

    def _holds(self, requirement: Requirement) -> bool:
        if requirement.optional or requirement.applies(self._values) is False:
            return True
        return bool(satisfies(self._snapshot.version(requirement.name), requirement.specifier))

    def _add(self, package: Package, requirements: Iterable[Requirement]) -> str:
        folder = os.path.join(
            self._site, f"{package.key.replace('-', '_')}-{parse_version(package.python_version)}.dist-info"
        )
        os.mkdir(folder)
        for file, text in {"METADATA": _metadata(package, requirements), "RECORD": ""}.items():
            with open(os.path.join(folder, file), "w", encoding="utf-8") as written:
                written.write(text)
        return folder


def _metadata(package: Package, requirements: Iterable[Requirement]) -> str:
    """A range that today's installers refuse, such as `>=2011k`, is left out."""
    lines = [
        f"{one.name}{'[' + ','.join(one.extras) + ']' if one.extras else ''}"
        + (one.specifier if ranges.is_valid(one.specifier) else "")
        + (f"; {one.marker}" if one.marker else "")
        for one in requirements
        if not one.url
    ]
    headers = [
        "Metadata-Version: 2.1",
        f"Name: {package.key}",
        f"Version: {parse_version(package.python_version)}",
        *(f"Provides-Extra: {extra}" for extra in sorted({e for one in package.requirements for e in one.for_extras})),
        *(f"Requires-Dist: {line}" for line in lines if parse_valid_requirement(line)),
    ]
    return "".join(f"{header}\n" for header in headers)
