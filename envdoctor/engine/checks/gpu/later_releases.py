"""A named machine is a question. A release that the tables do not describe leaves it open, and must not pass."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import torch_releases, torch_series, usual_wheel, wheel_ranges
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.frameworks.base import FrameworkBuild, is_requirements_for_gpu
from envdoctor.engine.frameworks.builds import framework_build, framework_builds
from envdoctor.engine.frameworks.torch_releases import extension_releases, first_in, newest_allowed, pinned_releases
from envdoctor.model.findings import Skipped
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers, satisfies

_ADVICE = "Add --resolve, to check what an installer would really take"


def later_releases(snapshot: Snapshot) -> Iterator[Skipped]:
    if snapshot.origin != "listing" or not snapshot.gpu.assumed or cuda.has_gpu(snapshot) is False:
        return
    torch = framework_build(snapshot, "torch")
    for known in framework_builds(snapshot):
        if is_undescribed(known, snapshot):
            yield _open(known.name, f"{known.label} is not a release that envdoctor knows", snapshot)
    family = torch_family()
    for package in filter(None, map(snapshot.package, (*family.applications, *family.tagged))):
        if problem := _unknown_torch(package, torch, snapshot):
            yield _open(package.key, problem, snapshot)


def is_undescribed(known: FrameworkBuild, snapshot: Snapshot) -> bool:
    """Return whether a listed release comes after the tables, and what was asked cannot be told without them."""
    build, rows = known.build, [row for row in wheel_ranges(known.name) if row.cuda]
    if snapshot.origin != "listing" or not snapshot.gpu.assumed or build.accelerator not in (None, "cuda"):
        return False
    if known.name == "torch":
        later = known.release[:2] > numbers(torch_releases()[-1].torch)[:2]
    else:
        later = bool(rows) and known.release > numbers(first_in(rows[-1]))
        later = later and not satisfies(build.version, rows[-1].version)
    return later and (
        not build.cuda or (snapshot.gpu.named and not (build.architectures or snapshot.packages_complete))
    )


def _unknown_torch(package: Package, torch: FrameworkBuild | None, snapshot: Snapshot) -> str | None:
    """Say why it is not known which torch a package brings, or which CUDA its own kernels need."""
    rows, version = pinned_releases(package.key), package.python_version
    if package.url or package.manager != "pip" or "+" in (version or ""):
        return None
    if version and rows and numbers(version) > numbers(first_in(rows[-1])) and not newest_allowed(package):
        # Beside a known torch, only its own CUDA is open, and that is no older than its predecessors'.
        before = usual_wheel(package.key, first_in(rows[-1])).cuda
        if not (torch and torch.build.version) or (before and cuda.driver_runs(before, snapshot) is False):
            return f"{package.label} is not a release that envdoctor knows"
    if not is_requirements_for_gpu(snapshot):
        return None
    if torch and torch.build.version:  # an installer takes a release that accepts this torch
        major = (*numbers(torch.build.cuda), 0)[0]
        settled = version or not rows or not major or extension_releases(package.key, torch.build.version, major)
        return None if settled else f"no release of {package.key} is known for {torch.label} and {torch.platform}"
    if version:
        return f"it is not known which torch {package.label} installs"
    is_application = package.key in torch_family().applications
    return f"{package.key}{package.constraint or ''} is not pinned" if is_application else None


def _open(name: str, problem: str, snapshot: Snapshot) -> Skipped:
    reason = f"{problem}, so it is not known whether it runs on this machine.{_newest(name, snapshot)} {_ADVICE}"
    return Skipped("gpu", reason, essential=True)


def _newest(name: str, snapshot: Snapshot) -> str:
    """Return a sentence about the newest releases in the tables."""
    rows = [row for row in wheel_ranges(name) if row.torch] or [row for row in wheel_ranges(name) if row.cuda]
    series = torch_series(rows[-1].torch) if rows else torch_releases()[-1]
    built_with = series.default if series else rows[-1].cuda
    releases = f"{name}{rows[-1].version}" if rows else f"{name} {torch_releases()[-1].version_of(name)}"
    brings = f"brings torch {rows[-1].torch}," if rows and series else "is built"
    driver = cuda.effective_driver(snapshot)
    runs = driver.runs(built_with or "") if driver else None
    verdict = f", which {driver.label} {'runs' if runs else 'is too old for'}" if driver and runs is not None else ""
    return f" The newest known, {releases}, {brings} for CUDA {built_with}{verdict}."
