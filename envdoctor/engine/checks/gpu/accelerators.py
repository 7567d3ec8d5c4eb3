"""A framework that was built for the CPU, or for another vendor's GPUs than the machine has."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.engine.accelerators.vendors import VENDORS, vendor_to_build_for
from envdoctor.engine.checks.gpu.severity import asked_for, expects_gpu, gpu_need, in_use, is_incidental
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import framework_builds, framework_of, other_build
from envdoctor.model.causes import build_cause
from envdoctor.model.findings import Evidence, Finding, Severity
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.text import unique


def build_for_other_hardware(snapshot: Snapshot) -> Iterator[Finding]:
    gpu = snapshot.gpu
    switched_off = "off" in (gpu.selection, gpu.amd and gpu.amd.selection)
    if not expects_gpu(snapshot):
        return
    builds = framework_builds(snapshot)
    unfit = [known for known in builds if _is_unfit(known, snapshot)]
    # Beside a framework that has the GPU, a CPU build of another is the usual way to load data or run a model.
    used = in_use(builds, snapshot)
    served = any(known.build.accelerator and known not in unfit and not is_incidental(known) for known in used)
    for known in unfit:
        need = gpu_need(known, snapshot)
        if switched_off and not (gpu.required or need):
            continue
        for_cpu = known.build.accelerator == "cpu"
        secondary = known.name == "onnxruntime" and (len(used) > 1 or not gpu.must_work)
        severity: Severity = "note" if served or secondary else "error" if gpu.must_work else "warning"
        problem, fix = _describe(known, snapshot)
        names = unique(name for device in gpu.devices or () if (name := device.name or device.architecture))
        finding = Finding(
            "cpu-build" if for_cpu else "gpu-vendor",
            severity,
            (known.name, *known.backend, *([] if for_cpu else ["gpu"])),
            f"{known.label} {problem}, so it will not use the GPU.",
            evidence=(*(Evidence("gpu", name) for name in names), *known.assumes),
            fix=fix,
            causes=(build_cause(known.name),),
        )
        yield asked_for(need, finding, snapshot) if need else finding


def _is_unfit(known: FrameworkBuild, snapshot: Snapshot) -> bool:
    if known.vendor is None:
        # Other packages that count as "xpu" can use any GPU through DirectML or OpenVINO.
        for_intel = known.build.accelerator == "xpu" and known.framework == "torch"
        return known.build.accelerator == "cpu" or (for_intel and snapshot.gpu.named)
    # A driver with no list of GPUs, or a broken one, does not show that the other vendor's GPU is absent.
    seen = snapshot.gpu.devices and (known.vendor.has_gpu(snapshot) is False or snapshot.gpu.assumed)
    broken = snapshot.gpu.fault if known.vendor.NAME == "nvidia" else None
    others = any(vendor.has_gpu(snapshot) for vendor in VENDORS if vendor is not known.vendor)
    return bool(seen and others and not broken and not snapshot.gpu.devices_of(known.vendor.NAME))


def _describe(known: FrameworkBuild, snapshot: Snapshot) -> tuple[str, Fix]:
    vendor = vendor_to_build_for(snapshot)
    if snapshot.system.os == "windows" and (advice := framework_of(known).windows_advice(known)):
        return "has no GPU support on native Windows", Fix(advice)
    if known.build.accelerator != "cpu":
        problem = f"is built for {known.platform} and the GPU is {vendor.TITLE}'s"
    else:
        problem = f"has no {vendor.PLATFORM} plugin" if known.framework == "jax" else "is a CPU build"
    return problem, other_build(known, snapshot)
