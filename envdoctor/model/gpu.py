"""The driver, the GPUs, CUDA's parts, and what each framework was built for. `None` is unknown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Device:
    name: str | None = None
    capability: str | None = None  # "8.6"
    memory_mib: int | None = None
    hidden: bool = False  # by CUDA_VISIBLE_DEVICES


# "mismatch": the driver's libraries and its loaded kernel module are of different versions.
DriverFault = Literal["mismatch", "not-loaded", "no-permission", "gpu-lost", "no-driver"]
# Why CUDA_VISIBLE_DEVICES yields fewer GPUs than it seems to: on purpose, by a bad entry, or by a repeated one.
Selection = Literal["off", "unmatched", "repeated"]


@dataclass(frozen=True)
class GpuFacts:
    driver_version: str | None = None
    driver_cuda: str | None = None  # the CUDA level of the driver's library: "12.4"
    devices: tuple[Device, ...] | None = None  # empty: known to have none
    assumed: bool = False  # given by --driver, --gpu or --machine, not seen
    required: bool = False  # --require-gpu
    fault: DriverFault | None = None
    library_version: str | None = None  # of the driver's libraries, where it is not the kernel module's
    selection: Selection | None = None


@dataclass(frozen=True)
class CudaPart:
    """A toolkit, nvcc, cuDNN, NCCL or a host compiler, and where it comes from."""

    name: Literal["toolkit", "nvcc", "cudnn", "nccl", "gcc", "clang", "cmake"]
    version: str | None = None
    path: str | None = None
    origin: Literal["wheel", "conda", "system"] | None = None
    owner: str | None = None
    chosen: bool = False  # the nvcc or host compiler that building an extension would use
    newest_gcc: int | None = None  # nvcc only: the last major version that its headers accept


@dataclass(frozen=True)
class CudaFacts:
    parts: tuple[CudaPart, ...] = ()
    project_compiles: bool = False  # the project's setup.py builds a CUDA extension


@dataclass(frozen=True)
class RuntimeLibrary:
    """A CUDA library that a framework opens only once it uses the GPU, and the copy that it would get."""

    name: str  # "libcudnn.so.9", "cudnn64_9.dll"
    path: str | None = None  # None: there is no copy anywhere
    reachable: bool = False  # whether the framework looks where the copy is
    version: str | None = None  # cuDNN only
    owner: str | None = None
    via: str | None = None  # what leads to it: a variable, a run path, ld.so.cache


@dataclass(frozen=True)
class Build:
    """What one framework was built for."""

    package: str
    version: str | None = None  # with its local tag: "2.5.1+cu124"
    accelerator: Literal["cpu", "cuda", "rocm", "xpu", "mps"] | None = None
    cuda: str | None = None
    cudnn: str | None = None
    rocm: str | None = None
    debug: bool | None = None
    architectures: tuple[str, ...] | None = None  # "sm_80", "compute_90"
    torch: str | None = None  # the release of torch that an extension was compiled against
    accepts: tuple[tuple[str, str], ...] = ()  # the ranges that its own code demands of others, on import
    cuda_variants: tuple[str, ...] | None = None  # where a wheel holds one binary for each version of CUDA
    libraries: tuple[RuntimeLibrary, ...] | None = None
