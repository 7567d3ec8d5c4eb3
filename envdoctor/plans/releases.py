"""What the release history says about a planned install: which releases it can take, and what they require."""

from __future__ import annotations

from datetime import date

from envdoctor.data.frameworks import is_core
from envdoctor.data.history import PackageHistory, Release, package_history
from envdoctor.data.requirements import marker_values
from envdoctor.model.fixes import Change
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.errors import Refused, doubt
from envdoctor.specs import ranges
from envdoctor.specs.requirements import parse_requirement
from envdoctor.specs.versions import numbers, satisfies

LAST_NUMPY_1 = "1.26.4"
# No earlier wheel can have been built for NumPy 2, whose ABI was first published in 2.0.0rc1.
# https://numpy.org/doc/2.0/dev/depending_on_numpy.html#numpy-2-abi-handling
FIRST_DAY_OF_NUMPY_2 = "2024-03-30"
DAYS_UNTIL_ABANDONED = 730  # a package without a release for this long is not expected to have had one since


def history_of(package: Package | None) -> PackageHistory | None:
    """Return the history of an installed package, if it came from the index that the history describes."""
    return package_history(package.key) if package and package.manager == "pip" and not package.url else None


def installed_release(package: Package | None) -> Release | None:
    history = history_of(package)
    return history.release(package.python_version) if history and package else None


def runs_here(release: Release, snapshot: Snapshot) -> bool:
    """Return whether the release has a wheel for this environment. The history knows only the usual platforms."""
    system, interpreter = snapshot.system, snapshot.interpreter
    machine = (system.machine or "").lower()
    usual = system.os != "other" and system.libc != "musl" and machine in ("", "x86_64", "amd64", "aarch64", "arm64")
    if not usual or interpreter.implementation not in (None, "cpython"):
        return True
    return release.supports(interpreter.version, system.os, machine or None)


def candidates(change: Change, snapshot: Snapshot, doubts: list[str] | None) -> list[Release]:
    """Return the releases that the install can take, newest first, or none if they are unknown.

    Raise `Refused` if it is known to have none.
    """
    history = None if change.conda or change.index else package_history(change.name)
    if history is None:
        return []
    specifier = capped(change)
    allowed = [release for release in history.releases if satisfies(release.version, specifier)]
    if usable := [release for release in allowed if runs_here(release, snapshot)]:
        return usable[::-1]
    if allowed and not ranges.overlap(specifier, f">{history.latest.version}"):
        python = ".".join(map(str, numbers(snapshot.interpreter.version)[:2]))
        reason = f"{change.name}{specifier} has no wheel for {f'Python {python} on ' if python else ''}this platform"
        if _is_numerical(change, allowed[-1], snapshot):
            raise Refused(reason)
        doubt(reason, doubts)  # small extensions often build from source
    elif not allowed and change.package and change.specifier == f">{history.latest.version}":
        reason = f"{change.package.label} was its latest release on {history.date}"
        if (date.fromisoformat(history.date) - date.fromisoformat(history.latest.date)).days > DAYS_UNTIL_ABANDONED:
            raise Refused(f"{change.package.label}, from {history.latest.date[:4]}, has no later release")
        if snapshot.origin == "live" and doubts is not None:
            raise Refused(f"{reason}, and 'envdoctor fix' can ask the index for a later one")
        doubt(reason, doubts)
    return []


def is_uninstallable(name: str, specifier: str, snapshot: Snapshot) -> bool:
    """Return whether the history shows that no release in the range can be installed here."""
    try:
        candidates(Change("install", name, specifier=specifier if ranges.is_valid(specifier) else ""), snapshot, [])
    except Refused:
        return True
    return False


def _is_numerical(change: Change, release: Release, snapshot: Snapshot) -> bool:
    """Return whether it is one of the numerical packages, which hardly ever build for a later Python."""
    requires = requirements_of(change.name, release, snapshot) or {}
    uses_numpy = "numpy" in requires or (change.package is not None and "numpy" in change.package.dependencies)
    return change.name == "numpy" or is_core(change.name, or_part=True) or uses_numpy


def capped(change: Change) -> str:
    """Return the specifier, with an upgrade limited to the first major version that satisfies it."""
    version = change.package.python_version if change.package else None
    installed = numbers(version)
    if not installed or satisfies(version, change.specifier) or ranges.has_ceiling(change.specifier):
        return change.specifier
    floor = ranges.floor(change.specifier)
    if change.name == "numpy" and installed[0] == 1 and satisfies(LAST_NUMPY_1, change.specifier):
        return ranges.intersect(change.specifier, "<2")
    if floor and floor.release > installed and not floor.epoch:
        return ranges.intersect(change.specifier, f"<{floor.major + 1}")
    return change.specifier


def requirements_of(name: str, release: Release, snapshot: Snapshot) -> dict[str, str] | None:
    """Return the release's specifiers by package, or None if no release of its series was read.

    For an unread release, those of the next one that was read stand in, except where they name exact versions.
    """
    history = package_history(name)
    siblings = [one for one in history.read if one.series == release.series] if history else []
    if not siblings:
        return None
    source = next((one for one in siblings if one.parsed >= release.parsed), siblings[-1])
    values = marker_values(snapshot)
    specifiers: dict[str, str] = {}
    for line in filter(None, map(parse_requirement, source.requires or ())):
        if line.applies(values) and ranges.is_valid(line.specifier):
            specifier = "" if source != release and ranges.exact(line.specifier) else line.specifier
            specifiers[line.name] = ranges.intersect(specifiers.get(line.name, ""), specifier)
    return specifiers


def built_for_numpy_1(release: Release, dependencies: frozenset[str]) -> bool:
    """Return whether the release is compiled, uses NumPy, and is older than NumPy 2. Few of those work with it."""
    compiled = any(wheels.platform != "any" for wheels in release.wheels)
    return compiled and "numpy" in dependencies and release.date < FIRST_DAY_OF_NUMPY_2
