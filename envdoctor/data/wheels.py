"""What the usual wheels were built for: those on the default index, for Linux on x86-64."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Literal

from envdoctor.data.tables import table
from envdoctor.model.codec import decode
from envdoctor.specs.versions import numbers, satisfies
from envdoctor.util.records import frozen


@frozen
class Wheel:
    """One or more rows of `tables/framework-releases.toml`, which describes the fields."""

    version: str = ""  # a specifier
    cuda: str | None = None
    cudnn: str | None = None
    newest_cudnn: bool = False
    code: str = ""
    oldest_gpu: str | None = None
    ptx_fails: str | None = None
    torch: str | None = None
    jaxlib: str | None = None
    python: str = ""
    rocm: bool = False
    any_minor: bool = False
    unreachable: tuple[str, ...] = ()
    instead: str | None = None
    published: bool = True


@lru_cache(maxsize=256)
def usual_wheel(name: str, version: str | None) -> Wheel:
    """Return all that the table says of this release. Every field is empty if it says nothing."""
    rows = table("framework-releases")["releases"].get(name, ())
    return decode(Wheel, {k: v for row in rows if satisfies(version, row["version"]) for k, v in row.items()})


@cache
def wheel_ranges(name: str) -> tuple[Wheel, ...]:
    """Return a package's rows one by one, oldest first."""
    return tuple(decode(Wheel, row) for row in table("framework-releases")["releases"].get(name, ()))


def wheels_needing(requirement: Literal["numpy1", "numpy2", "avx"]) -> dict[str, str]:
    """Return the packages whose usual wheels need NumPy 1, NumPy 2 or AVX, each with the versions that do."""
    return dict(table("wheels")[requirement])


@frozen
class TorchSeries:
    """A minor version of torch, by its last release. `tables/torch.toml` describes the fields."""

    torch: str
    torchvision: str | None = None
    torchaudio: str | None = None
    torchtext: str | None = None
    triton: str | None = None
    python: str = ""
    cuda: tuple[str, ...] = ()
    default: str | None = None
    cudnn: str | None = None
    rocm: str | None = None

    def version_of(self, package: str) -> str | None:
        """Return the last release of torch or of a companion in this series."""
        version: str | None = getattr(self, package)
        return version


@frozen
class CompiledTraits:
    """How a release of a package that is compiled against torch treats a torch that it was not built for."""

    stable: bool = False
    same_cuda_minor: bool = False
    same_cuda_major: bool = False
    imports_alone: bool = False


@cache
def torch_releases() -> tuple[TorchSeries, ...]:
    """Return every known series, oldest first."""
    return tuple(decode(TorchSeries, row) for row in table("torch")["releases"])


def torch_series(version: str | None, package: str = "torch") -> TorchSeries | None:
    """Return the series that this release of torch, or of a companion, came out with."""
    release = numbers(version)[:3]
    same = [row for row in torch_releases() if release and numbers(row.version_of(package))[:2] == release[:2]]
    return next((row for row in same if numbers(row.version_of(package)) >= release), same[-1] if same else None)


def torch_code(version: str | None, platform: Literal["cuda", "rocm"], built_with: str | None) -> tuple[str, ...]:
    """Return the GPU code in PyTorch's wheel for this version of CUDA or ROCm. Empty if it is not known."""
    for row in table("torch")["architectures"]:
        if numbers(built_with)[:2] in map(numbers, row.get(platform, ())) and satisfies(version, row["torch"]):
            return tuple(row["code"].split())
    return ()


def compiled_traits(name: str, version: str | None) -> CompiledTraits:
    ranges = table("torch")["compiled"].get(name, {})
    return CompiledTraits(**{trait: bool(satisfies(version, specifier)) for trait, specifier in ranges.items()})
