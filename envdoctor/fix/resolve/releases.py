"""The releases of a package that this Python can install. The index is asked only about packages under suspicion."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import date
from functools import cached_property

from packaging import tags
from packaging.version import Version

from envdoctor.fix.resolve.index import Index, IndexFile, Release
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers, parse_version, satisfies


class Releases:
    """Its methods raise `Unreachable`."""

    def __init__(self, snapshot: Snapshot, index: Index, may_build: Collection[str] = ()) -> None:
        self.index = index
        self._snapshot = snapshot
        self._may_build = may_build  # the user's --build
        self.named: set[str] = set()  # by the user, in --install

    def usable(self, name: str) -> list[Release]:
        """Return the final releases that have a wheel for this Python, or may be built. The oldest is first."""
        return [
            release
            for release in self.index.releases(name)
            if not release.version.is_prerelease and (self.wheel(release) or self.can_build(release))
        ]

    def wheel(self, release: Release) -> IndexFile | None:
        return next((file for file in release.wheels if self._fits(file) and self._tags.intersection(file.tags)), None)

    def can_build(self, release: Release) -> bool:
        """Return whether it must be built from source, and may be.

        Building runs the package's code. Besides what the user allowed, that is accepted for a release that has no
        wheels at all, if the user named the package or has already installed it from source.
        """
        if self.wheel(release) or not any(self._fits(file) for file in release.files if not file.is_wheel):
            return False
        installed = self.find(release.name, self._snapshot.version(release.name))
        accepted = release.name in self.named or (installed is not None and not installed.wheels)
        return release.name in self._may_build or (accepted and not release.wheels)

    def find(self, name: str, version: str | None) -> Release | None:
        parsed = parse_version(version)
        if parsed is None:
            return None
        return next((release for release in self.index.releases(name) if release.version == parsed), None)

    def available_since(self, name: str, version: str | None) -> date | None:
        """Return the day from which this Python could install the release."""
        release = self.find(name, (version or "").partition("+")[0])
        wheel = release and self.wheel(release)
        return (wheel and wheel.uploaded) or (release.released if release else None)

    def series_after(self, name: str, version: Version) -> str:
        """Return the next series, such as 2 after NumPy 1.26.4. It is counted up unless the releases are at hand."""
        *head, last = current = series_of(version)
        known = (series_of(release.version) for release in self.index.fetched(name))
        following = next((series for series in known if series > current), (*head, last + 1))
        return ".".join(map(str, following)).removesuffix(".0")

    def pythons_with_wheels(self, releases: Iterable[Release]) -> list[str]:
        """Return the versions of CPython for which one of these releases has a wheel on this platform."""
        platforms = {tag.rpartition("-")[2] for tag in self._tags}
        found = (tag.split("-") for release in releases for wheel in release.wheels for tag in wheel.tags)
        names = {python for python, _, platform in found if platform in platforms and re.fullmatch(r"cp\d\d+", python)}
        return sorted((f"{name[2]}.{name[3:]}" for name in names), key=numbers)

    def _fits(self, file: IndexFile) -> bool:
        python = self._snapshot.interpreter.version
        limit = self.index.sources.exclude_newer
        if file.yanked or (file.uploaded and limit and file.uploaded >= limit):
            return False
        return satisfies(python, file.requires_python or "") is not False

    @cached_property
    def _tags(self) -> frozenset[str]:
        """The environment's Python on our platform, which is the same machine. The resolver has the last word."""
        interpreter = self._snapshot.interpreter
        version = numbers(interpreter.version)[:2]
        short, abi, platform = [*(interpreter.tag or "").split("-", 2), "", ""][:3]
        platforms = [*tags.platform_tags(), platform]
        found = [
            *tags.cpython_tags(version, [abi] if abi else None, platforms),
            *tags.compatible_tags(version, short or None, platforms),
        ]
        return frozenset(map(str, found))


def series_of(version: Version) -> tuple[int, ...]:
    """Return the part of a version that changes when its interface does: 1.26 of 1.26.4, but all of 0.0.184."""
    release = (*version.release, 0, 0)
    return release[:3] if release[:2] == (0, 0) else release[:2]


def last_of_each_series(releases: Iterable[Release]) -> list[Release]:
    return list({series_of(release.version): release for release in releases}.values())
