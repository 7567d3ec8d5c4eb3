"""What a fix must leave alone: the project's pins, and packages that no index could give back."""

from __future__ import annotations

from dataclasses import dataclass

from envdoctor.data.frameworks import torch_family
from envdoctor.data.project import project_pins
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectRequirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.sources import origin_of
from envdoctor.plans.torch_builds import irreplaceable_torch
from envdoctor.specs import ranges
from envdoctor.specs.versions import parse_version, satisfies


@dataclass
class Limits:
    pins: dict[str, str]  # by package: the range that the project's files allow
    held: dict[str, str]  # by package: why it is never replaced. The resolver adds the private ones as it meets them
    declared: dict[str, list[ProjectRequirement]]

    def is_fixed(self, name: str) -> bool:
        return name in self.held or ranges.exact(self.pins.get(name, "")) is not None


def limits_of(snapshot: Snapshot, *, move_pins: bool = False) -> Limits:
    declared = project_pins(snapshot)
    pins = {name: pin for name, lines in declared.items() if (pin := _range_of(lines, snapshot.version(name)))}
    held = {name: reason for name, package in snapshot.active.items() if (reason := _reason(package, snapshot))}
    for name, lines in declared.items():
        if any(line.url for line in lines):
            held.setdefault(name, f"the project takes {name} from an address of its own")
    if torch := irreplaceable_torch(snapshot):
        reason = f"{torch.label} is a vendor's or a source build that no index has"
        held |= dict.fromkeys(("torch", *torch_family().companions), reason)
    return Limits({} if move_pins else pins, held, declared)


def _range_of(lines: list[ProjectRequirement], installed: str | None) -> str:
    """Where two files contradict each other, the one that the environment follows counts."""
    written = [line.specifier for line in lines if line.kind != "locked" and ranges.is_valid(line.specifier)]
    allowed = ""
    for specifier in sorted(written, key=lambda specifier: not satisfies(installed, specifier)):
        if ranges.overlap(allowed, specifier):
            allowed = ranges.intersect(allowed, specifier)
    return allowed


def _reason(package: Package, snapshot: Snapshot) -> str | None:
    version = parse_version(package.python_version)
    if package.manager == "conda":
        return None
    if origin := origin_of(package):
        return origin
    if version is None or (version.local and not torch_family().is_variant(version.local)):
        return f"{package.label} is a local build"
    if package.place in ("PYTHONPATH", "project") or (
        package.place == "user-site" and snapshot.interpreter.kind != "venv"
    ):
        return f"{package.label} lies outside the environment, in {package.location}"
    return None
