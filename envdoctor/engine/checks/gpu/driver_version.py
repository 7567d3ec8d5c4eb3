"""Whether NVIDIA's driver is new enough for each framework, and supports the GPU itself."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.data.cuda import minimum_driver
from envdoctor.data.frameworks import torch_family
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.accelerators.vendors import targets
from envdoctor.engine.checks.gpu.driver_library import WRONG_LIBCUDA
from envdoctor.engine.checks.gpu.severity import severity_on_gpu
from envdoctor.engine.frameworks.builds import builds_for, other_build
from envdoctor.model.causes import Cause, build_cause
from envdoctor.model.findings import Evidence, Finding, Skipped
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers

_TOO_OLD_FOR_GPU = Cause("driver-too-old-for-gpu")


def driver_age(snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    driver = cuda.effective_driver(snapshot)
    if driver is None or cuda.has_gpu(snapshot) is False or snapshot.gpu.fault == "mismatch":
        return
    for known in builds_for("cuda", snapshot):
        version = known.build.cuda
        runs = driver.runs(version) if version else None
        if runs is None or version is None:
            unknown = f"whether {driver.label} runs CUDA {version}" if version else "which CUDA it was built for"
            yield Skipped("driver", f"{known.label}: it is not known {unknown}")
        elif not runs:
            floor = minimum_driver(version, driver.windows)
            needed = f"{floor} or later" if floor else f"one for CUDA {version}"
            yield Finding(
                "driver-too-old",
                severity_on_gpu(known, snapshot),
                (known.name, "driver", *known.backend),
                f"{known.label} cannot use the GPU: it is built for CUDA {version}, and {driver.label} is too old.",
                evidence=(
                    Evidence("error", "CUDA driver version is insufficient for CUDA runtime version"),
                    Evidence("has", f"{driver.label}, for CUDA {dotted(driver.cuda)}"),
                    Evidence("needs", needed),
                    *known.assumes,
                ),
                fix=other_build(known, snapshot, _upgrade_advice(needed, floor, snapshot)),
                causes=(build_cause(known.name),),
                symptom_of=(_TOO_OLD_FOR_GPU, WRONG_LIBCUDA),
            )


def driver_for_extensions(snapshot: Snapshot) -> Iterator[Finding]:
    """An extension may be linked with a later CUDA than torch's, as vLLM's usual wheel is beside a CUDA 12 torch."""
    driver, own = cuda.effective_driver(snapshot), {known.name for known in builds_for("cuda", snapshot)}
    if driver is None or "torch" not in own or cuda.has_gpu(snapshot) is False or snapshot.gpu.fault:
        return
    for library in snapshot.native.loaded if snapshot.native else ():
        major = library.soname.partition("libcudart.so.")[2]
        users = [name for name in library.users if name in torch_family().extensions]
        for name in users if driver.runs(major) is False else ():
            yield Finding(
                "driver-too-old",
                "error" if name in torch_family().applications else "warning",
                (name, "driver"),
                f"{snapshot.label(name)} cannot use the GPU: {driver.label} is too old for its CUDA {major}.",
                evidence=(Evidence("loads", library.path),),
                fix=Fix(f"Install a build of {name} for CUDA {driver.cuda[0]}, or upgrade the NVIDIA driver."),
                causes=(build_cause(name),),
                symptom_of=(build_cause("torch"), WRONG_LIBCUDA),
            )


def _upgrade_advice(needed: str, floor: str | None, snapshot: Snapshot) -> str:
    """A newer driver is no way out for a GPU that it, or the CUDA that it is wanted for, has dropped."""
    lasts = filter(None, map(cuda.last_driver_for, cuda.capabilities(snapshot)))
    dropped = any((last,) <= numbers(floor)[:1] for last in lasts)
    return "" if dropped else f"Or upgrade the NVIDIA driver to {needed}."


def driver_for_gpu(snapshot: Snapshot) -> Iterator[Finding]:
    """Only for a GPU that the user named: a driver that lists a GPU supports it."""
    branch = (*numbers(snapshot.gpu.driver_version), 0)[0]
    for target, gpu in targets(snapshot, cuda).items() if snapshot.gpu.named and branch else ():
        first, last = (bound(cuda.capability_in(target)) for bound in (cuda.first_driver_for, cuda.last_driver_for))
        if first and branch < first:
            yield Finding(
                "driver-too-old",
                "error",
                ("driver", "gpu"),
                f"Driver {snapshot.gpu.driver_version} is too old for {gpu}, which needs {first} or later.",
                fix=Fix(f"Upgrade the NVIDIA driver to {first} or later."),
                causes=(_TOO_OLD_FOR_GPU,),
            )
        elif last and branch >= last + 10:  # Windows' drivers of one branch have several numbers
            yield Finding(
                "no-gpu",
                "warning",
                ("driver", "gpu"),
                f"Driver {snapshot.gpu.driver_version} no longer supports {gpu}: branch {last} is the last that does.",
                fix=Fix(f"Use a driver of branch {last} for this GPU."),
            )
