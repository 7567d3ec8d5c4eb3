"""Judges the needs of programs that compile code as they run against the machine's toolchain."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from envdoctor.engine.accelerators.vendors import VENDORS
from envdoctor.engine.checks.calls.needs import needs_of, once_each, unmet
from envdoctor.engine.checks.compilers import extensions, kernels
from envdoctor.engine.checks.compilers.faults import Fault
from envdoctor.engine.checks.compilers.installed import nvcc_version
from envdoctor.engine.frameworks.builds import framework_builds
from envdoctor.model.findings import Finding
from envdoctor.model.fixes import Fix, SetVariable
from envdoctor.model.needs import Argument, Need
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.toolchain import Toolchain

# The build of a package with CUDA sources. Such a setup.py chooses its architectures itself.
_GIVEN = {"builder": "setup.py", "sources": "kernels.cu", "extra_compile_args": "-arch"}
SETUP_PY = Need("extension", "torch", arguments=tuple(Argument(name, (value,)) for name, value in _GIVEN.items()))

_JUDGES: dict[str, Callable[[Snapshot, Toolchain, Need], Iterator[Fault]]] = {
    "inductor": kernels.inductor_faults,
    "triton": kernels.triton_faults,
    "xla": kernels.xla_faults,
    "cuda-headers": kernels.cuda_header_faults,
    "nvvm": kernels.nvvm_faults,
    "numba-cache": kernels.numba_cache_faults,
    "extension": extensions.extension_faults,
    "c-extension": extensions.c_extension_faults,
    "nvcc": extensions.nvcc_faults,
}


def compile_findings(snapshot: Snapshot) -> Iterator[Finding]:
    has_gpu = _has_gpu(snapshot)
    findings: list[Finding] = []
    for need in needs_of(snapshot, *_JUDGES, gpu=has_gpu):
        findings += (unmet(snapshot, need, one.finding, one.when) for one in faults_of(snapshot, need))
    return once_each(findings)


def faults_of(snapshot: Snapshot, need: Need) -> list[Fault]:
    """Return what stops the compile that a need stands for. What is not known of the toolchain stops nothing."""
    toolchain = snapshot.toolchain or Toolchain()
    return [_in_program(one, toolchain) for one in _JUDGES[need.kind](snapshot, toolchain, need)]


def _in_program(fault: Fault, toolchain: Toolchain) -> Fault:
    """A variable that the program sets itself cannot be fixed from outside."""
    fix, own = fault.finding.fix, dict(toolchain.set_by_program)
    if fix and any(isinstance(action, SetVariable) and action.name in own for action in fix.actions):
        fix = Fix(f"{fix.summary} The program sets it: do so there.")
        return fault._replace(finding=replace(fault.finding, fix=fix))
    return fault


def _has_gpu(snapshot: Snapshot) -> bool | None:
    builds = framework_builds(snapshot)
    if builds and all(one.build.accelerator == "cpu" for one in builds):
        return False
    answers = {one.has_gpu(snapshot) for one in VENDORS}
    if True in answers:
        return not (snapshot.gpu.devices and all(one.hidden for one in snapshot.gpu.devices))
    return None if snapshot.gpu.devices is None else False


CHECKS = (compile_findings, nvcc_version)
