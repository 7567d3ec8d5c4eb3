"""Before an install: the requirements and constraints that lead a resolver to builds for this driver and GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from envdoctor.data.cuda import wheel_of
from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import TorchSeries, compiled_traits, torch_releases, wheels_needing
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.accelerators.vendors import Vendor, vendor_to_build_for
from envdoctor.engine.frameworks.base import cudnn_ceiling, is_x86
from envdoctor.engine.frameworks.builds import FRAMEWORKS
from envdoctor.engine.frameworks.torch_releases import (
    cuda_major_of,
    first_in,
    fitting_wheels,
    pinned_releases,
    supports_python,
)
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.requirements import Requirement, parse_valid_requirement
from envdoctor.specs.versions import dotted, numbers, satisfies
from envdoctor.util.records import frozen


@frozen
class BuildChoice:
    requirements: tuple[str, ...]  # those asked for, with the extras and names that get GPU builds
    constraints: tuple[str, ...] = ()  # lines of a constraints file
    torch_variant: str | None = None  # "cu126"; None for the default index's torch
    index: str | None = None  # PyTorch's index for that variant
    summary: str = ""


def choose_builds(snapshot: Snapshot, requirements: Sequence[str]) -> tuple[BuildChoice, ...]:
    """Return the ways to install these requirements for the snapshot's driver and GPUs, the best first.

    A choice that needs only the default index comes first. The result is empty if no published build fits.
    """
    vendor = vendor_to_build_for(snapshot)
    if not vendor.has_gpu(snapshot) or snapshot.system.os == "macos" or not is_x86(snapshot):
        return (BuildChoice(tuple(requirements)),)
    branch = numbers(snapshot.gpu.driver_version)[:1] if snapshot.gpu.named else ()
    if any(branch and branch[0] < (cuda.first_driver_for(gpu) or 0) for gpu in cuda.capabilities(snapshot)):
        return ()  # the driver is too old for the GPU itself
    lines = tuple(requirements)
    if vendor is cuda and snapshot.system.os != "windows":
        lines = tuple(_for_gpu(line, snapshot) for line in requirements)
    wanted = [one for one in map(parse_valid_requirement, lines) if one]
    common = _common_constraints(wanted, snapshot) if vendor is cuda else ()
    family = torch_family()
    choices = []
    for variant, majors, series in _torch_sources(vendor, snapshot):
        limits = _torch_constraints(series, majors)
        if all(_allows(limits, one, variant) for one in wanted):
            index = family.index_of(variant) if variant else None
            constraints = (*(name + specifier for name, specifier in limits.items() if specifier), *common)
            summary = f"Builds for this machine: torch{limits['torch']} from {index or 'the default index'}."
            choices.append(BuildChoice(lines, constraints, variant, index, summary))
    if choices or any(one.name in ("torch", *family.companions, *family.extensions) for one in wanted):
        return tuple(choices)
    return (BuildChoice(lines, common),)


def _for_gpu(line: str, snapshot: Snapshot) -> str:
    wanted = changed = parse_valid_requirement(line)
    if wanted is None or changed is None or wanted.url:
        return line
    for framework in FRAMEWORKS.values():
        changed = framework.for_gpu(changed, snapshot)
    extras = f"[{','.join(changed.extras)}]" if changed.extras else ""
    marker = f"; {changed.marker}" if changed.marker else ""
    return line if changed == wanted else f"{changed.name}{extras}{changed.specifier}{marker}"


def _common_constraints(wanted: list[Requirement], snapshot: Snapshot) -> tuple[str, ...]:
    """A constraint that contradicts the request is left out: the check of the result then says what is wrong."""
    lines = [line for framework in FRAMEWORKS.values() for line in framework.constraints(snapshot)]
    if ceiling := cudnn_ceiling(snapshot):
        lines += (wheel_of("cudnn", major) + ceiling for major in cuda.fitting_majors(snapshot)[:1])
    limits = filter(None, map(parse_valid_requirement, lines))
    return tuple(
        str(c) for c in limits if all(ranges.overlap(c.specifier, w.specifier) for w in wanted if w.name == c.name)
    )


def _torch_sources(vendor: Vendor, snapshot: Snapshot) -> Iterator[tuple[str | None, set[int], list[TorchSeries]]]:
    """Yield the default index and then each variant, with its major versions of CUDA and the series that fit."""
    by_variant: dict[str | None, list[TorchSeries]] = {None: []}
    majors: dict[str | None, set[int]] = {}
    for series in reversed(torch_releases()):
        for wheel in fitting_wheels(series, vendor, snapshot) if supports_python(series, snapshot) else ():
            is_default = vendor is cuda and wheel.built_with == series.default and snapshot.system.os != "windows"
            for variant in (wheel.variant, None) if is_default else (wheel.variant,):
                by_variant.setdefault(variant, []).insert(0, series)
                majors.setdefault(variant, set()).update(numbers(wheel.built_with)[:1] if vendor is cuda else ())
    yield from ((variant, majors[variant], rows) for variant, rows in by_variant.items() if rows)


def _torch_constraints(series: list[TorchSeries], majors: set[int]) -> dict[str, str | None]:
    """Return a specifier for torch and for each package that is published for it. `None` where no release fits."""
    known = torch_releases()
    after = known[known.index(series[-1]) + 1 :]
    between = known[known.index(series[0]) : known.index(series[-1])]
    clauses = [f">={_minor(series[0].torch)}", *(f"<{_minor(row.torch)}" for row in after[:1])]
    clauses += (f"!={_minor(row.torch)}.*" for row in between if row not in series)
    limits: dict[str, str | None] = {"torch": ",".join(clauses)}
    for name in torch_family().tagged:  # their latest releases do not pin torch
        later = (
            row.version_of(name) for row in after if _minor(row.version_of(name)) != _minor(series[-1].version_of(name))
        )
        limits[name] = next((f"<{_minor(version)}" for version in later if version), "")
    for name in filter(pinned_releases, torch_family().extensions):
        limits[name] = _extension_range(name, majors)
    if satisfies(series[-1].torch, wheels_needing("numpy1")["torch"]):  # it does not say so itself
        limits["numpy"] = "<2"
    return limits


def _extension_range(name: str, majors: set[int]) -> str | None:
    rows = pinned_releases(name)
    stable = [row for row in rows if compiled_traits(name, first_in(row)).stable]
    fitting = [index for index, row in enumerate(rows) if cuda_major_of(name, row) in majors or row in stable]
    if not fitting or not majors:
        return None
    lower = [f">={first_in(rows[fitting[0]])}"] if fitting[0] else []
    return ",".join([*lower, *(f"<{first_in(row)}" for row in rows[fitting[-1] + 1 :][:1])])


def _allows(limits: dict[str, str | None], wanted: Requirement, variant: str | None) -> bool:
    if wanted.name not in limits or wanted.url:
        return True
    local = (ranges.exact(wanted.specifier) or "").partition("+")[2]
    limit = limits[wanted.name]
    if wanted.name == "torch" and local and local != variant:
        return False
    return limit is not None and ranges.overlap(limit, wanted.specifier)


def _minor(version: str | None) -> str:
    return dotted(numbers(version)[:2])
