"""NVIDIA's rules of compatibility: which driver runs which CUDA, and which code runs on which GPU."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from envdoctor.data.cuda import Numbers, cuda_release, cuda_releases, minimum_driver
from envdoctor.data.gpus import device_named, nvidia_gpus
from envdoctor.model.gpu import Device, VendorName
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers

NAME: VendorName = "nvidia"
TITLE = "NVIDIA"
ACCELERATOR: Literal["cuda", "rocm"] = "cuda"
PLATFORM = "CUDA"
VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"

NEWER_PTX = "the provided PTX was compiled with an unsupported toolchain"
# https://docs.nvidia.com/cuda/cuda-c-programming-guide/index.html#env-vars
DISABLE_PTX, FORCE_PTX = "CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT"
_FIRST_MINOR_COMPATIBLE = 11
_CODE = re.compile(r"(sm|compute)_(\d{1,2})(\d)([af]?)")


@dataclass(frozen=True, kw_only=True)
class Driver:
    """The user-mode driver that programs will load."""

    version: str | None
    cuda: Numbers  # the newest CUDA that it supports
    windows: bool = False
    newer_than_table: bool = False  # so it may support more than `cuda`
    compat: bool = False  # cuda-compat's, in place of the host's

    @property
    def label(self) -> str:
        name = f"driver {self.version}" if self.version else "the driver"
        return f"the cuda-compat {name}" if self.compat else name

    def runs(self, cuda: str) -> bool | None:
        """Return whether programs built with this CUDA start at all. `None` if the table cannot say."""
        wanted = numbers(cuda)[:2]
        if not wanted:
            return None
        if self.cuda >= wanted:
            return True
        if self.newer_than_table:
            return True if self.cuda[0] == wanted[0] else None
        if wanted[0] < _FIRST_MINOR_COMPATIBLE or self.cuda[0] < wanted[0]:
            return False
        # The first driver branch of a major version gained minor-version compatibility part way through.
        version, floor = numbers(self.version), numbers(minimum_driver(cuda, self.windows))
        return not (version and floor and floor[0] - 1 <= version[0] and version < floor[: len(version)])

    def compiles(self, ptx: Numbers) -> bool | None:
        """Return whether it can compile PTX of this ISA version."""
        known = cuda_release(self.cuda)
        return True if known and known.ptx >= ptx else None if self.newer_than_table or not known else False


def has_gpu(snapshot: Snapshot) -> bool | None:
    """Where no GPU is listed, a driver is taken to mean one."""
    gpu = snapshot.gpu
    if gpu.devices_of(NAME) or (gpu.devices is None and (gpu.driver_version or gpu.driver_cuda)):
        return True
    return None if gpu.devices is None else False


def target(device: Device, snapshot: Snapshot) -> str | None:
    capability = capability_of(device)
    return f"sm_{capability[0]}{capability[1]}" if capability else None


def code_runs(code: Iterable[str], target: str, built_with: str | None) -> Literal["native", "ptx"] | None:
    gpu, cuda = capability_in(target), numbers(built_with)
    parsed = filter(None, map(_CODE.fullmatch, code))
    kinds = {one[1] for one in parsed if _runs_on(one[1], (int(one[2]), int(one[3])), one[4], gpu, cuda)}
    return "native" if "sm" in kinds else "ptx" if kinds else None


def driver_runs(built_with: str, snapshot: Snapshot) -> bool | None:
    driver = effective_driver(snapshot)
    return driver.runs(built_with) if driver else None


def host_driver(snapshot: Snapshot) -> Driver | None:
    """Return the machine's own driver. What it says of itself outranks the table."""
    gpu = snapshot.gpu
    windows = snapshot.system.os == "windows" or bool(snapshot.system.wsl)
    if len(numbers(gpu.driver_cuda)) > 1:
        return Driver(version=gpu.driver_version, cuda=numbers(gpu.driver_cuda)[:2], windows=windows)
    return _by_branch(gpu.driver_version, windows=windows)


def effective_driver(snapshot: Snapshot) -> Driver | None:
    """Return cuda-compat's driver where it would be loaded and the GPUs accept it, and otherwise the host's."""
    host, image = host_driver(snapshot), snapshot.image
    if host is None or image is None or not image.compat_driver or not numbers(host.version):
        return host
    if snapshot.origin == "live" and not (snapshot.gpu.assumed or snapshot.gpu.compat_loaded):
        return host  # the container hook has had its turn
    ours, theirs = numbers(image.compat_driver), numbers(host.version)
    accepted = theirs[0] in image.compat_branches if image.compat_branches else ours[:1] > theirs[:1]
    compat = _by_branch(image.compat_driver, compat=True)
    return compat if compat and accepted and ours > theirs and not consumer_gpus(snapshot) else host


def consumer_gpus(snapshot: Snapshot) -> list[str]:
    """Return the names of the GPUs that do not support forward compatibility."""
    names = (device.name for device in snapshot.gpu.devices_of(NAME) if not device.hidden)
    return [name for name in names if name and re.search(nvidia_gpus().consumer, name.lower())]


def capability_of(device: Device) -> Numbers | None:
    stated = numbers(device.capability)
    return stated if len(stated) == 2 else numbers(device_named(device.name or "").capability) or None


def capability_in(name: str) -> Numbers:
    """Return (8, 6) for "sm_86" and for "compute_86", and nothing for any other text."""
    found = _CODE.fullmatch(name)
    return (int(found[2]), int(found[3])) if found else ()


def capabilities(snapshot: Snapshot) -> list[Numbers]:
    """Return the compute capabilities of the GPUs that programs will see, lowest first."""
    return sorted({c for d in snapshot.gpu.devices_of(NAME) if not d.hidden and (c := capability_of(d))})


def first_driver_for(gpu: Numbers) -> int | None:
    """Return the driver branch that came with the first CUDA that compiles for this GPU."""
    first = next((release for release in cuda_releases() if release.highest >= gpu), None)
    return first.branch if first and first != cuda_releases()[0] and not _is_jetson(gpu) else None


def last_driver_for(gpu: Numbers) -> int | None:
    """Return the last driver branch that supports this GPU, if NVIDIA has dropped it."""
    rows = () if _is_jetson(gpu) else nvidia_gpus().last_drivers
    return next((row.branch for row in rows if gpu < numbers(row.below)), None)


def fitting_majors(snapshot: Snapshot) -> list[int]:
    """Return the major versions of CUDA that both the driver and the GPUs allow, newest first."""
    driver, gpus = effective_driver(snapshot), capabilities(snapshot)
    last = {release.cuda[0]: release for release in cuda_releases()}
    return [
        major
        for major, release in reversed(last.items())
        if (driver is None or major <= driver.cuda[0]) and all(release.lowest <= gpu <= release.highest for gpu in gpus)
    ]


def _by_branch(version: str | None, *, windows: bool = False, compat: bool = False) -> Driver | None:
    branch = (*numbers(version), 0)[0]
    reached = [release for release in cuda_releases() if release.branch <= branch]
    if not reached:  # no version, a Jetson's own numbering, or older than the table
        return Driver(version=version, cuda=(8, 0), windows=windows) if branch >= 300 else None
    newer = branch >= cuda_releases()[-1].branch + 5
    return Driver(version=version, cuda=reached[-1].cuda, windows=windows, newer_than_table=newer, compat=compat)


def _is_jetson(gpu: Numbers) -> bool:
    return dotted(gpu) in nvidia_gpus().jetsons


def _runs_on(kind: str, built: Numbers, suffix: str, gpu: Numbers, cuda: Numbers) -> bool:
    if built == gpu:
        return True
    if suffix == "a" or built > gpu:
        return False
    if kind == "compute" and not suffix:
        return True
    # A Jetson's native code is its own, though from CUDA 13.2 Orin also runs that of the other Ampere GPUs.
    apart = _is_jetson(built) or (_is_jetson(gpu) and not (gpu == (8, 7) and cuda >= (13, 2)))
    return built[0] == gpu[0] and not apart
