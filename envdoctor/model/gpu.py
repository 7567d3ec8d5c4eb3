"""The driver, the GPUs, CUDA's parts, and what each framework was built for. `None` is unknown."""

from __future__ import annotations

from typing import Literal

from envdoctor.util.records import frozen

VendorName = Literal["nvidia", "amd"]


@frozen
class Device:
    name: str | None = None
    capability: str | None = None  # NVIDIA's compute capability: "8.6"
    memory_mib: int | None = None
    hidden: bool = False  # by CUDA_VISIBLE_DEVICES, or one of AMD's variables
    vendor: VendorName = "nvidia"
    gfx: str | None = None  # AMD's target: "gfx942"
    gfx_override: str | None = None  # the value of HSA_OVERRIDE_GFX_VERSION that applies to it
    fault: Literal["no-mig-instance", "fabric-not-ready"] | None = None
    held_percent: int | None = None  # of its memory, by other processes; stated only when that is most of it

    @property
    def architecture(self) -> str | None:
        """The name that compilers use for it: "sm_86" or "gfx942"."""
        return self.gfx or (f"sm_{self.capability.replace('.', '')}" if self.capability else None)


# "mismatch": the driver's libraries and its loaded kernel module are of different versions.
DriverFault = Literal["mismatch", "not-loaded", "no-permission", "gpu-lost", "no-driver", "blocked", "nvml-error"]
# Why a visibility variable selects fewer GPUs than it seems to: on purpose, by a bad entry, or by a repeated one.
Selection = Literal["off", "unmatched", "repeated"]


@frozen
class AmdFacts:
    """AMD's kernel driver, and this process's access to it. Its GPUs are among `GpuFacts.devices`."""

    driver_version: str | None = None  # only AMD's own build of the module states one
    fault: Literal["not-loaded", "no-device", "no-permission"] | None = None
    path: str | None = None  # the device file that is missing or cannot be opened
    group: str | None = None  # the group that owns that file
    selection: Selection | None = None
    variable: str | None = None  # the visibility variable that `selection` is about
    first: int | None = None  # among AMD's GPUs, the index of the one that programs get by default


@frozen
class DriverLibrary:
    """The libcuda that programs will load, and what it said when it was started."""

    path: str | None = None  # None: the loader's model found none, or could not be asked
    via: str | None = None  # what chose it: "LD_LIBRARY_PATH", "LD_PRELOAD", "ld.so.cache"
    entry: str | None = None  # of that variable
    version: str | None = None  # of the driver that it belongs to, by its file's name
    flaw: Literal["stub", "unloadable"] | None = None
    detail: str | None = None  # why it does not load
    hides: str | None = None  # the next copy that the loader would take
    status: int | None = None  # of cuInit
    device_count: int | None = None
    uvm: Literal["missing", "no-permission"] | None = None  # /dev/nvidia-uvm, looked at only if cuInit fails

    @property
    def works(self) -> bool:
        return self.status == 0 and bool(self.device_count)


@frozen
class GpuFacts:
    """The GPUs of every vendor. The fields about a driver describe NVIDIA's."""

    driver_version: str | None = None
    driver_cuda: str | None = None  # the CUDA level of the driver's library: "12.4"
    devices: tuple[Device, ...] | None = None  # empty: known to have none
    assumed: bool = False  # given by --driver, --gpu or --machine, not seen
    required: bool = False  # --require-gpu
    fault: DriverFault | None = None
    library_version: str | None = None  # of the driver's libraries, where it is not the kernel module's
    selection: Selection | None = None
    named: bool = False  # by --gpu
    nvml_error: str | None = None  # behind `fault`, in nvidia-smi's words
    unanswered: bool = False  # a driver is installed, and NVML could not say whether it works
    order_assumed: bool = False  # which GPUs are hidden rests on a guess at CUDA's numbering
    compat_loaded: str | None = None  # cuda-compat's libcuda, if the loader finds it before the driver's own
    amd: AmdFacts | None = None  # None where AMD's driver cannot be examined
    libcuda: DriverLibrary | None = None

    @property
    def must_work(self) -> bool:
        """Whether the user has said that programs must be able to use a GPU."""
        return self.required or self.named

    def devices_of(self, vendor: VendorName) -> tuple[Device, ...]:
        return tuple(device for device in self.devices or () if device.vendor == vendor)


@frozen
class CudaPart:
    """A CUDA toolkit, nvcc, cuDNN, NCCL, ROCm or a host compiler, and where it comes from."""

    name: Literal["toolkit", "nvcc", "cudnn", "nccl", "gcc", "clang", "cmake", "rocm"]
    version: str | None = None
    path: str | None = None
    origin: Literal["wheel", "conda", "system"] | None = None
    owner: str | None = None
    chosen: bool = False  # the nvcc or host compiler that building an extension would use
    newest_gcc: int | None = None  # nvcc only: the last major version that its headers accept
    architectures: tuple[str, ...] | None = None  # cuDNN only: its GPU code


@frozen
class CudaFacts:
    parts: tuple[CudaPart, ...] = ()
    project_compiles: bool = False  # the project's setup.py builds a CUDA extension


@frozen
class RuntimeLibrary:
    """A CUDA or ROCm library that a framework opens only once it uses the GPU, and the copy that it would get."""

    name: str  # "libcudnn.so.9", "cudnn64_9.dll"
    path: str | None = None  # None: there is no copy anywhere
    reachable: bool = False  # whether the framework looks where the copy is
    version: str | None = None  # cuDNN only
    owner: str | None = None
    via: str | None = None  # what leads to it: a variable, a run path, ld.so.cache


@frozen
class LateLibrary:
    """A library that a package opens at the first use of a feature, and will not get."""

    name: str
    use: str  # the feature: `tables/late-libraries.toml` lists them
    needed_by: str  # the file that asks for it
    path: str | None = None  # a copy that is damaged, or that is not where the package looks
    owner: str | None = None  # of that copy, or else the package that lists the file
    damage: str | None = None  # completes "the file ..."
    optional: bool = False  # many who install the package never use the feature


@frozen
class MissingPart:
    """An extension module that a build lacks, though one of its modules imports it."""

    module: str
    extension: str
    certain: bool = False  # a program imports that module on every run
    possible: bool = False


@frozen
class Build:
    """What one framework was built for."""

    package: str
    version: str | None = None  # with its local tag: "2.5.1+cu124"
    accelerator: Literal["cpu", "cuda", "rocm", "xpu", "mps"] | None = None
    cuda: str | None = None
    cudnn: str | None = None
    rocm: str | None = None
    debug: bool | None = None
    architectures: tuple[str, ...] | None = None  # "sm_80", "compute_90", "gfx942"
    torch: str | None = None  # the release of torch that an extension was compiled against
    accepts: tuple[tuple[str, str], ...] = ()  # the ranges that its own code demands of others, on import
    cuda_variants: tuple[str, ...] | None = None  # where a wheel holds one binary for each version of CUDA
    rocm_variants: tuple[str, ...] | None = None
    libraries: tuple[RuntimeLibrary, ...] | None = None
    late: tuple[LateLibrary, ...] = ()
    missing_part: MissingPart | None = None
