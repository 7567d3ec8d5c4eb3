"""Puts an environment on another machine: the one that --driver, --gpu or --machine describes."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.data.gpus import device_named
from envdoctor.model.gpu import Device, GpuFacts
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.errors import InputError


def on_machine(
    snapshot: Snapshot,
    *,
    driver: str | None = None,
    gpu: str | None = None,
    machine: Snapshot | None = None,
    require_gpu: bool = False,
) -> Snapshot:
    """Once another machine is named, this one's driver and GPUs say nothing: what is not given is unknown."""
    if machine is None and driver is None and gpu is None:
        return replace(snapshot, gpu=replace(snapshot.gpu, required=True)) if require_gpu else snapshot
    facts, system = GpuFacts(), snapshot.system
    if machine is not None:
        facts, there = machine.gpu, machine.system
        if facts.devices is None and not (facts.driver_version or facts.driver_cuda or facts.fault):
            raise InputError("--machine: that file describes no driver or GPU; run 'envdoctor snapshot' there")
        system = replace(system, cpu=there.cpu, cpu_count=there.cpu_count, cpu_flags=there.cpu_flags)
    if driver is not None:
        facts = GpuFacts(_driver_version(driver), devices=facts.devices or None, amd=facts.amd)
    if gpu is not None:
        facts = replace(facts, devices=tuple(map(_device, gpu.split(","))), named=True)
        facts = replace(facts, selection=None, order_assumed=False, amd=None)
    own = snapshot.gpu.libcuda
    if own and own.entry is not None and (own.flaw or snapshot.origin != "live"):  # its variables go along with it
        facts = replace(facts, libcuda=replace(own, hides=None, status=None, device_count=None, uvm=None))
    return replace(
        snapshot,
        gpu=replace(facts, assumed=True, required=require_gpu),
        system=replace(system, shm_bytes=machine.system.shm_bytes if machine else None),
        skipped=tuple(item for item in snapshot.skipped if item.check != "driver" or item.crashed),
    )


def _driver_version(text: str) -> str:
    if found := re.fullmatch(r"[rRvV]?([3-9]\d\d(?:\.\d{1,3}){0,2})", text.strip(), re.ASCII):
        return found[1]
    mistaken = re.fullmatch(r"\d\d?(\.\d+)*", text.strip())
    hint = ", which looks like a version of CUDA" if mistaken else ""
    raise InputError(f"--driver takes an NVIDIA driver's version such as 550.54.15 or 550, not {text!r}{hint}")


def _device(text: str) -> Device:
    name = re.sub(r"(?i)(?<=[rg]tx)(?=\d)", " ", text.strip())  # as the driver spells it
    code = re.fullmatch(r"(?:(?:sm|compute)[_-]?)([1-9]\d?)(\d)[af]?|([1-9]\d?)\.(\d)", name.lower(), re.ASCII)
    if code and 3 <= int(code[1] or code[3]) < 30:
        return Device(capability=f"{code[1] or code[3]}.{code[2] or code[4]}")
    device = device_named(name)
    if device.architecture:
        return replace(device, name=None) if name.lower() == device.gfx else device
    raise InputError(
        f"--gpu: {name!r} is not a GPU that envdoctor knows by name; give its architecture, as in sm_86"
        " ('nvidia-smi --query-gpu=compute_cap --format=csv' shows it) or gfx942 ('rocminfo' shows it)"
    )
