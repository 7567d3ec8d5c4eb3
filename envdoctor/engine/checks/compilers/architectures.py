"""The architectures that torch asks nvcc for, against torch's own list, nvcc and the GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envdoctor.data.cuda import cuda_release
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.checks.compilers import cures
from envdoctor.engine.checks.compilers.cures import release_of
from envdoctor.engine.checks.compilers.faults import Fault, fault
from envdoctor.engine.checks.compilers.toolkit import TOOLKIT, compiles_for, gpu_faults, unsupported_architecture
from envdoctor.model.fixes import Fix, SetVariable
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.toolchain import Toolkit, TorchBuilder
from envdoctor.specs.versions import dotted, numbers
from envdoctor.util.text import listed

VARIABLE = "TORCH_CUDA_ARCH_LIST"


def architecture_faults(
    snapshot: Snapshot, toolkit: Toolkit | None, builder: TorchBuilder, value: str | None, *, runs_here: bool
) -> Iterator[Fault]:
    """`value` is the variable's. Unless the code `runs_here`, it may be built for another machine."""
    if not value or value == "native":
        yield from _by_default(snapshot, toolkit)
        return
    expanded = value.replace(" ", ";")
    for name, meaning in builder.architecture_names:
        expanded = expanded.replace(name, meaning)
    entries = expanded.split(";")
    if wrong := [one for one in entries if not _is_known(one, builder)]:
        message = f"{VARIABLE} is {value!r}, and {snapshot.label('torch')} does not know {wrong[0]!r}"
        error = f"ValueError: Unknown CUDA arch ({wrong[0]}) or GPU not supported"
        fix = _keeping(snapshot, toolkit, [one for one in re.split(r"[,;\s'\"]+", expanded) if _is_known(one, builder)])
        yield fault("cuda-architectures", (VARIABLE,), message, error, fix, always=True)
    elif refused := [one for one in entries if compiles_for(release_of(toolkit), numbers(one)) is False]:
        message = f"{VARIABLE} asks for {listed(refused)}, for which nvcc {dotted(release_of(toolkit))} cannot compile"
        fix = _keeping(snapshot, toolkit, entries)
        yield fault(
            "cuda-architectures", (VARIABLE, TOOLKIT), message, unsupported_architecture(numbers(refused[0])), fix
        )
    elif unserved := _served(snapshot, toolkit, entries, None):
        message = f"{VARIABLE} is {value!r}, which gives no code for this GPU of compute capability {unserved[0]}"
        is_all = runs_here and len(unserved) == len(cuda.capabilities(snapshot))
        fix, when = cures.architectures_cure(snapshot, toolkit), None if is_all else "it runs on that GPU"
        yield fault("cuda-architectures", (VARIABLE,), message, cuda.NO_KERNELS, fix, when=when, always=True)
    elif runs_here and (gpus := _served(snapshot, toolkit, entries, "ptx")) and (why := _uncompiled(snapshot, toolkit)):
        message = f"{VARIABLE} is {value!r}, which gives only PTX for compute capability {gpus[0]}, and {why[1]}"
        fix = cures.architectures_cure(snapshot, toolkit)
        when = None if len(gpus) == len(cuda.capabilities(snapshot)) else "it runs on that GPU"
        yield fault("cuda-architectures", (VARIABLE, why[0], "driver"), message, why[2], fix, when=when, always=True)


def _by_default(snapshot: Snapshot, toolkit: Toolkit | None) -> Iterator[Fault]:
    """Without the variable, torch compiles for the GPUs that it sees, or for its own newest if they are newer."""
    gpu, fix = snapshot.gpu, cures.architectures_cure(snapshot, toolkit)
    if gpu.devices is not None and not gpu.fault and all(one.hidden for one in gpu.devices):
        message = f"no GPU is visible and {VARIABLE} is not set, so torch has no architecture to compile for"
        yield fault("cuda-architectures", (VARIABLE,), message, "IndexError: list index out of range", fix, always=True)
        return
    code = next((one.architectures for one in snapshot.builds if one.package == "torch"), None)
    newest = max(map(cuda.capability_in, code or ()), default=())
    yield from gpu_faults(toolkit, (min(one, newest) for one in cuda.capabilities(snapshot) if newest), fix)


def _is_known(entry: str, builder: TorchBuilder) -> bool:
    plain = entry.removesuffix("+PTX")
    if builder.architectures:
        return plain in builder.architectures
    return bool(re.fullmatch(r"\d+\.\d[a-z]?|[A-Z][\w+]+", plain))


def _served(snapshot: Snapshot, toolkit: Toolkit | None, entries: list[str], way: str | None) -> list[str]:
    """Return the GPUs that the entries serve in this `way`: by "ptx" alone, or with `None` not at all."""
    if not all(map(numbers, entries)):
        return []
    names = {one: one.removesuffix("+PTX").replace(".", "") for one in entries}
    code = [*(f"sm_{name}" for name in names.values()), *(f"compute_{names[one]}" for one in names if "PTX" in one)]
    gpus, built_with = cuda.capabilities(snapshot), dotted(release_of(toolkit))
    return [dotted(gpu) for gpu in gpus if cuda.code_runs(code, f"sm_{gpu[0]}{gpu[1]}", built_with) == way]


def _uncompiled(snapshot: Snapshot, toolkit: Toolkit | None) -> tuple[str, str, str] | None:
    """Return whom to blame, why and with which error, if the driver will not compile this nvcc's PTX."""
    driver, release = cuda.effective_driver(snapshot), cuda_release(release_of(toolkit)) if toolkit else None
    if snapshot.system.variable(cuda.DISABLE_PTX) == "1":
        return cuda.DISABLE_PTX, f"{cuda.DISABLE_PTX}=1 forbids compiling it", "PTX JIT compilation was disabled"
    if driver and release and driver.compiles(release.ptx) is False:
        return TOOLKIT, f"{driver.label} is too old for that of nvcc {dotted(release_of(toolkit))}", cuda.NEWER_PTX
    return None


def _keeping(snapshot: Snapshot, toolkit: Toolkit | None, entries: list[str]) -> Fix:
    """Return a value with the entries that can stay, if they serve the GPUs."""
    kept = [one for one in entries if compiles_for(release_of(toolkit), numbers(one)) is not False]
    if not kept or _served(snapshot, toolkit, kept, None):
        return cures.architectures_cure(snapshot, toolkit)
    return Fix(f"Set {VARIABLE} to '{';'.join(kept)}'.", (SetVariable(VARIABLE, ";".join(kept)),))
