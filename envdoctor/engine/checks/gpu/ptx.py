"""Whether the driver can, and may, compile the PTX that a package depends on."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.data.cuda import cuda_releases
from envdoctor.data.frameworks import frameworks
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.accelerators.vendors import targets
from envdoctor.engine.checks.gpu.architectures import extends_torch, extension_label
from envdoctor.engine.checks.gpu.severity import severity_on_gpu
from envdoctor.engine.frameworks.builds import builds_for
from envdoctor.model.causes import Cause, build_cause
from envdoctor.model.findings import Evidence, Finding, Severity
from envdoctor.model.fixes import Fix, SetVariable
from envdoctor.model.native import GpuCode
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers
from envdoctor.util.text import listed


def ptx_compilation(snapshot: Snapshot) -> Iterator[Finding]:
    gpus, builds = targets(snapshot, cuda), builds_for("cuda", snapshot)
    for known in (known for known in builds if not frameworks()[known.framework].jit):
        if code := known.build.architectures:
            severity = severity_on_gpu(known, snapshot)
            yield from _forbidden(known.name, code, gpus, severity, snapshot)
    own = {name for known in builds for name in (known.name, *known.backend)}
    held: dict[str, list[GpuCode]] = {}
    for binary in snapshot.native.gpu_code if snapshot.native and builds else ():
        if binary.owner not in own and extends_torch(binary.owner, snapshot):
            held.setdefault(binary.owner, []).append(binary)
    for name, binaries in held.items():  # a package may have one binary for each kind of GPU
        code = tuple(one for binary in binaries for one in binary.architectures)
        yield from _forbidden(name, code, gpus, "warning", snapshot)
        versions = [numbers(binary.ptx_version) for binary in binaries if binary.ptx_version]
        if versions and (compiled := _served_by("ptx", code, gpus)):
            yield from _too_new(name, min(versions), compiled, snapshot)


def _served_by(way: str | None, code: tuple[str, ...], gpus: dict[str, str]) -> dict[str, str]:
    return {gpu: words for gpu, words in gpus.items() if cuda.code_runs(code, gpu, None) == way}


def _forbidden(
    name: str, code: tuple[str, ...], gpus: dict[str, str], severity: Severity, snapshot: Snapshot
) -> Iterator[Finding]:
    if snapshot.system.variable(cuda.DISABLE_PTX) == "1":
        variable, failing = cuda.DISABLE_PTX, _served_by("ptx", code, gpus)
        problem = f"has only PTX for {listed(list(failing.values()))}, and {variable}=1 forbids compiling it"
    elif snapshot.system.variable(cuda.FORCE_PTX) == "1":
        variable, failing = (
            cuda.FORCE_PTX,
            _served_by(None, tuple(one for one in code if one.startswith("compute")), gpus),
        )
        problem = f"has no PTX for {listed(list(failing.values()))}, and {variable}=1 forbids its compiled kernels"
    else:
        return
    if failing:
        yield Finding(
            "gpu-architecture",
            severity if len(failing) == len(gpus) else "warning",
            (variable, name),
            f"{extension_label(name, snapshot)} {problem}.",
            evidence=(Evidence("has", " ".join(dict.fromkeys(code))),),
            fix=Fix(f"Unset {variable}.", (SetVariable(variable, None),)),
            causes=(Cause("setting", (variable,)),),
        )


def _too_new(name: str, ptx: tuple[int, ...], gpus: dict[str, str], snapshot: Snapshot) -> Iterator[Finding]:
    """Minor-version compatibility does not cover PTX."""
    driver = cuda.effective_driver(snapshot)
    if driver is None or driver.compiles(ptx) is not False:
        return
    release = next((one for one in cuda_releases() if one.ptx >= ptx), None)
    wanted = ";".join(dotted(cuda.capability_in(gpu)) for gpu in gpus)
    upgrade = f" Or upgrade the NVIDIA driver to {release.branch} or later." if release else ""
    yield Finding(
        "driver-too-old",
        "warning",
        (name, "driver", "gpu"),
        f"{extension_label(name, snapshot)} has only PTX for {listed(list(gpus.values()))}, which"
        f" {driver.label} is too old to compile, so it fails when a kernel is called.",
        evidence=(
            Evidence("error", cuda.NEWER_PTX),
            Evidence("has", f"PTX {dotted(ptx)}" + (f", of CUDA {dotted(release.cuda)}" if release else "")),
        ),
        fix=Fix(f"Install a build for this GPU, or compile it with TORCH_CUDA_ARCH_LIST='{wanted}'.{upgrade}"),
        causes=(build_cause(name),),
        symptom_of=(build_cause("torch"),),
    )
