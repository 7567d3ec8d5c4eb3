"""How much it matters that a framework cannot use the GPU."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.engine.accelerators import cuda
from envdoctor.engine.accelerators.vendors import VENDORS, Vendor
from envdoctor.engine.checks.calls.needs import needs_of, unmet
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import framework_builds
from envdoctor.model.findings import Finding, Severity
from envdoctor.model.needs import Need
from envdoctor.model.snapshot import Snapshot


def expects_gpu(snapshot: Snapshot, vendor: Vendor | None = None) -> bool | None:
    """Return whether programs are meant to use a GPU here; with `vendor`, one of that vendor."""
    present = [one for one in VENDORS if one.has_gpu(snapshot)]
    if vendor and (present or snapshot.gpu.devices_of(vendor.NAME)):
        return vendor in present or bool(snapshot.gpu.devices_of(vendor.NAME))
    return True if present or snapshot.gpu.required else (vendor or cuda).has_gpu(snapshot)


def is_incidental(known: FrameworkBuild) -> bool:
    """Plain `tensorflow` has CUDA code whether or not anyone wants it, and often serves only to read data."""
    return known.name == "tensorflow" and not known.from_conda and "and-cuda" not in known.extras


def severity_on_gpu(known: FrameworkBuild, snapshot: Snapshot) -> Severity:
    """Return the severity of a fault that shows only once the framework runs on a GPU."""
    if not expects_gpu(snapshot, known.vendor):
        return "note" if known.name == "tensorflow" else "warning"
    others = (other for other in framework_builds(snapshot) if other.vendor and other.name != known.name)
    return "warning" if is_incidental(known) and not snapshot.gpu.required and any(others) else "error"


def is_used(package: str, snapshot: Snapshot) -> bool:
    """Return whether the program of `--for` imports the package. Without a program, every package counts."""
    used = snapshot.imports.used if snapshot.imports else None
    # numba-cuda is imported through a hook, so only its needs show it.
    return used is None or package in used or any(need.package == package for need in needs_of(snapshot, "gpu"))


def in_use(builds: list[FrameworkBuild], snapshot: Snapshot) -> list[FrameworkBuild]:
    return [known for known in builds if is_used(known.package.key if known.package else known.name, snapshot)]


def gpu_need(known: FrameworkBuild, snapshot: Snapshot, *, has_gpu: bool = False) -> Need | None:
    """Return the surest line that asks this framework for a GPU. `has_gpu` is what the program's own tests find."""
    return next((need for need in needs_of(snapshot, "gpu", gpu=has_gpu) if need.framework == known.name), None)


def asked_for(need: Need, finding: Finding, snapshot: Snapshot) -> Finding:
    """Return the finding as an error, or behind a condition as a warning, with the line that asks for the GPU."""
    placed = unmet(snapshot, need, replace(finding, severity="error"))
    who = placed.location or snapshot.label(need.package)
    return replace(placed, message=f"{who} asks for the GPU, and cannot get it. {finding.message}")
