"""What an install's findings say of a package that has no wheel: whether this machine can build it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.data.frameworks import torch_family
from envdoctor.data.prebuilt import prebuilt_rows
from envdoctor.engine.checks.compilers import SETUP_PY, faults_of
from envdoctor.fix.resolve.resolver import Changes
from envdoctor.fix.workspace import Workspace
from envdoctor.model.findings import MAX_SUBJECTS, Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.needs import Need
from envdoctor.plans.moves import Move
from envdoctor.probes.toolchain import with_toolchain
from envdoctor.specs.versions import parse_version
from envdoctor.targets.live import live_machine
from envdoctor.util.text import unique


def passed_over(space: Workspace, moves: Sequence[Move], changes: Changes) -> Iterator[Finding]:
    """Yield each package of which pip would build a newer release than the wheel that was examined."""
    taken = {one.name: parse_version(one.new) for one in changes if not (one.from_source or one.conda or one.url)}
    for move in moves:
        if not (examined := taken.get(move.name)) or move.name in space.installer.sources.names("only-binary"):
            continue
        found = space.releases.newest(move.name, move.specifier, source=True)
        newest = parse_version(found.version) if found else None
        if newest and newest > examined and not space.releases.newest(move.name, f"=={newest}"):
            yield Finding(
                "no-matching-distribution",
                "warning",
                (move.name,),
                f"{move.name} {newest} has no wheel for this machine, so pip would build it; {examined} was examined.",
                evidence=(verdict(space, move.name),),
                fix=Fix(f"Ask for {move.name}=={examined}, which has a wheel."),
            )


def verdict(space: Workspace, name: str) -> Evidence:
    """Return whether this machine has the tools to compile a package."""
    if lacking := _obstacles(space, name):
        return Evidence("build", f"it cannot be compiled here: {lacking[0].message}")
    return Evidence("build", "no compiler or header that every build needs was found to be missing")


def with_obstacles(space: Workspace, name: str, failed: Finding) -> Finding:
    """Add what the machine lacks to the finding of a failed build. It may be pure Python, so they are only suspects."""
    lacking = _obstacles(space, name)
    subjects = unique((*failed.subjects, *(subject for one in lacking for subject in one.subjects)))[:MAX_SUBJECTS]
    evidence = (Evidence("also", f"{one.message}. {one.fix.summary if one.fix else ''}".strip()) for one in lacking)
    return replace(failed, subjects=subjects, evidence=(*failed.evidence, *evidence))


def _obstacles(space: Workspace, name: str) -> list[Finding]:
    """Return what stops a compile. An extension of a torch for CUDA is taken to have sources for nvcc."""
    snapshot = space.snapshot
    has_cuda = any(one.package == "torch" and one.cuda for one in snapshot.builds)
    is_extension = name in torch_family().extensions or name in prebuilt_rows()
    need = SETUP_PY if has_cuda and is_extension else Need("c-extension", name)
    snapshot = with_toolchain(live_machine(space.python), replace(snapshot, needs=(need,)))
    return [one.finding for one in faults_of(snapshot, need) if not one.when]
