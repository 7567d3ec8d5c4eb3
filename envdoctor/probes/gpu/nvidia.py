"""NVIDIA's driver and GPUs, from NVML, from libcuda and from the kernel module's files."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envdoctor.data.cuda import nvml_error
from envdoctor.model.files import FileView, entries, kind_of, read_text
from envdoctor.model.gpu import Device, GpuFacts
from envdoctor.model.machine import Machine
from envdoctor.probes.gpu.libcuda import find_libcuda, with_answer
from envdoctor.probes.gpu.visible_devices import select_devices
from envdoctor.probes.system.search_paths import search_path, system_folders
from envdoctor.skips import skip
from envdoctor.util.child import run_child

TIME_LIMIT = 15.0  # seconds; without persistence mode, waking eight GPUs takes several

_NVML = "libnvidia-ml.so.1"
_VERSION = r"(?<![\w.])\d{2,4}\.\d+(?:\.\d+)?(?![\w.])"
_LIBRARY_NOT_FOUND = 12
_MOST = 2 / 3  # of a GPU's memory
# The child is isolated and is given the doctor's own path, so that it finds pynvml in a zipapp too, and
# neither PYTHONPATH nor the project's folder can supply a module of the standard library.
_BOOTSTRAP = "import sys; sys.path += sys.argv[1:]; from envdoctor.probes.gpu.nvml_child import main; main()"


def probe_nvidia(machine: Machine) -> GpuFacts:
    if not machine.live:
        return GpuFacts(libcuda=find_libcuda(machine, has_driver=False))
    if sys.platform == "darwin":
        return GpuFacts(devices=())
    view = machine.view
    library, module = _find_nvml(machine), _kernel_module_version(view)
    is_jetson, has_device = (bool(kind_of(view, path)) for path in ("/etc/nv_tegra_release", "/dev/nvidiactl"))
    if library is None and module is None:
        # NVML is not part of a Jetson's driver, nor of a container that was given only `compute`.
        devices = None if is_jetson or has_device else ()
        return GpuFacts(devices=devices, libcuda=find_libcuda(machine, has_driver=False))
    found = find_libcuda(machine, has_driver=True)
    answer = _ask_driver({**machine.variables, "LIBCUDA_VERSION": (found and found.version) or ""})
    libcuda = with_answer(found, answer, machine)
    error, works = answer.get("error"), bool(libcuda and libcuda.works)
    # NVML passes on the level of whichever libcuda it finds, and one that does not start is not the driver's.
    unfit = libcuda and (libcuda.flaw or (libcuda.status != 0 and libcuda.version not in (None, answer.get("driver"))))
    cuda = answer["libcuda"]["cuda"] if works else None if unfit else answer.get("cuda")
    level = f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None
    facts = GpuFacts(answer.get("driver") or module, level, libcuda=libcuda)
    if "devices" in answer:
        return _with_devices(replace(facts, unanswered="libcuda" not in answer), answer["devices"], machine)
    if error == _LIBRARY_NOT_FOUND and not (has_device or works):
        return GpuFacts(devices=())  # a container that was given no GPU still sees its host's /proc
    facts = replace(facts, devices=_listed_devices(view))
    if error is None:
        return replace(facts, unanswered=not works)
    known = nvml_error(error)
    if library and "/stubs/" in library:
        skip(f"{library} is the toolkit's stub, which hides the real library")
    elif known.fault is None or is_jetson or (works and known.fault != "mismatch"):  # NVML can fail where CUDA works
        skip(f"NVML could not start: {known.text}")
    else:
        named = re.search(_VERSION, view.realpath(library).rpartition(".so.")[2]) if library else None
        library_version = named[0] if named and named[0] != module else None
        return replace(facts, fault=known.fault, nvml_error=known.text, library_version=library_version)
    return replace(facts, unanswered=not works)


def _find_nvml(machine: Machine) -> str | None:
    """Look for the library, so that no child starts where there is no driver. With a kernel module, one always does."""
    if sys.platform == "win32":
        windows = machine.variables.get("WINDIR", "C:/Windows")
        programs = machine.variables.get("PROGRAMFILES", "C:/Program Files")
        paths = [f"{windows}/System32/nvml.dll", f"{programs}/NVIDIA Corporation/NVSMI/nvml.dll"]
    else:
        folders = [*search_path(machine, "LD_LIBRARY_PATH"), "/usr/lib/wsl/lib", *system_folders(machine.view)]
        paths = [f"{folder}/{_NVML}" for folder in folders]
    return next((path for path in paths if kind_of(machine.view, path) == "file"), None)


def _kernel_module_version(view: FileView) -> str | None:
    for path in ("/proc/driver/nvidia/version", "/sys/module/nvidia/version"):
        first_line = (read_text(view, path, 4096) or "").partition("\n")[0]  # the second has gcc's version
        if found := re.search(_VERSION, first_line):
            return found[0]
    return None


def _listed_devices(view: FileView) -> tuple[Device, ...] | None:
    """Return the kernel module's own list, which has names and nothing more."""
    folder = "/proc/driver/nvidia/gpus"
    texts = (read_text(view, f"{folder}/{bus}/information", 4096) for bus in sorted(entries(view, folder)))
    models = (re.search(r"^Model:[ \t]*(.*\S)", text or "", re.MULTILINE) for text in texts)
    return tuple(Device(model[1] if model else None) for model in models) or None


def _ask_driver(variables: Mapping[str, str]) -> dict[str, Any]:
    from importlib.util import find_spec

    specs = [spec for name in ("envdoctor", "pynvml") if (spec := find_spec(name)) and spec.origin]
    homes = [
        os.path.dirname(os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin)
        for spec in specs
        if spec.origin
    ]
    try:
        done = run_child([sys.executable, "-I", "-S", "-B", "-c", _BOOTSTRAP, *homes], TIME_LIMIT, variables)
    except OSError as error:
        skip(f"NVML could not be asked: {error.strerror or error}")
        return {}
    answer: dict[str, Any] = {}
    for line in done.stdout.splitlines():
        if re.fullmatch(r'\{"(error|driver|devices|libcuda)":.*\}', line):  # NVML's stub prints a banner
            answer |= json.loads(line)
    if done.status is None:
        skip(f"the NVIDIA driver gave no answer in {TIME_LIMIT:g} s; if nvidia-smi hangs too, reboot")
    elif done.status:
        detail = done.stderr.strip().rpartition("\n")[2] or f"status {done.status}"
        advice = "; reinstall nvidia-ml-py beside envdoctor" if "pynvml" in detail else ""
        skip(f"asking the driver ended in a crash ({detail}){advice}")
    return answer


def _with_devices(facts: GpuFacts, answers: list[dict[str, Any]], machine: Machine) -> GpuFacts:
    # A GPU that this process may not open, as under a scheduler, is not one that CUDA will count.
    errors = [nvml_error(answer["error"]) for answer in answers if "error" in answer]
    usable = [answer for answer in answers if "error" not in answer]
    if lost := [error for error in errors if error.fault not in ("no-permission", "blocked")]:
        facts = replace(facts, fault="gpu-lost", nvml_error=lost[0].text)
    elif errors and not usable:
        facts = replace(facts, fault=errors[0].fault, nvml_error=errors[0].text)
    visible = machine.variables.get("CUDA_VISIBLE_DEVICES")
    by_speed = machine.variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and len({one["name"] for one in usable}) > 1
    if by_speed:  # CUDA's own estimate is not documented
        measured = all(one["speed"] for one in usable)
        usable.sort(key=lambda one: [one["speed"]] if measured else one["capability"] or [], reverse=True)
    chosen, selection = select_devices(visible, [one["uuid"] for one in usable])
    if facts.libcuda and facts.libcuda.works and (facts.libcuda.device_count or 0) > len(chosen):
        chosen, selection = list(range(len(usable))), None  # CUDA reads the variable otherwise than we do
    no_fabric = bool(usable) and _lacks_fabric_manager(machine.view)
    # Called from a program that has started CUDA, the memory in use may be that program's own.
    others = "/libcuda.so" not in (read_text(machine.view, "/proc/self/maps") or "")
    return replace(
        facts,
        devices=tuple(_device(one, index not in chosen, no_fabric, others) for index, one in enumerate(usable)),
        selection=selection,
        order_assumed=by_speed and 0 < len(chosen) < len(usable) and "GPU-" not in (visible or ""),
    )


def _device(answer: dict[str, Any], hidden: bool, no_fabric: bool, used_by_others: bool) -> Device:
    used = (answer["used"] or 0) / answer["memory"] if answer["memory"] and used_by_others else 0
    waits = answer["fabric_ready"] is False or (no_fabric and answer["fabric_ready"] is None)
    return Device(
        answer["name"],
        "{}.{}".format(*answer["capability"]) if answer["capability"] else None,
        answer["memory"] // 2**20 if answer["memory"] else None,
        hidden=hidden,
        fault="fabric-not-ready" if waits else "no-mig-instance" if answer["empty_mig"] else None,
        held_percent=min(round(100 * used), 100) if used > _MOST else None,
    )


def _lacks_fabric_manager(view: FileView) -> bool:
    """Before Hopper NVML does not report the fabric, so look for the service, if the host's processes can be seen."""
    if not entries(view, "/proc/driver/nvidia-nvswitch/devices") or read_text(view, "/proc/1/comm", 64) != "systemd\n":
        return False
    names = (read_text(view, f"/proc/{pid}/comm", 64) or "" for pid in entries(view, "/proc") if pid.isdecimal())
    return not any(name.startswith("nv-fabricmanage") for name in names)
