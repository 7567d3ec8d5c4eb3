"""nvcc against torch and gcc by versions alone: for a listing, and for builds that no program was seen to start."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.data.cuda import cuda_release
from envdoctor.data.frameworks import torch_family
from envdoctor.engine.checks.calls.needs import needs_of
from envdoctor.engine.checks.compilers.cures import host_compiler_cure, toolkit_cure
from envdoctor.engine.checks.compilers.faults import cause_of
from envdoctor.engine.frameworks.builds import framework_build
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix, SetVariable
from envdoctor.model.gpu import CudaFacts, CudaPart
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers
from envdoctor.util.text import listed

_OVERRIDES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAHOSTCXX")


def nvcc_version(snapshot: Snapshot) -> Iterator[Finding]:
    facts = snapshot.cuda or CudaFacts()
    nvcc, gcc = (
        next((p for p in facts.parts if p.name == name and numbers(p.version)), None) for name in ("nvcc", "gcc")
    )
    torch = framework_build(snapshot, "torch") if nvcc else None
    if nvcc is None or torch is None or not (wanted := numbers(torch.build.cuda)[:1]):
        return
    has_program = snapshot.imports is not None and snapshot.imports.program is not None
    project = ["the project"] if facts.project_compiles else []
    compilers = [] if has_program else [*filter(snapshot.has, torch_family().compilers), *project]
    overridden = any(map(snapshot.system.variable, _OVERRIDES))
    where = (Evidence("nvcc", nvcc.path),) if nvcc.path else ()
    if numbers(nvcc.version)[:1] != wanted:
        # Extensions that are built at run time are not compared with torch, unless their package does that itself.
        comparing = {need.package for need in needs_of(snapshot, "extension") if need.argument("compares")}
        builders = [name for name in compilers if name in (*comparing, *project)]
        yield Finding(
            "nvcc-version",
            "warning" if builders else "note",
            ("cuda-toolkit", "torch"),
            f"Compiling the CUDA code of {listed(builders) or 'a setup.py'} will fail: nvcc is {nvcc.version}, "
            f"and {torch.label} is built for CUDA {torch.build.cuda}.",
            causes=(cause_of("nvcc-version", ("cuda-toolkit", "torch")),),
            evidence=(*where, *torch.assumes),
            fix=_other_toolkit(facts, wanted[0]) or toolkit_cure(snapshot),
        )
    elif gcc and not overridden and (limit := _newest_gcc(nvcc)) and numbers(gcc.version)[0] > limit:
        yield Finding(
            "nvcc-version",
            "warning" if compilers else "note",
            ("cuda-toolkit", "gcc"),
            f"Compiling the CUDA code of {listed(compilers) or 'an extension'} will fail: nvcc {nvcc.version} accepts "
            f"gcc up to {limit}, and this gcc is {gcc.version}.",
            causes=(cause_of("nvcc-version", ("cuda-toolkit", "compiler", "gcc")),),
            evidence=where,
            fix=host_compiler_cure(snapshot, limit),
        )


def _newest_gcc(nvcc: CudaPart) -> int | None:
    release = cuda_release(numbers(nvcc.version)[:2])
    exact = release is not None and release.cuda == numbers(nvcc.version)[:2]
    return nvcc.newest_gcc or (release.gcc if release and exact else None)


def _other_toolkit(facts: CudaFacts, major: int) -> Fix | None:
    for part in facts.parts:
        if part.name == "toolkit" and part.path and numbers(part.version)[:1] == (major,):
            return Fix(f"Point CUDA_HOME at the CUDA {part.version} toolkit.", (SetVariable("CUDA_HOME", part.path),))
    return None
