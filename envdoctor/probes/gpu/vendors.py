"""Asks each vendor's driver, and joins the answers."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.model.gpu import GpuFacts
from envdoctor.model.machine import Machine
from envdoctor.probes.gpu.amd import probe_amd
from envdoctor.probes.gpu.cuda_compat import loaded_compat
from envdoctor.probes.gpu.nvidia import probe_nvidia


def probe_gpus(machine: Machine) -> GpuFacts:
    """Never cached, so each probe is cheap where its driver is absent."""
    nvidia, amd = probe_nvidia(machine), probe_amd(machine)
    # A list of AMD's alone would say that NVIDIA's driver has no GPU.
    unlisted = nvidia.devices is None and bool(nvidia.driver_version or not amd.devices)
    devices = None if unlisted else (*(nvidia.devices or ()), *(amd.devices or ()))
    return replace(nvidia, devices=devices, amd=amd.amd, compat_loaded=loaded_compat(machine, nvidia.libcuda))
