"""Packages with binaries for one torch, CUDA or ROCm: flash-attn, xformers, vLLM, bitsandbytes and the like."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import Wheel, compiled_traits, torch_series, usual_wheel
from envdoctor.engine.checks.frameworks.torch_companions import binaries_were_read, installed_variant
from envdoctor.engine.checks.gpu.severity import expects_gpu
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import framework_build
from envdoctor.engine.frameworks.stated import package_build
from envdoctor.engine.frameworks.torch_releases import extension_releases, pinned_releases
from envdoctor.model.causes import Cause, pair_cause
from envdoctor.model.findings import Evidence, Finding, Severity
from envdoctor.model.fixes import Fix, Install, Reinstall, SetVariable, Upgrade
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers, satisfies

_TRITONS = ("triton", "triton-windows")


def torch_extensions(snapshot: Snapshot) -> Iterator[Finding]:
    torch = framework_build(snapshot, "torch")
    if torch is None:
        return
    for name in torch_family().extensions:
        extension = package_build(snapshot, name)
        # DeepSpeed compares versions itself. For the others, the symbols decide where they were read.
        if extension and (name == "deepspeed" or not binaries_were_read(snapshot)):
            finding = _other_torch(extension, torch, snapshot) or _other_platform(extension, torch, snapshot)
            yield from filter(None, [finding])
    if torch.vendor:
        yield from _bitsandbytes(snapshot, torch)
    if torch.build.accelerator == "cuda":
        yield from _triton(snapshot, torch)


def _finding(name: str, severity: Severity, message: str, fix: Fix, *evidence: Evidence) -> Finding:
    cause = pair_cause(name, "torch")
    return Finding("torch-extension", severity, (name, "torch"), message, evidence=evidence, fix=fix, causes=(cause,))


def _usual(known: FrameworkBuild) -> Wheel:
    return usual_wheel(known.name, known.build.version) if known.is_usual_wheel else Wheel()


def _other_torch(extension: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> Finding | None:
    name, installed = extension.name, torch.release[:2]
    traits = compiled_traits(name, extension.build.version)
    tag = re.search(r"\+.*?(?:pt(\d)(\d+)|torch(\d)\.(\d+))", extension.build.version or "")
    stated = numbers(extension.build.torch)[:2] or (tuple(int(n) for n in tag.groups() if n) if tag else ())
    built = stated or numbers(_usual(extension).torch)[:2]
    several = not stated and not pinned_releases(name)  # it has wheels for several torches, up to this one
    if not built or len(installed) < 2 or built == installed or (traits.stable if built < installed else several):
        return None
    how = "has no wheel for a torch later than" if several else "was built for torch"
    return _finding(
        name,
        "error" if stated and not torch.custom and not traits.imports_alone else "warning",
        f"{extension.label} {how} {dotted(built)}, so its kernels will not load beside {torch.label}.",
        _matching(extension, torch, snapshot),
        *(() if stated else (Evidence("assumes", f"{name} was not compiled here, against this torch"),)),
    )


def _other_platform(extension: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> Finding | None:
    stated = extension.vendor is not None
    if not stated and torch.vendor and torch.built_with and _usual(extension).cuda:
        extension = extension.updated(accelerator="cuda", cuda=_usual(extension).cuda)
    if not extension.built_with or torch.build.accelerator in (None, "mps"):
        return None
    if extension.vendor is torch.vendor and numbers(torch.built_with)[:1] in ((), numbers(extension.built_with)[:1]):
        return None
    return _finding(
        extension.name,
        "warning",
        f"{extension.label} is built for {extension.platform} and {torch.label} for {torch.platform},"
        " so its kernels may not load.",
        _matching(extension, torch, snapshot),
        *(() if stated else (Evidence("assumes", f"{extension.label} is the usual wheel"),)),
        *torch.assumes,
    )


def _matching(extension: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> Fix:
    name, major = extension.name, numbers(torch.build.cuda)[:1]
    row = extension_releases(name, torch.build.version, major[0]) if major and not torch.custom else None
    if row and not satisfies(extension.build.version, row.version):
        variant = installed_variant(torch, snapshot) if name == "xformers" else None  # PyTorch's index has it too
        install = Install(name, row.version, index=torch_family().index_of(variant) if variant else None)
        return Fix(f"Install {name}{row.version}, which was built for {torch.label}.", (install,))
    if name in torch_family().compilers:
        return Fix(f"Reinstall {name}, to compile it for {torch.label}.", (Reinstall(name, rebuild=True),))
    return Fix(f"Install the build of {name} for {torch.label} and {torch.platform}, or compile it from source here.")


def _bitsandbytes(snapshot: Snapshot, torch: FrameworkBuild) -> Iterator[Finding]:
    """It opens the binary that is named after torch's CUDA or ROCm. Later releases accept another minor version."""
    known, wanted = package_build(snapshot, "bitsandbytes"), numbers(torch.built_with)[:2]
    if known is None or torch.vendor is None or known.from_conda or len(wanted) < 2:
        return
    if any(map(snapshot.system.variable, ("BNB_CUDA_VERSION", "BNB_ROCM_VERSION"))):
        yield from _overridden_binary(known, torch, snapshot)
        return
    on_cuda, wheel = torch.vendor.NAME == "nvidia", usual_wheel(known.name, known.build.version)
    read = bool(known.build.cuda_variants or known.build.rocm_variants)
    if not read and (known.custom or not wheel.cuda):
        return
    if read:
        held = (known.build.cuda_variants if on_cuda else known.build.rocm_variants) or ()
        depth = 1 if wheel.any_minor else 2
        fits = wanted[:depth] in [numbers(variant)[:depth] for variant in held]
        too_new = not held or wanted > numbers(held[-1])
        has = " ".join(held) or "none"
    else:
        too_new = wanted > numbers(wheel.cuda) if on_cuda else not wheel.rocm
        fits = not too_new or (wheel.any_minor and wanted[:1] == numbers(wheel.cuda)[:1])
        has = f"up to CUDA {wheel.cuda}"
    if fits:
        return
    # Before 0.43 it went by the toolkit that it found, and not by torch.
    certain = read and known.release >= (0, 43) and expects_gpu(snapshot, torch.vendor) and not torch.assumption
    fix = Fix(f"Install a release of bitsandbytes that has {torch.platform}, or build it from source.")
    yield _finding(
        known.name,
        "error" if certain else "warning",
        f"{known.label} has no binary for {torch.platform}, so it cannot use the GPU with {torch.label}.",
        Fix("Upgrade bitsandbytes.", (Upgrade(known.name),)) if too_new else fix,
        Evidence("has", has),
        *torch.assumes,
    )


def _overridden_binary(known: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> Iterator[Finding]:
    """With BNB_CUDA_VERSION it opens the binary of that very name, and tries no other."""
    name, held = "BNB_CUDA_VERSION", known.build.cuda_variants or ()
    value = snapshot.system.variable(name)
    if value and held and torch.build.cuda and value not in (one.replace(".", "") for one in held):
        yield Finding(
            "refused-variable",
            "error" if expects_gpu(snapshot, torch.vendor) and known.release >= (0, 43) else "warning",
            (name, known.name),
            f"{known.label} cannot use the GPU: {name}={value} names a binary that it does not have.",
            evidence=(Evidence("has", " ".join(held)),),
            fix=Fix(f"Unset {name}.", (SetVariable(name, None),)),
            causes=(Cause("setting", (name,)),),
        )


def _triton(snapshot: Snapshot, torch: FrameworkBuild) -> Iterator[Finding]:
    """torch pins it only on Linux. Its compiler uses parts of triton that change with each release."""
    triton = next(filter(None, map(snapshot.package, _TRITONS)), None)
    series = torch_series(torch.build.version)
    pinned = torch.package is not None and "triton" in torch.package.dependencies and snapshot.system.os == "linux"
    if triton is None or series is None or series.triton is None or torch.custom or pinned:
        return
    if len(found := numbers(triton.python_version)[:2]) == 2 and found != numbers(series.triton):
        yield _finding(
            triton.key,
            "warning",
            f"{torch.label} was built for triton {series.triton}, so torch.compile may fail with {triton.label}.",
            Fix(f"Install {triton.key} {series.triton}.", (Install(triton.key, f"=={series.triton}.*"),)),
        )
