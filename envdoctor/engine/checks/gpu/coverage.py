"""Says which part of the check of a GPU build could not be made."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.engine.accelerators import cuda, rocm
from envdoctor.engine.checks.gpu.later_releases import is_undescribed
from envdoctor.engine.checks.gpu.severity import expects_gpu
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import framework_builds
from envdoctor.model.findings import Skipped
from envdoctor.model.snapshot import Snapshot


def gpu_coverage(snapshot: Snapshot) -> Iterator[Skipped]:
    gpu, builds = snapshot.gpu, framework_builds(snapshot)
    for known in builds if expects_gpu(snapshot) else ():
        if known.build.accelerator is None and not is_undescribed(known, snapshot):
            yield Skipped("gpu", f"{known.label}: it is not known whether this is a build for the GPU")
    if gpu.required and (others := unexamined_builds(snapshot)):
        why = "can be examined only on Linux, outside WSL" if others[0].vendor else "cannot be examined"
        yield Skipped("gpu", f"the GPUs that {others[0].label} is built for {why}", essential=True)
        return
    if gpu.fault or (gpu.amd and gpu.amd.fault and any(known.vendor is rocm for known in builds)):
        return
    if gpu.required and gpu.unanswered and not rocm.has_gpu(snapshot):
        yield Skipped("gpu", "NVIDIA's driver could not be asked whether a GPU works", essential=True)
        return
    wanted = [known for known in builds if known.vendor and not gpu.devices_of(known.vendor.NAME)]
    if cuda.has_gpu(snapshot):
        if any(known.vendor is cuda for known in builds) and not (gpu.devices and cuda.effective_driver(snapshot)):
            what, flag = ("the driver", "--driver VERSION") if gpu.devices else ("the GPU's model", "--gpu NAME")
            yield Skipped("gpu", f"{what} is not known, so it was not checked; add {flag}")
    elif not rocm.has_gpu(snapshot) and (gpu.devices is None if gpu.required else wanted):
        why = f"{wanted[0].label} is a {(wanted[0].vendor or cuda).PLATFORM} build, but " if wanted else ""
        flags = "--gpu NAME" if wanted and wanted[0].vendor is rocm else "--driver VERSION --gpu NAME"
        yield Skipped(
            "gpu",
            f"{why}no GPU was found, so the driver and the GPU were not checked; run this where the GPU is,"
            f" or add {flags}, or --machine SNAPSHOT",
            essential=gpu.required,
        )


def unexamined_builds(snapshot: Snapshot) -> list[FrameworkBuild]:
    """Return the GPU builds of a machine that has no NVIDIA GPU, and whose other GPUs no probe could see."""
    gpu, builds = snapshot.gpu, framework_builds(snapshot)
    if gpu.devices != () or any(known.vendor is cuda for known in builds):
        return []
    hidden = ("xpu", "mps") if gpu.amd else ("xpu", "mps", "rocm")
    return [known for known in builds if known.build.accelerator in hidden]
