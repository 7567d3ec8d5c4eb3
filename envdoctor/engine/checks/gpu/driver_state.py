"""Whether NVIDIA's driver works at all."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.engine.accelerators.vendors import VENDORS
from envdoctor.engine.checks.gpu.coverage import unexamined_builds
from envdoctor.engine.frameworks.builds import builds_for, framework_builds
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot

_ON_WINDOWS = "Install or update NVIDIA's driver in Windows, and restart."
_IN_WSL = (
    "Install or update NVIDIA's driver in Windows, run 'wsl --update' and 'wsl --shutdown' there, and remove any"
    " Linux driver from the distribution. WSL cannot use a GPU in TCC mode."
)
# The problem, and its fix on Linux.
_FAULTS = {
    "not-loaded": (
        "NVIDIA's driver is installed but its kernel module is not running",
        "Run 'sudo modprobe nvidia' on the host. If that fails after a kernel update or under Secure Boot, reinstall"
        " the driver and reboot. On a machine without a GPU, name the real one with --driver and --gpu.",
    ),
    "no-driver": (
        "This machine has an NVIDIA GPU but no driver for it",
        "Install your distribution's NVIDIA driver, and reboot.",
    ),
    "no-permission": (
        "This user may not open the GPU",
        "Join the group that owns /dev/nvidia*, or ask the scheduler for a GPU.",
    ),
    "gpu-lost": (
        "A GPU has stopped answering the driver",
        "Reboot. If it happens again, look for Xid lines in the kernel's log, and check power and cooling.",
    ),
    "blocked": (
        "The operating system blocks access to the GPU",
        "Allow this process to open /dev/nvidia*. In a container or under a scheduler, ask for a GPU.",
    ),
    "nvml-error": (
        "NVIDIA's driver does not answer",
        "Run nvidia-smi. If it fails too, look for NVRM lines in the kernel's log, and reboot.",
    ),
}
# https://github.com/NVIDIA/nvidia-container-toolkit/issues/48
_CONTAINER_LOST_GPUS = (
    "This container has lost access to its GPUs",
    "Restart the container. 'systemctl daemon-reload' on the host takes a running container's GPUs away; to prevent"
    " that, pass them with CDI or with --device, or give Docker the cgroupfs driver.",
)


def driver_state(snapshot: Snapshot) -> Iterator[Finding]:
    gpu = snapshot.gpu
    if gpu.fault == "mismatch":
        yield _mismatch(snapshot)
    elif gpu.fault is not None:
        yield _fault(gpu.fault, snapshot)
    elif gpu.required and not unexamined_builds(snapshot) and _has_no_gpu(snapshot):
        yield _none_found(snapshot)


def _fault(fault: str, snapshot: Snapshot) -> Finding:
    gpu, system = snapshot.gpu, snapshot.system
    problem, advice = _FAULTS[fault]
    lost = fault == "nvml-error" and bool(system.container) and not gpu.assumed
    if fault != "gpu-lost" and (system.wsl or system.os == "windows"):
        problem = "NVIDIA's driver is not running" if fault == "not-loaded" else problem
        advice = _IN_WSL if system.wsl else _ON_WINDOWS
    elif lost:
        problem, advice = _CONTAINER_LOST_GPUS
    # A login node often has the cluster's driver and no GPU, and a scheduler withholds GPUs on purpose.
    certain = lost or fault == "gpu-lost" or (fault in ("not-loaded", "nvml-error") and bool(gpu.devices_of("nvidia")))
    wanted = bool(builds_for("cuda", snapshot))
    required = gpu.required and (wanted or not builds_for("rocm", snapshot))
    return Finding(
        "no-gpu",
        "error" if required or (certain and wanted) else "warning" if wanted else "note",
        ("driver", "gpu", *(["container"] if lost else [])),
        f"{problem}, so CUDA cannot use {'them' if lost else 'it'}.",
        evidence=(Evidence("NVML", gpu.nvml_error),) if gpu.nvml_error else (),
        fix=Fix(advice),
    )


def _mismatch(snapshot: Snapshot) -> Finding:
    gpu = snapshot.gpu
    matters = gpu.required or not snapshot.packages_complete or bool(framework_builds(snapshot))
    versions = (("kernel", gpu.driver_version), ("libraries", gpu.library_version))
    advice = (
        "Reboot the host, which loads the kernel module of the installed driver. If the mismatch stays, remove"
        " the second copy of the driver's libraries (in a container: from the image)."
    )
    starts = gpu.libcuda is not None and gpu.libcuda.works
    return Finding(
        "driver-mismatch",
        "error" if matters and not starts else "warning",
        ("driver",),
        "CUDA starts, but whatever uses NVML will fail: that library and the driver's running kernel module differ."
        if starts
        else "No program can use the GPU: the NVIDIA driver's libraries and its running kernel module differ.",
        evidence=(
            Evidence("NVML", "Driver/library version mismatch"),
            *(Evidence(part, version) for part, version in versions if version),
        ),
        fix=Fix(_IN_WSL if snapshot.system.wsl else advice),
        causes=(Cause("driver-mismatch"),),
    )


def _has_no_gpu(snapshot: Snapshot) -> bool:
    """AMD graphics that nobody computes on are no GPU, unless a build for them is installed."""
    gpu = snapshot.gpu
    if builds_for("rocm", snapshot) and gpu.amd and (gpu.amd.fault or gpu.devices_of("amd")):
        return False
    return gpu.devices is not None and not any(vendor.has_gpu(snapshot) for vendor in VENDORS)


def _none_found(snapshot: Snapshot) -> Finding:
    inside = snapshot.system.container and not snapshot.gpu.assumed
    for_amd = bool(builds_for("rocm", snapshot)) and not builds_for("cuda", snapshot)
    title, docker, apptainer = (
        ("AMD", "--device /dev/kfd --device /dev/dri", "--rocm") if for_amd else ("NVIDIA", "--gpus all", "--nv")
    )
    advice = f"Run this on a machine with an {title} GPU and its driver, or name one with --gpu."
    if inside:
        advice = f"Start the container with its GPUs: 'docker run {docker}', or 'apptainer exec {apptainer}'."
    subjects = ("gpu", "driver", *(["container"] if inside else []))
    return Finding("no-gpu", "error", subjects, "No GPU was found (--require-gpu).", fix=Fix(advice))
