"""A venv that holds only the metadata of an environment's packages, for the resolver to work on.

uv and pip keep what is installed wherever they can, and need no index for it. In the skeleton they also see the
packages of conda, of the user site and of a base Python. And they do not see the requirements that are broken
already, which they would set about repairing.
"""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Collection, Iterator, Mapping

from envdoctor.data.requirements import marker_values
from envdoctor.fix.resolve.installers import Installer
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.requirements import Requirement, parse_valid_requirement
from envdoctor.specs.versions import parse_version, satisfies


class Skeleton:
    def __init__(self, snapshot: Snapshot, prefix: str, installer: Installer) -> None:
        installer.make_environment(snapshot.interpreter.executable or "", prefix)
        self.python = os.path.join(prefix, "Scripts/python.exe" if os.name == "nt" else "bin/python")
        site = glob.glob(os.path.join(glob.escape(prefix), "Lib" if os.name == "nt" else "lib/*", "site-packages"))[0]
        self._folders: dict[str, str] = {}
        values = marker_values(snapshot)
        for name, package in snapshot.active.items():
            if (version := parse_version(package.python_version)) and (package.manager != "conda" or package.dist_name):
                folder = self._folders[name] = os.path.join(site, f"{name.replace('-', '_')}-{version}.dist-info")
                os.mkdir(folder)
                for file, text in {"METADATA": _metadata(package, snapshot, values), "RECORD": ""}.items():
                    with open(os.path.join(folder, file), "w", encoding="utf-8") as written:
                        written.write(text)

    @property
    def names(self) -> Collection[str]:
        return self._folders.keys()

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


def _metadata(package: Package, snapshot: Snapshot, values: Mapping[str, str]) -> str:
    def holds(requirement: Requirement) -> bool:
        if requirement.optional or requirement.applies(values) is False:
            return True
        return bool(satisfies(snapshot.version(requirement.name), requirement.specifier))

    kept = [one for one in package.requirements if not one.url and holds(one)]
    lines = [
        f"{one.name}{'[' + ','.join(one.extras) + ']' if one.extras else ''}{one.specifier}"
        + (f"; {one.marker}" if one.marker else "")
        for one in kept
    ]
    headers = [
        "Metadata-Version: 2.1",
        f"Name: {package.key}",
        f"Version: {parse_version(package.python_version)}",
        *(f"Provides-Extra: {extra}" for extra in sorted({e for one in package.requirements for e in one.for_extras})),
        *(f"Requires-Dist: {line}" for line in lines if parse_valid_requirement(line)),
    ]
    return "".join(f"{header}\n" for header in headers)
