"""Names and versions by `packaging`, with `None` for what it cannot parse."""

from __future__ import annotations

import re
from functools import lru_cache

from packaging.version import InvalidVersion, Version


@lru_cache(maxsize=16384)
def normalize(name: str) -> str:
    """Return the PEP 503 form of a distribution's name."""
    return re.sub(r"[-_.]+", "-", name).lower()


@lru_cache(maxsize=4096)
def parse_version(text: str | None) -> Version | None:
    try:
        return Version(text) if text else None
    except (InvalidVersion, ValueError):  # ValueError: more digits than int() takes
        return None


def numbers(text: str | None) -> tuple[int, ...]:
    """Return the leading dotted numbers of a version in any scheme: `535.104.05` is (535, 104, 5)."""
    found = re.match(r"\d{1,18}(?:\.\d{1,18})*", text or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: tuple[int, ...]) -> str:
    """The inverse of `numbers`."""
    return ".".join(map(str, version))


def series_of(version: Version) -> tuple[int, ...]:
    """Return the part of a version that changes when its interface does: 1.26 of 1.26.4, but all of 0.0.184."""
    release = (*version.release, 0, 0)
    return release[:3] if release[:2] == (0, 0) else release[:2]


@lru_cache(maxsize=16384)
def satisfies(version: str | None, specifier: str) -> bool | None:
    """Return whether the version is in the range, or `None` if either is invalid. Pre-releases count."""
    from packaging.specifiers import SpecifierSet  # slow to import, and often not needed

    parsed = parse_version(version)
    try:
        return None if parsed is None else SpecifierSet(specifier).contains(parsed, prereleases=True)
    except ValueError:  # an invalid specifier, or more digits than int() takes
        return None
