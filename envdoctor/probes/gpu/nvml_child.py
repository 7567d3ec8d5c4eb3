"""Asks NVML and libcuda about the driver and the GPUs, and prints what it learns as lines of JSON.

It runs in a child process, because a broken driver can hang or crash its caller. Each line is flushed, so that
what was learned before a hang is kept.

Several distributions write `pynvml.py`, and `nvidia-ml-py3` leaves one from 2017. So only the calls that every copy
has go through its wrappers, and the later ones go through its table of C functions.
"""

from __future__ import annotations

import json
import os
import struct
import sys
from collections.abc import Callable
from ctypes import CDLL, byref, c_uint, c_void_p, create_string_buffer
from typing import Any

_NOT_FOUND, _NOT_LOADED, _NO_LIBRARY, _GPU_IS_LOST, _RESET_REQUIRED = 6, 9, 12, 15, 16
_SM_CLOCK = 1
_FABRIC_PENDING, _FABRIC_COMPLETED = (1, 2), 3
# nvmlGpuFabricInfo_v2_t: version, cluster, status, clique, state, health. The first version has only the middle four.
_FABRIC = struct.Struct("I16xi4xB3x4x")


def main() -> None:
    """`LIBCUDA_VERSION` is the version in the name of the libcuda that will load."""
    driver, error = _ask_nvml()  # it goes on running, so the GPUs need not wake a second time
    branch, running = (text.partition(".")[0] for text in (os.environ.get("LIBCUDA_VERSION", ""), driver or ""))
    outdated = branch.isdecimal() and running.isdecimal() and int(branch) < int(running)
    # Started by root, libcuda creates device files even where it cannot work, so it is left alone there.
    if not outdated and (error not in (_NOT_LOADED, _NO_LIBRARY) or os.path.exists("/dev/nvidiactl")):
        _ask_libcuda()


def _ask_libcuda() -> None:
    """Start CUDA as a program does. No context is made, so no memory of a GPU is taken."""
    version, count = c_uint(), c_uint()
    try:
        library = CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        status = library.cuInit(0)
        if status == 0:
            status = library.cuDriverGetVersion(byref(version)) or library.cuDeviceGetCount(byref(count))
    except (OSError, AttributeError) as error:
        _say(libcuda={"error": str(error)})
    else:
        _say(libcuda={"status": status, "cuda": version.value, "count": count.value})


def _ask_nvml() -> tuple[str | None, int | None]:
    """Return the driver's version, or else NVML's error."""
    import pynvml

    nvml = sys.modules[pynvml.nvmlInit.__module__]  # the distribution `pynvml` had a package around it
    try:
        nvml.nvmlInit()
        driver = _ask(nvml, nvml.nvmlSystemGetDriverVersion)
        _say(driver=driver, cuda=_cuda_level(nvml))
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        _say(error=error.value)
        return None, error.value
    devices: list[dict[str, Any]] = []
    for index in range(count):
        try:
            devices.append(_device(nvml, nvml.nvmlDeviceGetHandleByIndex(index)))
        except nvml.NVMLError as error:
            devices.append({"error": error.value})
    _say(devices=devices)
    return driver, None


def _cuda_level(nvml: Any) -> int | None:
    """`_v2` asks libcuda itself, so it sees a forward-compatibility library; the plain call gives a constant."""
    level = _integers(nvml, "nvmlSystemGetCudaDriverVersion_v2") or _integers(nvml, "nvmlSystemGetCudaDriverVersion")
    return level[0] if level else None


def _device(nvml: Any, handle: Any) -> dict[str, Any]:
    memory = _ask(nvml, nvml.nvmlDeviceGetMemoryInfo, handle)
    cores = _integers(nvml, "nvmlDeviceGetNumGpuCores", handle)
    clock = _integers(nvml, "nvmlDeviceGetMaxClockInfo", handle, _SM_CLOCK)
    return {
        "name": _ask(nvml, nvml.nvmlDeviceGetName, handle),
        "uuid": _ask(nvml, nvml.nvmlDeviceGetUUID, handle),
        "capability": _integers(nvml, "nvmlDeviceGetCudaComputeCapability", handle, count=2),
        "memory": memory.total if memory else None,
        "used": memory.used if memory else None,
        "speed": cores[0] * clock[0] if cores and clock else None,
        "empty_mig": _has_empty_mig(nvml, handle),
        "fabric_ready": _is_fabric_ready(nvml, handle),
    }


def _has_empty_mig(nvml: Any, handle: Any) -> bool:
    """Return whether MIG mode is on and every slot for an instance is known to be empty."""
    mode = _integers(nvml, "nvmlDeviceGetMigMode", handle, count=2)
    slots = _integers(nvml, "nvmlDeviceGetMaxMigDeviceCount", handle) if mode and mode[0] else None
    if not slots or not slots[0]:
        return False
    query = "nvmlDeviceGetMigDeviceHandleByIndex"
    return all(_call(nvml, query, handle, slot, byref(c_void_p())) == _NOT_FOUND for slot in range(slots[0]))


def _is_fabric_ready(nvml: Any, handle: Any) -> bool | None:
    """Return whether the GPU has joined its NVSwitch fabric. `None` without one, and before Hopper."""
    info = create_string_buffer(_FABRIC.pack(_FABRIC.size | 2 << 24, 0, 0), _FABRIC.size)
    versions = (("nvmlDeviceGetGpuFabricInfoV", 0), ("nvmlDeviceGetGpuFabricInfo", 4))
    if not any(_call(nvml, name, handle, byref(info, offset)) == 0 for name, offset in versions):
        return None
    _, status, state = _FABRIC.unpack(info.raw)
    return False if state in _FABRIC_PENDING else status == 0 if state == _FABRIC_COMPLETED else None


def _ask(nvml: Any, query: Callable[..., Any], *arguments: Any) -> Any:
    """Any one query may be unsupported, and names have been seen that are not UTF-8."""
    try:
        answer = query(*arguments)
    except UnicodeDecodeError:
        return None
    except nvml.NVMLError as error:
        if error.value in (_GPU_IS_LOST, _RESET_REQUIRED):
            raise
        return None
    return answer.decode("utf-8", "replace") if isinstance(answer, bytes) else answer


def _integers(nvml: Any, name: str, *arguments: Any, count: int = 1) -> list[int] | None:
    """Call a C function whose last `count` parameters receive integers."""
    results = [c_uint() for _ in range(count)]
    return [one.value for one in results] if _call(nvml, name, *arguments, *map(byref, results)) == 0 else None


def _call(nvml: Any, name: str, *arguments: Any) -> int | None:
    """Return a C function's status, or `None` if the driver is older than the function."""
    try:
        return int(nvml._nvmlGetFunctionPointer(name)(*arguments))
    except nvml.NVMLError:
        return None


def _say(**facts: Any) -> None:
    print(json.dumps(facts), flush=True)
