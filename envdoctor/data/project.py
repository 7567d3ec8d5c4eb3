"""Which of the project's declarations apply to the examined environment, and which of them are not met."""

from __future__ import annotations

from envdoctor.data.requirements import is_backport, marker_values, stand_ins
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectFile, ProjectRequirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.conda import parse_spec
from envdoctor.specs.markers import evaluate
from envdoctor.specs.versions import satisfies
from envdoctor.util.records import frozen


@frozen
class UnmetLine:
    file: ProjectFile
    line: ProjectRequirement
    found: Package | None  # None if it is not installed
    benign: str | None = None  # why this is probably intended


def project_pins(snapshot: Snapshot) -> dict[str, list[ProjectRequirement]]:
    """Return the requirements, constraints and locked versions that a fix must keep, by package.

    A listing has none: a fix for it is a change to those very lines.
    """
    if snapshot.origin == "listing":
        return {}
    waived = {unmet.line for unmet in unmet_lines(snapshot) if unmet.benign and unmet.found}
    pins: dict[str, list[ProjectRequirement]] = {}
    for file in snapshot.project_files:
        for line in applicable(file, snapshot):
            if line not in waived and not (file.advisory and line.kind == "locked"):
                pins.setdefault(line.name, []).append(line)
    return pins


def applicable(file: ProjectFile, snapshot: Snapshot, *, optional: bool = False) -> list[ProjectRequirement]:
    """Return the lines that a plain install from the file follows on this machine; with `optional`, its groups too."""
    values = marker_values(snapshot)
    lines = (line for line in file.requirements if (optional or not line.group) and line.name != file.name)
    return [line for line in lines if evaluate(line.marker, values)]


def installed_package(line: ProjectRequirement, snapshot: Snapshot) -> Package | None:
    """Return the package that a line speaks of. conda's `graphviz` and pip's are two packages."""
    if line.conda and (spec := parse_spec(line.conda)):
        own = (package for package in snapshot.packages if package.conda and package.name.lower() == spec.name)
        return next((package for package in own if package.active), None) or snapshot.active.get(line.name)
    return snapshot.active.get(line.name)


def is_met(line: ProjectRequirement, snapshot: Snapshot) -> bool | None:
    """Return whether the environment meets the line, or `None` if that cannot be told."""
    found = installed_package(line, snapshot)
    if found is None:  # a lock lists indirect dependencies, and other checks find those that are missing
        return True if line.kind != "requirement" else snapshot.has(line.name)
    if found.conda and line.conda and (spec := parse_spec(line.conda)):
        return spec.matches(found.version)
    if not line.specifier or line.specifier == f"=={found.python_version}":
        return True
    return satisfies(found.python_version, line.specifier)


def unmet_lines(snapshot: Snapshot) -> list[UnmetLine]:
    """Return the lines of the project that the environment does not meet, those of optional groups included."""
    met: dict[str, list[tuple[ProjectFile, ProjectRequirement]]] = {}
    unmet: list[tuple[ProjectFile, ProjectRequirement]] = []
    for file in snapshot.project_files if snapshot.origin != "listing" else ():
        for line in applicable(file, snapshot, optional=True):
            result = is_met(line, snapshot)
            if result:
                met.setdefault(line.name, []).append((file, line))
            elif result is False:
                unmet.append((file, line))
    return [
        UnmetLine(file, line, installed_package(line, snapshot), _benign(file, line, met.get(line.name, []), snapshot))
        for file, line in unmet
    ]


def _benign(
    file: ProjectFile, line: ProjectRequirement, met: list[tuple[ProjectFile, ProjectRequirement]], snapshot: Snapshot
) -> str | None:
    found = installed_package(line, snapshot)
    if file.advisory:
        return f"this environment does not seem to have been installed from {file.path}"
    if found is None:
        if other := next(filter(None, map(snapshot.package, stand_ins(line.name))), None):
            return f"{other.label} provides the same modules"
        return "this package is now part of the standard library" if is_backport(line.name) else None
    if found.editable:
        return f"{found.key} is an editable install"
    for other_file, other_line in met:
        # A lock is made from its manifest, so where those two disagree, the lock is out of date.
        outdated = other_file.format == "lock" and file.format in ("pyproject", "Pipfile")
        is_choice = other_file is not file or other_line.group
        if is_choice and not outdated and contradict(line, other_line):
            return f"{other_line.location} asks for {other_line}, which is installed"
    return None


def contradict(one: ProjectRequirement, other: ProjectRequirement) -> bool:
    """Return whether no version can meet both lines."""
    valid = ranges.is_valid(one.specifier) and ranges.is_valid(other.specifier)
    return valid and not ranges.overlap(one.specifier, other.specifier)
