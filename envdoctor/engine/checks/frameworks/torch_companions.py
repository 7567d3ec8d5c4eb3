"""torchvision, torchaudio and torchtext against the release and the build of torch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import compiled_traits, torch_series
from envdoctor.engine.checks.gpu.severity import expects_gpu
from envdoctor.engine.frameworks.base import FrameworkBuild, assuming_cuda
from envdoctor.engine.frameworks.builds import framework_build
from envdoctor.engine.frameworks.stated import package_build, variant_of
from envdoctor.engine.frameworks.torch_releases import companion_install, variant_name
from envdoctor.model.causes import pair_cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.native import LoadFault
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers


class _Problem(NamedTuple):
    reason: str  # completes a sentence that starts with the companion
    error: str | None = None  # as the user will see it
    certain: bool = True
    on_import: bool = True


def torch_companions(snapshot: Snapshot) -> Iterator[Finding]:
    torch = framework_build(snapshot, "torch")
    for name in torch_family().companions if torch else ():
        companion = package_build(snapshot, name)
        if torch is None or companion is None:
            continue
        companion = _with_default_build(companion, torch, snapshot)
        problem = _other_build(companion, torch, snapshot) or _other_release(companion, torch, snapshot)
        if problem is None:
            continue
        fatal = problem.certain and problem.on_import
        error = [Evidence("error", problem.error)] if problem.error else []
        will = "will" if problem.certain else "may"
        yield Finding(
            "torch-companion",
            "error" if fatal else "warning",
            (name, "torch"),
            f"{f'import {name}' if problem.on_import else f'The operators of {name}'} {will} fail: "
            f"{companion.label} {problem.reason}.",
            evidence=(*error, *torch.assumes, *companion.assumes),
            fix=_matching(companion, torch, snapshot),
            causes=(pair_cause(name, "torch"),),
            modules=(name,) if fatal else (),
        )


def binaries_were_read(snapshot: Snapshot) -> bool:
    """Return whether the loader model ran, which knows better than any table whether two builds fit."""
    return snapshot.native is not None and snapshot.system.os == "linux"


def _with_default_build(companion: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
    """Assume the default index's wheel where torch comes from there too, or a full list shows no local version."""
    series = torch_series(companion.build.version, companion.name)
    if companion.build.accelerator or not companion.is_usual_wheel or companion.name not in torch_family().tagged:
        return companion
    usual = torch_series(torch.build.version)
    beside_default = torch.assumption and usual and usual.default == torch.build.cuda
    beside_rocm = torch.build.accelerator == "rocm" and not torch.custom and snapshot.packages_complete
    if series and (beside_default or beside_rocm) and snapshot.origin not in ("live", "image"):
        return assuming_cuda(companion, series.default, snapshot)
    return companion


def _other_build(companion: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> _Problem | None:
    name, traits = companion.name, compiled_traits(companion.name, companion.build.version)
    differ = f"is built for {companion.platform}, and {torch.label} for {torch.platform}"
    if companion.vendor and torch.build.accelerator not in (None, "mps", companion.build.accelerator):
        if binaries_were_read(snapshot) and not _load_fault(snapshot, name):
            return None
        error = "RuntimeError: operator torchvision::nms does not exist" if name == "torchvision" else None
        error = None if traits.imports_alone else error
        return _Problem(differ, error, certain=not companion.assumption, on_import=not traits.imports_alone)
    if companion.build.accelerator == "cpu" and torch.vendor and name == "torchvision":
        error = "NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend"
        return _Problem(f"is a CPU build, and cannot take the GPU tensors of {torch.label}", error, on_import=False)
    ours, theirs = numbers(companion.built_with), numbers(torch.built_with)
    if companion.vendor is not torch.vendor:
        return None
    if companion.build.rocm:  # HIP's soname changes with ROCm's major version
        return _Problem(differ, certain=False) if ours and theirs and ours[0] != theirs[0] else None
    depth = min(2 if traits.same_cuda_minor else int(traits.same_cuda_major), len(ours), len(theirs))
    if ours[:depth] == theirs[:depth] or (companion.assumption and _other_release(companion, torch, snapshot)):
        return None
    # Two usual wheels differ for certain, once it is known that they are Linux's.
    both_usual = companion.assumption and (snapshot.system.os == "linux" or bool(expects_gpu(snapshot)))
    error = f"RuntimeError: Detected that PyTorch and {name} were compiled with different CUDA versions"
    return _Problem(differ, error, certain=bool(both_usual or not torch.assumption))


def _other_release(companion: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> _Problem | None:
    name, traits = companion.name, compiled_traits(companion.name, companion.build.version)
    series, installed = torch_series(companion.build.version, name), torch.release[:2]
    made_for = numbers(series.torch)[:2] if series else ()
    if traits.stable and series:  # a later release of it still works with the first torch that its series did
        made_for = numbers((torch_series(dotted(companion.release[:2]), name) or series).torch)[:2]
    reason = f"was built for torch {dotted(made_for)}, and {torch.label} is installed"
    registers = name == "torchvision" and not traits.imports_alone
    problem = _Problem(reason, "RuntimeError: operator torchvision::nms does not exist" if registers else None)
    problem = problem._replace(on_import=not traits.imports_alone)
    if binaries_were_read(snapshot):
        fault = _load_fault(snapshot, name)
        if not (fault and fault.provider and fault.provider.owner == "torch" and name == "torchvision"):
            return None
        unexplained = f"was built against another torch than {torch.label}"
        return problem if made_for not in ((), installed) else problem._replace(reason=unexplained)
    if not made_for or len(installed) < 2 or made_for == installed or (made_for < installed and traits.stable):
        return None
    return problem._replace(certain=not (torch.custom or companion.custom))


def _load_fault(snapshot: Snapshot, name: str) -> LoadFault | None:
    """Return the fault of its main library. Those for images and video are optional."""
    faults = snapshot.native.faults if snapshot.native else ()
    main = (f"lib{name}.", "_C.", "_C_")
    return next((f for f in faults if f.file.owner == name and f.file.path.rpartition("/")[2].startswith(main)), None)


def _matching(companion: FrameworkBuild, torch: FrameworkBuild, snapshot: Snapshot) -> Fix:
    """torch stays as it is: everything else was built for it."""
    name = companion.name
    if torch.custom:
        return Fix(f"Get {name} from the vendor of this torch, or build it from source against it.")
    install = companion_install(name, torch.build.version, installed_variant(torch, snapshot))
    if install is None:
        return Fix(f"Install the release of {name} that was built for {torch.label}, if there is one, or remove it.")
    source = f" from {install.index}" if install.index else ""
    return Fix(f"Install {name} {install.specifier[2:]}{source}, which goes with {torch.label}.", (install,))


def installed_variant(torch: FrameworkBuild, snapshot: Snapshot) -> str | None:
    """Return the variant of the installed torch. `None` for the default index's wheel, and for conda's."""
    if torch.from_conda:
        return None
    variant = variant_of(torch.package.python_version if torch.package else torch.build.version, "torch", snapshot)
    series = torch_series(torch.build.version)
    if variant is None and torch.build.cuda and series and series.default not in (None, torch.build.cuda):
        return variant_name("cuda", torch.build.cuda)
    return variant if torch_family().is_variant(variant) else None
