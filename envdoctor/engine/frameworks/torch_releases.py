"""Chooses a wheel of torch that fits the driver, the GPUs and the Python, and the packages that must go with it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import (
    TorchSeries,
    Wheel,
    compiled_traits,
    torch_code,
    torch_releases,
    torch_series,
    usual_wheel,
    wheel_ranges,
)
from envdoctor.engine.accelerators import cuda, rocm
from envdoctor.engine.accelerators.vendors import Vendor, usable_devices, vendor_to_build_for
from envdoctor.engine.frameworks.base import FrameworkBuild, is_x86
from envdoctor.engine.frameworks.stated import package_build
from envdoctor.model.fixes import Fix, Install
from envdoctor.model.gpu import Device
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.versions import dotted, numbers, satisfies
from envdoctor.util.records import frozen
from envdoctor.util.text import listed


@frozen
class TorchWheel:
    version: str  # "2.7.1"
    vendor: Vendor
    built_with: str  # "12.8"

    @property
    def variant(self) -> str:
        return variant_name(self.vendor.ACCELERATOR, self.built_with)

    @property
    def index(self) -> str:
        return torch_family().index_of(self.variant)


@frozen
class _Move:
    """A wheel of torch, and what it means for the installed packages that are compiled against torch."""

    wheel: TorchWheel
    variant: str | None  # None: from the default index
    installs: tuple[Install, ...]
    unpublished: tuple[str, ...]  # these have published wheels, but none for this torch
    to_rebuild: tuple[str, ...]  # no table says which of their builds would fit


def variant_name(accelerator: str | None, built_with: str | None) -> str:
    """Return PyTorch's name for a build: "cu128", "rocm6.4" or "cpu"."""
    if accelerator == "rocm" and built_with:
        return f"rocm{built_with}"
    return "cu" + "".join(map(str, numbers(built_with)[:2])) if built_with else "cpu"


def torch_fix(torch: FrameworkBuild, snapshot: Snapshot) -> Fix | None:
    """Return the smallest change to a torch that fits. `None` if none does, or the installed one is a custom build."""
    first = None
    for wheel in () if torch.custom else _candidates(torch, snapshot):
        move = _move(torch, wheel, snapshot)
        if not move.unpublished:
            return _as_fix(move, torch)
        first = first or move
    if first:
        return _as_fix(first, torch)
    return None if torch.custom or torch.vendor is rocm else _with_override(torch, snapshot)


def _with_override(torch: FrameworkBuild, snapshot: Snapshot) -> Fix | None:
    """No wheel has code for some Radeons, and each of those runs the code of a relative."""
    devices = usable_devices(snapshot, rocm) if vendor_to_build_for(snapshot) is rocm else ()
    code = [name for series in torch_releases() for name in torch_code(series.torch, "rocm", series.rocm)]
    gfx = next((device.gfx for device in sorted(devices, key=rocm.is_integrated)), None)
    relative = rocm.nearest_relative(gfx, code) if gfx and gfx not in code else None
    posing = replace(snapshot, gpu=replace(snapshot.gpu, devices=(Device(vendor="amd", gfx=relative),)))
    fix = torch_fix(torch, posing) if relative else None
    if fix is None or relative is None:
        return None
    override = rocm.override_fix(relative)
    return Fix(f"{fix.summary} {override.summary}", (*fix.actions, *override.actions) if fix.actions else ())


def fitting_wheels(series: TorchSeries, vendor: Vendor, snapshot: Snapshot) -> list[TorchWheel]:
    """Return the variants of a series' last release that run on this machine, the best first."""
    if snapshot.system.os not in ((None, "linux") if vendor is rocm else (None, "linux", "windows")):
        return []
    devices = usable_devices(snapshot, vendor)
    if vendor is rocm:  # a fix should need no override, and need not serve an integrated GPU beside a real one
        discrete = [device for device in devices if not rocm.is_integrated(device)]
        targets = [device.gfx for device in discrete or devices]
    else:
        targets = [vendor.target(device, snapshot) for device in devices]
    fitting = [
        version
        for version in (filter(None, [series.rocm]) if vendor is rocm else series.cuda)
        if vendor.driver_runs(version, snapshot) is not False
        and all(
            vendor.code_runs(torch_code(series.torch, vendor.ACCELERATOR, version), target, version) == "native"
            for target in filter(None, targets)
        )
    ]
    # Best is a CUDA that the driver supports in full. Then the default one, which other packages' wheels expect.
    driver = cuda.effective_driver(snapshot)
    full = [version for version in reversed(fitting) if driver is None or numbers(version) <= driver.cuda]
    ordered = dict.fromkeys([*sorted(full, key=lambda version: version != series.default), *fitting])
    return [TorchWheel(series.torch, vendor, version) for version in ordered] if is_x86(snapshot) else []


def supports_python(series: TorchSeries, snapshot: Snapshot) -> bool:
    return satisfies(dotted(numbers(snapshot.interpreter.version)[:2]), series.python) is not False


def companion_install(name: str, torch: str | None, variant: str | None) -> Install | None:
    """Return the published wheel of a companion that works with this torch. With no `variant`, the default index's."""
    series = torch_series(torch)
    last = series.version_of(name) if series else None
    origin = torch_series(last, name)
    if series is None or last is None or origin is None:
        return None
    behind = numbers(series.torch)[2] - (*numbers(torch), 0, 0)[2] if origin == series else 0
    version = dotted((*numbers(last)[:2], max(numbers(last)[2] - behind, 0)))
    if variant is None or name not in torch_family().tagged:
        return Install(name, f"=={version}")
    # A release that serves later torches has wheels only for the variants that it came out with.
    variants = ["cpu", variant_name("rocm", origin.rocm), *(variant_name("cuda", one) for one in origin.cuda)]
    if origin == series or variant in variants:
        return Install(name, f"=={version}+{variant}", index=torch_family().index_of(variant))
    for later in torch_releases()[torch_releases().index(series) :]:
        release = later.version_of(name)
        same_major = variant.startswith(variant_name("cuda", later.default)[:-1])
        if same_major and not compiled_traits(name, release).same_cuda_minor:
            return Install(name, f"=={release}")
    return None


def extension_releases(name: str, torch: str | None, cuda_major: int) -> Wheel | None:
    """Return the range of an extension's releases whose usual wheels work with this torch and CUDA."""
    for row in reversed(pinned_releases(name)):
        if compiled_traits(name, first_in(row)).stable and numbers(row.torch) <= numbers(torch):
            return row
        if numbers(row.torch) == numbers(torch)[:3] and cuda_major == cuda_major_of(name, row):
            return row
    return None


def pinned_releases(name: str) -> list[Wheel]:
    """Return the ranges of an extension's releases that are published for one exact release of torch."""
    return [row for row in wheel_ranges(name) if len(numbers(row.torch)) == 3]


def newest_allowed(package: Package) -> Wheel | None:
    """Return the range that an installer takes an extension from. `None` if that may be later than the table."""
    rows, wanted = pinned_releases(package.key), package.constraint or ""
    if package.version:
        return next((row for row in rows if satisfies(package.python_version, row.version)), None)
    end = rows[-1].version.partition(",<")[2] if rows else ""
    if not end or not ranges.is_valid(wanted) or ranges.overlap(wanted, f">={end}"):
        return None
    return next((row for row in reversed(rows) if ranges.overlap(wanted, row.version)), None)


def first_in(row: Wheel) -> str:
    return str(ranges.floor(row.version) or row.version.removeprefix("==").removesuffix(".*"))


def cuda_major_of(name: str, row: Wheel) -> int | None:
    series = torch_series(row.torch)
    return next(iter(numbers(usual_wheel(name, first_in(row)).cuda or (series.default if series else None))), None)


def _candidates(torch: FrameworkBuild, snapshot: Snapshot) -> Iterator[TorchWheel]:
    """Yield the wheels that fit: the installed release in other variants, and then the nearest releases."""
    vendor = vendor_to_build_for(snapshot, torch.build.accelerator)
    rows = [row for row in torch_releases() if row.cuda]
    installed = torch.release[:3] or numbers(rows[-1].torch)
    has_extension = any(map(snapshot.has, filter(pinned_releases, torch_family().extensions)))
    place = sum(numbers(row.torch)[:2] < installed[:2] for row in rows)
    for index in sorted(range(len(rows)), key=lambda index: (abs(index - place), -index)):
        last = numbers(rows[index].torch)
        same = last[:2] == installed[:2] and len(torch.release) > 2
        if same or supports_python(rows[index], snapshot):
            wheels = fitting_wheels(rows[index], vendor, snapshot)
            if has_extension:  # its published wheels were built with torch's default CUDA
                wheels.sort(key=lambda wheel: wheel.built_with != rows[index].default)
            patches = dict.fromkeys([*(installed[2:] if same else ()), *range(last[2], -1, -1)])
            for patch in patches:
                yield from (TorchWheel(dotted((*last[:2], patch)), vendor, wheel.built_with) for wheel in wheels)


def _default_index_serves(torch: FrameworkBuild, wheel: TorchWheel, snapshot: Snapshot) -> bool:
    """Return whether the wheel is the usual one, and the version alone will make an installer take it."""
    series, package = torch_series(wheel.version), torch.package
    usual = wheel.vendor is cuda and series is not None and wheel.built_with == series.default
    has_index = snapshot.extra_indexes or (package and (package.index or "+" in (package.version or "")))
    return usual and snapshot.system.os != "windows" and not has_index and numbers(wheel.version) != torch.release[:3]


def _move(torch: FrameworkBuild, wheel: TorchWheel, snapshot: Snapshot) -> _Move:
    installs, unpublished, to_rebuild = [], [], []
    variant = None if _default_index_serves(torch, wheel, snapshot) else wheel.variant
    # A requirements file does not list the companions that vLLM will bring, and those must be of this variant too.
    brought = torch_family().tagged if any(map(snapshot.has, torch_family().bring_companions)) else ()
    for name in (n for n in torch_family().companions if snapshot.has(n) or (n in brought and snapshot.has(n) is None)):
        if install := companion_install(name, wheel.version, variant):
            installs.append(install)
        else:
            unpublished.append(name)
    major = numbers(wheel.built_with)[0]
    same_platform = wheel.vendor is torch.vendor and (major,) == numbers(torch.built_with)[:1]
    for extension in filter(None, (package_build(snapshot, name) for name in torch_family().extensions)):
        name, version = extension.name, extension.build.version
        if same_platform and numbers(wheel.version) == torch.release[:3]:
            break
        if pinned_releases(name) and extension.is_usual_wheel and wheel.vendor is cuda:
            row = extension_releases(name, wheel.version, major)
            if row is None:
                unpublished.append(name)
            elif not satisfies(version, row.version):
                installs.append(Install(name, row.version))
        elif name not in torch_family().compilers or extension.build.torch:
            to_rebuild.append(name)
    return _Move(wheel, variant, tuple(installs), tuple(unpublished), tuple(to_rebuild))


def _as_fix(move: _Move, torch: FrameworkBuild) -> Fix:
    wheel = move.wheel
    platform = f"{wheel.vendor.PLATFORM} {wheel.built_with}"
    if torch.from_conda:  # a wheel installed over conda's package would leave its libraries behind
        return Fix(
            f"Install conda's pytorch {wheel.version} built for {platform}, or remove conda's pytorch"
            f" and install torch {wheel.version} from {wheel.index}."
        )
    along = f", with the matching {listed([one.package for one in move.installs], 5)}" if move.installs else ""
    summary = f"Install torch {wheel.version} for {platform}{f' from {wheel.index}' if move.variant else ''}{along}."
    if move.unpublished:
        summary += f" No published wheel of {listed(move.unpublished)} works with it: build from source, or remove."
    if move.to_rebuild:
        summary += f" Then reinstall or rebuild {listed(move.to_rebuild)} for the new torch."
    local, index = (f"+{move.variant}", wheel.index) if move.variant else ("", None)
    return Fix(summary, (Install("torch", f"=={wheel.version}{local}", index=index), *move.installs))
