"""A framework's build, and the questions that each framework's module answers about it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from envdoctor.data.cuda import Numbers, wheel_of
from envdoctor.data.wheels import Wheel, usual_wheel, wheel_ranges
from envdoctor.engine.accelerators.cuda import capabilities
from envdoctor.engine.accelerators.vendors import Vendor, vendor_of
from envdoctor.model.findings import Evidence
from envdoctor.model.fixes import Fix, Install
from envdoctor.model.gpu import Build
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.requirements import Requirement
from envdoctor.specs.versions import dotted, numbers
from envdoctor.util.records import frozen


@frozen
class FrameworkBuild:
    """A build, and how well it is known."""

    framework: str  # for a companion or an extension, its own name
    build: Build
    package: Package | None = None
    custom: bool = False  # a pre-release, source or vendor build
    assumption: str | None = None  # what was assumed, where the files were not read
    code_from_table: bool = False
    backend: tuple[str, ...] = ()  # the packages that hold its GPU code, where it does not itself

    @property
    def name(self) -> str:
        return self.build.package

    @property
    def label(self) -> str:
        return f"{self.name} {self.build.version}" if self.build.version else self.name

    @property
    def release(self) -> Numbers:
        return numbers(self.build.version)

    @property
    def from_conda(self) -> bool:
        return self.package is not None and self.package.manager == "conda"

    @property
    def is_usual_wheel(self) -> bool:
        """Whether the tables of wheels describe it."""
        return not (self.custom or self.from_conda)

    @property
    def extras(self) -> tuple[str, ...]:
        return self.package.extras if self.package else ()

    @property
    def vendor(self) -> Vendor | None:
        return vendor_of(self.build.accelerator)

    @property
    def built_with(self) -> str | None:
        """Its version of CUDA or of ROCm."""
        return self.build.cuda or self.build.rocm

    @property
    def platform(self) -> str:
        """What it was built for, as in "CUDA 12.4", "ROCm" or "the CPU"."""
        if self.vendor:
            return f"{self.vendor.PLATFORM} {self.built_with or ''}".strip()
        return "Intel GPUs" if self.build.accelerator == "xpu" else "the CPU"

    @property
    def assumes(self) -> tuple[Evidence, ...]:
        return (Evidence("assumes", self.assumption),) if self.assumption else ()

    def updated(self, **fields: Any) -> FrameworkBuild:
        """Return a copy with these fields of its `Build` changed."""
        return replace(self, build=replace(self.build, **fields))


class Framework:
    """What differs between frameworks. These defaults serve one that has no module of its own."""

    rocm_packages: str | None = None  # where its ROCm build has another name, and `replacement` is for NVIDIA alone

    def identify(self, known: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
        """Fill in what the package's files and name leave open."""
        if known.build.accelerator not in (None, "cuda") or known.build.cuda:
            return known
        if known.from_conda:
            return with_cuda_beside(known, snapshot)
        return assuming_cuda(known, self.wheel(known).cuda, snapshot)

    def implied(self, snapshot: Snapshot) -> FrameworkBuild | None:
        """Return the build that a requirements file will get through another package's pin."""
        return None

    def wheel(self, known: FrameworkBuild) -> Wheel:
        """Return what the table says of this release's usual wheel."""
        return usual_wheel(known.name, known.build.version) if known.is_usual_wheel else Wheel()

    def usual_code(self, known: FrameworkBuild, snapshot: Snapshot) -> tuple[str, ...]:
        """Return the GPU code that this build should hold, by the table. Empty if it is not known."""
        wheel = self.wheel(known)
        described = wheel.cuda is not None and wheel.cuda == known.build.cuda and snapshot.system.os != "windows"
        return tuple(wheel.code.split()) if described else ()

    def usual_cudnn(self, known: FrameworkBuild, snapshot: Snapshot) -> str | None:
        """Return the cuDNN that this build should have been compiled against, by the table."""
        wheel = self.wheel(known)
        return wheel.cudnn if numbers(wheel.cuda or known.build.cuda)[:1] == numbers(known.build.cuda)[:1] else None

    def replacement(self, known: FrameworkBuild, snapshot: Snapshot) -> Fix | None:
        """Return a fix that installs a build for this machine's GPUs, if one is published."""
        return None

    def libraries_fix(self, known: FrameworkBuild, snapshot: Snapshot) -> Fix | None:
        """Return a fix that installs the CUDA libraries of this build, if it has a way of its own."""
        return None

    def windows_advice(self, known: FrameworkBuild) -> str | None:
        """Return what to do instead, if no build of this release can use a GPU on native Windows."""
        return None

    def preloader(self, known: FrameworkBuild) -> str | None:
        """Return the call with which programs have it load NVIDIA's wheels."""
        return None

    def for_gpu(self, wanted: Requirement, snapshot: Snapshot) -> Requirement:
        """Return a requirement that gets a build for this machine's NVIDIA GPUs. One of another package is kept."""
        return wanted

    def constraints(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Return constraints that keep a resolver to builds for this machine's NVIDIA GPUs."""
        return ()


def is_requirements_for_gpu(snapshot: Snapshot) -> bool:
    """Return whether this is a file to install from, for a machine that the user named."""
    return snapshot.origin == "listing" and snapshot.gpu.assumed and bool(snapshot.project_files)


def is_x86(snapshot: Snapshot) -> bool:
    """Return whether the tables of wheels can describe this machine."""
    return snapshot.system.machine in (None, "x86_64", "AMD64")


def runtime_cudas(snapshot: Snapshot) -> list[str]:
    """Return the versions of CUDA that packages bring, as major.minor. Placeholders, at 0.0, bring none."""
    versions = (numbers(snapshot.version(name))[:2] for name in snapshot.active if _brings_cuda(name))
    return [dotted(version) for version in sorted(set(versions)) if version >= (1,)]


def _brings_cuda(name: str) -> bool:
    conda = ("pytorch-cuda", "cudatoolkit", "cuda-version", "cuda-cudart", "cuda-toolkit")
    return name in conda or name.startswith("nvidia-cuda-runtime")


def with_cuda_beside(known: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
    """Give a CUDA build the version of the one CUDA runtime that is installed beside it."""
    beside = runtime_cudas(snapshot)
    return known.updated(cuda=beside[0]) if known.build.accelerator == "cuda" and len(beside) == 1 else known


def assuming_cuda(known: FrameworkBuild, cuda: str | None, snapshot: Snapshot) -> FrameworkBuild:
    if cuda is None:
        return known
    assumption = f"{known.label} is the usual {'' if snapshot.system.os else 'Linux '}wheel, built for CUDA {cuda}"
    return replace(known.updated(accelerator="cuda", cuda=cuda), assumption=assumption)


def cudnn_ceiling(snapshot: Snapshot) -> str:
    """Return the specifier, such as "<9.11", of the cuDNNs that support the machine's oldest GPU. Empty for all."""
    oldest = capabilities(snapshot)[:1]
    dropped = (row for row in wheel_ranges("nvidia-cudnn") if oldest and oldest[0] < numbers(row.oldest_gpu))
    return next((row.version.replace(">=", "<") for row in dropped), "")


def cudnn_limit(wheel: Wheel, major: int, snapshot: Snapshot) -> tuple[Install, ...]:
    """Return what keeps a framework's CUDA extra from installing a cuDNN that has dropped the GPU."""
    ceiling = cudnn_ceiling(snapshot)
    return (Install(wheel_of("cudnn", major), ceiling),) if ceiling and wheel.newest_cudnn else ()
