"""AMD's GPUs and their driver, from the files of the kernel's KFD interface. Nothing is run or opened.

https://github.com/ROCm/ROCR-Runtime/blob/master/libhsakmt/src/topology.c
"""

from __future__ import annotations

import os
import re
import sys
from dataclasses import replace

from envdoctor.model.files import FileView, entries, kind_of, read_text
from envdoctor.model.gpu import AmdFacts, Device, GpuFacts
from envdoctor.model.machine import Machine
from envdoctor.probes.gpu.visible_devices import select_devices
from envdoctor.util.records import frozen

KFD = "/dev/kfd"

_NODES = "/sys/class/kfd/kfd/topology/nodes"
_MODULE = "/sys/module/amdgpu"


@frozen
class _Node:
    device: Device
    uuid: str | None
    render: str  # its device file


def probe_amd(machine: Machine) -> GpuFacts:
    """Return AMD's devices and `amd`. WSL and Windows have no KFD, so nothing is known there."""
    view = machine.view
    if not machine.live or sys.platform != "linux" or kind_of(view, "/dev/dxg"):
        return GpuFacts()
    facts = AmdFacts(_line(view, f"{_MODULE}/version"))
    if _line(view, f"{_MODULE}/initstate") not in (None, "live"):
        return GpuFacts(devices=(), amd=replace(facts, fault="not-loaded"))
    numbers = sorted(filter(str.isdecimal, entries(view, _NODES)), key=int)
    nodes = [node for number in numbers if (node := _read_node(machine, number))]
    # The runtime leaves out the GPUs that it cannot open, as in a container that was given only some.
    usable = [node for node in nodes if can_open(KFD) and can_open(node.render)]
    if nodes and not usable:
        path = nodes[0].render if can_open(KFD) else KFD
        facts = replace(facts, path=path, fault="no-permission" if kind_of(view, path) else "no-device")
        return GpuFacts(devices=tuple(node.device for node in nodes), amd=replace(facts, group=group_of(path)))
    chosen, facts = _select(usable, facts, machine)
    devices = tuple(replace(node.device, hidden=index not in chosen) for index, node in enumerate(usable))
    return GpuFacts(devices=devices, amd=replace(facts, first=next(iter(chosen), None)))


def can_open(path: str) -> bool:
    return os.access(path, os.R_OK | os.W_OK)


def group_of(path: str) -> str | None:
    import grp

    try:
        return grp.getgrgid(os.stat(path).st_gid).gr_name
    except (OSError, KeyError):
        return None


def _read_node(machine: Machine, number: str) -> _Node | None:
    """`None` for a CPU, and for a GPU whose file a scheduler has made unreadable in order to withhold it."""
    text = read_text(machine.view, f"{_NODES}/{number}/properties", 1 << 16) or ""
    properties = {name: int(value) for name, value in re.findall(r"(?m)^(\w+) (\d{1,20})$", text)}
    if not properties.get("simd_count"):
        return None
    version = properties.get("gfx_target_version")  # old kernels lack it
    render = f"renderD{properties.get('drm_render_minor')}"
    memory = _line(machine.view, f"/sys/class/drm/{render}/device/mem_info_vram_total") or ""
    device = Device(
        _line(machine.view, f"/sys/class/drm/{render}/device/product_name"),
        memory_mib=int(memory) >> 20 if memory.isdecimal() else None,
        vendor="amd",
        gfx=f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None,
        gfx_override=machine.variables.get(f"HSA_OVERRIDE_GFX_VERSION_{number}")
        or machine.variables.get("HSA_OVERRIDE_GFX_VERSION")
        or None,
    )
    unique_id = properties.get("unique_id")
    return _Node(device, f"GPU-{unique_id:016x}" if unique_id else None, f"/dev/dri/{render}")


def _select(nodes: list[_Node], facts: AmdFacts, machine: Machine) -> tuple[list[int], AmdFacts]:
    """The ROCm runtime filters first. HIP then counts within what is left, by its own variable or else CUDA's."""
    for_hip = "HIP_VISIBLE_DEVICES" if machine.variables.get("HIP_VISIBLE_DEVICES") else "CUDA_VISIBLE_DEVICES"
    chosen = list(range(len(nodes)))
    for variable in ("ROCR_VISIBLE_DEVICES", for_hip):
        uuids = [nodes[index].uuid for index in chosen]
        kept, selection = select_devices(machine.variables.get(variable), uuids, allow_repeats=True)
        chosen = [chosen[index] for index in kept]
        if selection:
            facts = replace(facts, selection=selection, variable=variable)
    return chosen, facts


def _line(view: FileView, path: str) -> str | None:
    return (read_text(view, path, 256) or "").strip() or None
