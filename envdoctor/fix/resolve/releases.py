"""The releases of a package that this Python can install. The installer is asked only about suspects."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import importlib_metadata
from packaging.version import Version

from envdoctor.data.distributions import is_known_distribution
from envdoctor.data.history import Release, package_history
from envdoctor.fix.resolve.installers import Found, Installer
from envdoctor.model.fixing import PackageChange
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.moves import Move
from envdoctor.plans.releases import runs_here
from envdoctor.specs.versions import dotted, parse_version, satisfies, series_of

MAX_SERIES = 80  # of one package, each of which takes a call of uv
PYTHONS = tuple(f"3.{minor}" for minor in range(6, 16))


def is_public(name: str) -> bool:
    """Return whether our tables know the name as that of a well-known project, and so not a stranger's."""
    return is_known_distribution(name) or package_history(name) is not None


class Releases:
    """Its methods raise `Unreachable`."""

    def __init__(self, snapshot: Snapshot, installer: Installer, may_build: Collection[str] = ()) -> None:
        self._snapshot, self._installer = snapshot, installer
        self._python = snapshot.interpreter.executable or ""
        self.may_build = may_build  # the user's --build
        self.named: set[str] = set()  # by the user, in --install. What they require may be built as they may
        self._usable: dict[str, list[Release]] = {}
        self._answers: dict[tuple[str, str, bool, str | None], Found | None] = {}

    def newest(self, name: str, specifier: str, *, source: bool = False, python: str | None = None) -> Found | None:
        """Return the highest release in a range that has a wheel, or with `source` any file."""
        key = (name, specifier, source, python)
        if key not in self._answers:
            move = Move(name, specifier)
            self._answers[key] = self._installer.newest(self._python, move, source=source, version=python)
        return self._answers[key]

    def usable(self, name: str) -> list[Release]:
        """Return final releases that have a wheel or may be built, at least the last of each series, oldest first."""
        if name not in self._usable:
            self._usable[name] = list(self._walk_back(name))[::-1]
        return self._usable[name]

    def can_build(self, name: str, specifier: str) -> bool:
        """Return whether a release in the range must be built from source, and may be.

        Building runs the package's code. Besides what the user allowed, that is accepted for a release that has no
        wheels at all, if the user's install leads to it or the user has already installed it from source.
        """
        accepted = name in self.may_build or bool(self.named) or self._is_built(name)
        found = self.newest(name, specifier, source=True) if accepted else None
        if found is None or self.newest(name, f"=={found.version}"):
            return False
        history = package_history(name)
        known = history.release(found.version) if history else None
        return (
            name in self.may_build
            or bool(known and known.pure_source)
            or not self.pythons_with_wheels(name, f"=={found.version}")
        )

    def available_since(self, name: str, version: str | None) -> date | None:
        """Return the day from which this Python could install the release, if the index or the history says."""
        public = (version or "").partition("+")[0]
        found = self.newest(name, f"=={public}", source=True) if parse_version(public) else None
        day = found and _release_of(name, found).date
        return date.fromisoformat(day) if day else None

    def series_after(self, name: str, version: Version) -> str:
        """Return the next series, such as 2 after NumPy 1.26.4. It is counted up unless the releases are at hand."""
        *head, last = current = series_of(version)
        history = package_history(name)
        releases = self._usable.get(name) or (history.releases if history else ())
        following = next((one for one in (series_of(r.parsed) for r in releases) if one > current), (*head, last + 1))
        return dotted(following).removesuffix(".0")

    def pythons_with_wheels(self, name: str, specifier: str) -> list[str]:
        """Return the versions of CPython for which a release in the range has a wheel on this platform."""
        history, system = package_history(name), self._snapshot.system
        known = [one for one in history.releases if satisfies(one.version, specifier)] if history else []
        if not known:
            return [python for python in PYTHONS if self.newest(name, specifier, python=python)]
        wheels = [replace(one, pure_source=False) for one in known]
        return [python for python in PYTHONS if any(one.supports(python, system.os, system.machine) for one in wheels)]

    def unpacked(self, name: str, version: str) -> Path:
        """Return a folder with the files of a wheel, which are for reading only. Raises `InstallerError`."""
        prefix = tempfile.mkdtemp(dir=self._installer.folder)
        self._installer.unpack(self._python, [PackageChange(name, new=version)], prefix, hashed=False)
        return site_under(prefix)

    def read(self, name: str, version: str) -> Package:
        """Return a release with the requirements that its wheel states. Raises `InstallerError`."""
        (info,) = self.unpacked(name, version).glob("*.dist-info")
        return Package(name, version, requires=tuple(importlib_metadata.Distribution.at(info).requires or ()))

    def _walk_back(self, name: str) -> Iterator[Release]:
        """Ask for the highest release before the last one's series, until the history can tell the rest."""
        source, history = name in self.may_build or self._is_built(name), package_history(name)
        installed = parse_version((self._snapshot.version(name) or "").partition("+")[0])
        limit = ""
        for _ in range(MAX_SERIES):
            found = self.newest(name, limit, source=source)
            version = parse_version(found.version) if found else None
            if found is None or version is None or version.is_prerelease:
                return
            yield _release_of(name, found)
            if history and (known := history.release(found.version)) and known.date == found.uploaded:
                earlier = (one for one in reversed(history.releases) if one.parsed < known.parsed)
                usable = (replace(one, pure_source=source and not one.wheels) for one in earlier)
                yield from (one for one in usable if name in self.may_build or runs_here(one, self._snapshot))
                return
            in_own_series = installed and installed <= version and series_of(installed) == series_of(version)
            limit = f"<{installed if in_own_series else dotted(series_of(version))}"

    def _is_built(self, name: str) -> bool:
        """Return whether the installed release of a public package is published only as source."""
        version = parse_version(self._snapshot.version(name))
        return bool(version) and is_public(name) and not self.pythons_with_wheels(name, f"=={version}")


def site_under(prefix: str) -> Path:
    """Return the folder of packages that an install has made under a prefix."""
    sites = (*Path(prefix).glob("[Ll]ib*/*/site-packages"), Path(prefix, "Lib", "site-packages"))
    return next((site for site in sites if any(site.glob("*"))), sites[0])


def last_of_each_series(releases: Iterable[Release]) -> list[Release]:
    return list({series_of(release.parsed): release for release in releases}.values())


def _release_of(name: str, found: Found) -> Release:
    history = package_history(name)
    known = history and history.release(found.version)
    return Release(found.version or "", found.uploaded or (known.date if known else ""))
