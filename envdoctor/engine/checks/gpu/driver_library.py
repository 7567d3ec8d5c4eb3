"""Whether the libcuda that programs load is the driver's, and starts."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from envdoctor.data.cuda import init_error
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.accelerators.vendors import usable_devices
from envdoctor.engine.checks.gpu.severity import in_use
from envdoctor.engine.frameworks.builds import builds_for
from envdoctor.model.causes import Cause, shadowing_library_cause
from envdoctor.model.findings import Evidence, Finding, Severity
from envdoctor.model.fixes import EditPath, Fix
from envdoctor.model.gpu import DriverLibrary
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers

RULE = "driver-library"
WRONG_LIBCUDA = Cause("gpu-state", ("libcuda",))

_STUB, _NO_DEVICE, _MISMATCH, _NOT_SUPPORTED = 34, 100, 803, 804
_MOUNTED_DRIVER = "/usr/local/nvidia/"  # where some container runtimes put the host's driver
_UVM = {
    "missing": (
        "/dev/nvidia-uvm does not exist",
        "Run 'sudo nvidia-modprobe -c 0 -u' on the host. A container must be started after that, with that device.",
    ),
    "no-permission": (
        "this user may not open /dev/nvidia-uvm",
        "Join the group that owns /dev/nvidia-uvm. In a container or under a scheduler, ask for that device too.",
    ),
}


def driver_library(snapshot: Snapshot) -> Iterator[Finding]:
    gpu, library = snapshot.gpu, _library(snapshot)
    # Without a driver, a machine is for building, and stubs are meant for that.
    if library is None or gpu.fault or (snapshot.origin != "image" and not cuda.has_gpu(snapshot)):
        return
    if library.flaw == "stub":
        yield _wrong_copy("the toolkit's stub of libcuda, which is only for linking", _STUB, library, snapshot)
    elif library.flaw and library.path:
        yield _wrong_copy(f"a libcuda.so.1 that cannot be used ({library.detail})", None, library, snapshot)
    elif library.flaw:
        yield _not_found(library, snapshot)
    elif other := _of_another_driver(library, snapshot):
        yield other
    elif library.status and (usable_devices(snapshot, cuda) or gpu.devices is None):  # or another check says why
        yield _does_not_start(library.status, library, snapshot)


def _library(snapshot: Snapshot) -> DriverLibrary | None:
    """Snapshots from before libcuda was examined state only cuda-compat's."""
    gpu, image = snapshot.gpu, snapshot.image
    if gpu.libcuda is None and gpu.compat_loaded and image and not gpu.assumed:
        return DriverLibrary(gpu.compat_loaded, version=image.compat_driver)
    return gpu.libcuda


def _of_another_driver(library: DriverLibrary, snapshot: Snapshot) -> Finding | None:
    """Only cuda-compat's may differ from the kernel module: a newer one, on a GPU for data centres."""
    gpu, image = snapshot.gpu, snapshot.image
    ours, theirs = numbers(library.version), numbers(gpu.driver_version)
    if not ours or not theirs or ours[: len(theirs)] == theirs or library.status == 0:
        return None
    is_compat = image is not None and image.compat_driver == library.version
    what = f"{'cuda-compat' if is_compat else 'another driver'}'s libcuda {library.version}"
    branches = (image.compat_branches if image else ()) or theirs[:1]
    if ours > theirs and (names := cuda.consumer_gpus(snapshot)):
        return _wrong_copy(f"{what}, which {names[0]} does not support", _NOT_SUPPORTED, library, snapshot)
    refused = library.status in (_MISMATCH, _NOT_SUPPORTED) or (library.status and ours < theirs)
    if refused or ours[0] < theirs[0] or theirs[0] not in (*branches, ours[0]):
        problem = f"{what}, which was not made for the host's driver {gpu.driver_version}"
        return _wrong_copy(problem, _MISMATCH, library, snapshot, certain=bool(library.status) or ours[0] < theirs[0])
    return None


def _wrong_copy(
    what: str, status: int | None, library: DriverLibrary, snapshot: Snapshot, *, certain: bool = True
) -> Finding:
    variable = library.via if library.entry is not None and (library.via or "").startswith("LD_") else None
    path, other_driver = library.path or "", not library.flaw
    if variable and library.entry:
        summary = f"Remove {library.entry} from {variable}, in this shell and in the file that sets it."
        fix = Fix(summary, (EditPath(variable, drop=library.entry),))
    elif library.hides and library.via == "ld.so.cache":
        fix = Fix(f"Take {posixpath.dirname(path)} out of /etc/ld.so.conf.d, and run ldconfig.")
    elif snapshot.gpu.compat_loaded:
        fix = Fix("Take that folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, or uninstall cuda-compat.")
    elif library.hides:
        fix = Fix(f"Remove {path}, which hides the driver's own.")
    else:
        fix = Fix("Reinstall NVIDIA's driver. In a container, remove libcuda from the image: the host supplies it.")
    # NVIDIA's wheels have run paths of their own, so Python's counts only for some libraries.
    certain = certain and library.via not in ("RPATH", "RUNPATH")
    if snapshot.origin == "image" or snapshot.gpu.assumed:
        before = (snapshot.system.variable("LD_LIBRARY_PATH") or "").partition(library.entry or path)[0]
        certain = certain and snapshot.gpu.must_work and _MOUNTED_DRIVER not in before
    status = status if library.status in (None, _NO_DEVICE) else library.status
    return Finding(
        "driver-mismatch" if other_driver else RULE,
        _severity(snapshot, certain=certain),
        (*filter(None, [variable]), "driver", *(["cuda-toolkit"] if other_driver or library.flaw == "stub" else [])),
        f"Programs cannot use the GPU: they load {what}.",
        evidence=(
            *([Evidence("error", init_error(status).label)] if status else []),
            Evidence("loads", f"{path} (through {library.via})" if library.via else path),
            *([Evidence("hidden", library.hides)] if library.hides else []),
        ),
        fix=fix,
        causes=(WRONG_LIBCUDA, Cause("driver-mismatch"), shadowing_library_cause(path)),
    )


def _not_found(library: DriverLibrary, snapshot: Snapshot) -> Finding:
    inside = bool(snapshot.system.container)
    advice = (
        "Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility. If libcuda.so.1 is there, run ldconfig."
        if inside
        else "Install the driver's compute libraries. If libcuda.so.1 is there, add its folder to LD_LIBRARY_PATH."
    )
    return Finding(
        RULE,
        _severity(snapshot),
        ("driver", *(["container"] if inside else [])),
        "Programs cannot use the GPU: the driver is running, but its library for CUDA does not load.",
        evidence=(Evidence("error", library.detail or ""),),
        fix=Fix("Reinstall NVIDIA's driver." if snapshot.system.os == "windows" else advice),
        causes=(WRONG_LIBCUDA,),
    )


def _does_not_start(status: int, library: DriverLibrary, snapshot: Snapshot) -> Finding:
    error = init_error(status)
    problem, advice = _UVM[library.uvm] if library.uvm else ("CUDA does not start", error.advice)
    variables = [name for name in error.variables if snapshot.system.variable(name) is not None and not library.uvm]
    return Finding(
        "driver-mismatch" if status in (_MISMATCH, _NOT_SUPPORTED) else "no-gpu",
        # A login node often has the cluster's driver and no GPU.
        _severity(snapshot, certain=snapshot.gpu.devices is not None or status != _NO_DEVICE or snapshot.gpu.required),
        (*variables, "driver", "gpu", *error.subjects),
        f"Programs cannot use the GPU: {problem}.",
        evidence=(Evidence("cuInit", error.label), *([Evidence("loads", library.path)] if library.path else [])),
        fix=Fix(advice),
        causes=(WRONG_LIBCUDA,),
    )


def _severity(snapshot: Snapshot, *, certain: bool = True) -> Severity:
    wanted = in_use(builds_for("cuda", snapshot), snapshot) or (
        snapshot.gpu.required and not builds_for("rocm", snapshot)
    )
    return "note" if not wanted else "error" if certain else "warning"
