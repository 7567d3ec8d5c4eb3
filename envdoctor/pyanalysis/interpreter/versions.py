"""Versions as values, so that a test such as `Version(numpy.__version__) < Version("2")` can be decided."""

from __future__ import annotations

from envdoctor.pyanalysis.modules import UNKNOWN, Value
from envdoctor.specs.versions import numbers, parse_version
from envdoctor.util.records import frozen


@frozen
class Release:
    """A final release. The many parsers disagree about all others, and about trailing zeros."""

    text: str

    def part(self, name: str) -> Value:
        parts = numbers(self.text)
        named = dict(zip(("major", "minor", "micro"), (*parts, 0, 0), strict=False))
        return {**named, "release": parts, "base_version": self.text, "public": self.text}.get(name, UNKNOWN)


def release_of(text: Value) -> Value:
    version = parse_version(text) if isinstance(text, str) else None
    plain = version is not None and version.public == version.base_version and not version.epoch
    return Release(version.base_version) if version and plain else UNKNOWN


def comparable(one: Release, other: Release) -> tuple[Value, Value]:
    """Return both as tuples, or as unknown if they are equal but spelt differently.

    To LooseVersion, 1.2 is less than 1.2.0.
    """
    if one.text != other.text and parse_version(one.text) == parse_version(other.text):
        return UNKNOWN, UNKNOWN
    return numbers(one.text), numbers(other.text)
