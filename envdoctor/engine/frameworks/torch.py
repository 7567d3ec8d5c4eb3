"""PyTorch."""

from __future__ import annotations

from envdoctor.data.frameworks import torch_family
from envdoctor.data.wheels import compiled_traits, torch_code, torch_series, usual_wheel
from envdoctor.engine.frameworks.base import (
    Framework,
    FrameworkBuild,
    assuming_cuda,
    is_requirements_for_gpu,
    is_x86,
    runtime_cudas,
    with_cuda_beside,
)
from envdoctor.engine.frameworks.provenance import is_custom
from envdoctor.engine.frameworks.torch_releases import first_in, newest_allowed, pinned_releases, torch_fix
from envdoctor.model.fixes import Fix
from envdoctor.model.gpu import Build
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers


class Torch(Framework):
    def identify(self, known: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
        build = known.build
        if build.accelerator not in (None, "cuda") or build.cuda:
            return known
        if known.from_conda:
            stated = snapshot.version("pytorch-cuda")
            return known.updated(accelerator="cuda", cuda=stated) if stated else with_cuda_beside(known, snapshot)
        if known.custom or not build.version or known.name != "torch":
            return known
        if build.accelerator is None and _default_is_cpu(snapshot):
            return known.updated(accelerator="cpu")
        return assuming_cuda(known, _default_cuda(known, snapshot), snapshot) if is_x86(snapshot) else known

    def implied(self, snapshot: Snapshot) -> FrameworkBuild | None:
        if not is_requirements_for_gpu(snapshot) or snapshot.extra_indexes or snapshot.system.os not in (None, "linux"):
            return None
        for package in filter(None, map(snapshot.package, (*torch_family().extensions, *torch_family().tagged))):
            version = None if package.index or package.url else _pinned_torch(package)
            if version and (series := torch_series(version)) and series.default:
                asked = package.label if package.version else f"{package.key}{package.constraint}"
                assumption = f"{asked} installs the usual Linux wheel of torch {version}"
                return FrameworkBuild("torch", Build("torch", version, "cuda", series.default), assumption=assumption)
        return None

    def usual_code(self, known: FrameworkBuild, snapshot: Snapshot) -> tuple[str, ...]:
        return torch_code(known.build.version, known.vendor.ACCELERATOR, known.built_with) if known.vendor else ()

    def usual_cudnn(self, known: FrameworkBuild, snapshot: Snapshot) -> str | None:
        # A wheel whose requirements are known and name no cuDNN has its own copy.
        series = torch_series(known.build.version) if known.package and known.package.requires is None else None
        return series.cudnn if series and series.default == known.build.cuda else None

    def replacement(self, known: FrameworkBuild, snapshot: Snapshot) -> Fix | None:
        return torch_fix(known, snapshot)


def _pinned_torch(package: Package) -> str | None:
    """Return the one release of torch that this release of an extension or a companion requires."""
    name, row = package.key, newest_allowed(package)
    version = package.version or (first_in(row) if row else None)
    if is_custom(version) or "+" in (version or "") or compiled_traits(name, version).stable:
        return None
    if name not in torch_family().tagged:
        return usual_wheel(name, version).torch if pinned_releases(name) else None
    series = torch_series(version, name)
    behind = numbers(series.version_of(name))[2] - (*numbers(version), 0)[2] if series else 0
    return dotted((*numbers(series.torch)[:2], max(numbers(series.torch)[2] - behind, 0))) if series else None


def _default_is_cpu(snapshot: Snapshot) -> bool:
    """Return whether the wheel without a local version has no CUDA code on this system."""
    if snapshot.system.os == "windows":
        # pip's view of a conda environment shows conda's CUDA builds without a local version too.
        return snapshot.interpreter.kind != "conda" and not runtime_cudas(snapshot)
    return snapshot.system.os == "macos"


def _default_cuda(known: FrameworkBuild, snapshot: Snapshot) -> str | None:
    series, beside = torch_series(known.build.version), runtime_cudas(snapshot)
    if series is None:
        return beside[0] if len(beside) == 1 else None
    if series.default and series.default not in beside and len(fitting := set(beside) & set(series.cuda)) == 1:
        return fitting.pop()
    # That wheel would have brought NVIDIA's, so this list is of another system, or of conda's torch.
    alone = known.release >= (1, 13) and snapshot.packages_complete and not beside
    return None if alone or snapshot.system.os == "windows" else series.default
