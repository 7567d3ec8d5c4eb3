"""What the installed Python distributions require of each other, and the tables about such requirements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from envdoctor.data.tables import table
from envdoctor.model.codec import decode
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.markers import evaluate, platform_markers, python_markers
from envdoctor.util.records import frozen


class Dependency(NamedTuple):
    """One requirement of one installed package."""

    required_by: Package
    name: str  # normalised
    specifier: str  # empty for any version
    extras: tuple[str, ...] = ()  # those that it asks of the dependency
    marker: str = ""
    extra: str = ""  # the extra of `required_by` that brings it in

    def __str__(self) -> str:
        return self.name + self.specifier

    def applies(self, values: Mapping[str, str]) -> bool | None:
        """Return whether its marker holds, or `None` if that depends on a value that is unknown."""
        return evaluate(self.marker, values, frozenset([self.extra] if self.extra else ()))


@frozen
class Family:
    """Distributions that install the same modules, so that one can stand in for another."""

    names: tuple[str, ...]
    richer: tuple[str, ...] = ()  # those that have something which the others lack
    adds: str = ""  # what that is


@frozen
class EnforcedPin:
    """A version check that a package makes when it is imported. `tables/enforced-pins.toml` describes the fields."""

    package: str
    versions: str
    dependencies: tuple[str, ...]
    bounds: str
    module: str
    file: str
    source: str


def marker_values(snapshot: Snapshot) -> dict[str, str]:
    """Return the interpreter's marker values, or those that follow from what a listing states."""
    inferred = platform_markers(snapshot.system.os) | python_markers(snapshot.interpreter.version)
    return inferred | dict(snapshot.interpreter.markers)


def installed_dependencies(snapshot: Snapshot) -> list[Dependency]:
    """Return the requirements of the active packages and of the extras that they ask for, whatever their markers."""
    found = [dependency for package in snapshot.active.values() for dependency in _dependencies(package)]
    values = marker_values(snapshot)
    followed: set[tuple[str, str]] = set()
    for dependency in found:  # it grows as extras are followed
        for extra in dependency.extras:
            package = snapshot.active.get(dependency.name)
            if package and (dependency.name, extra) not in followed and dependency.applies(values):
                followed.add((dependency.name, extra))
                found.extend(_dependencies(package, extra))
    return found


def _dependencies(package: Package, extra: str = "") -> Iterator[Dependency]:
    for one in package.requirements:
        if extra in one.for_extras if extra else not one.optional:
            yield Dependency(package, one.name, one.specifier, one.extras, one.marker, extra)


@cache
def families() -> tuple[Family, ...]:
    return tuple(decode(Family, entry) for entry in table("stand-ins")["family"])


def stand_ins(name: str) -> tuple[str, ...]:
    """Return the other distributions that provide the same modules, such as OpenCV's headless build."""
    return tuple(other for family in families() if name in family.names for other in family.names if other != name)


def is_backport(name: str) -> bool:
    """Return whether this distribution is a copy of a module that the standard library now has."""
    return name in table("stand-ins")["standard_library"]


@cache
def enforced_pins() -> tuple[EnforcedPin, ...]:
    return tuple(decode(EnforcedPin, entry) for entry in table("enforced-pins")["pin"])
