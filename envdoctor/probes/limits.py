"""The limits that a program inherits from this process, and the state of shared memory. Linux only."""

from __future__ import annotations

import os
import posixpath
import sys
from collections.abc import Iterator
from typing import Literal

from envdoctor.model.files import entries, kind_of
from envdoctor.model.installed import Installed
from envdoctor.model.machine import Machine
from envdoctor.model.variables import Limits, MappedSize

FULL_BYTES = 1 << 20
PAGE = 4096


def probe_limits(machine: Machine, installed: Installed) -> Limits | None:
    if sys.platform != "linux" or not machine.live:
        return None
    import resource

    def soft(limit: int) -> int | None:
        value = resource.getrlimit(limit)[0]
        return None if value == resource.RLIM_INFINITY else value

    address_space = soft(resource.RLIMIT_AS)
    return Limits(
        address_space,
        soft(resource.RLIMIT_MEMLOCK),
        soft(resource.RLIMIT_NOFILE),
        tuple(_mapped(machine, installed)) if address_space else (),
        bool(entries(machine.view, "/sys/class/infiniband")),
        _shm_fault(),
    )


def _shm_fault() -> Literal["absent", "read-only", "full"] | None:
    try:
        state = os.statvfs("/dev/shm")
    except OSError:
        return "absent"
    if not os.access("/dev/shm", os.W_OK):
        return "read-only"
    return "full" if state.f_blocks and state.f_bavail * state.f_frsize < FULL_BYTES else None


def _mapped(machine: Machine, installed: Installed) -> Iterator[MappedSize]:
    """Yield a lower bound for each large framework: the segments of the libraries that its own run paths lead to."""
    from envdoctor.binary.binaries import Binaries  # the address space is seldom limited
    from envdoctor.binary.formats.elf import loaded_size
    from envdoctor.data.tables import table

    snapshot, reach, binaries = installed.snapshot, installed.reach, Binaries(machine.view)
    for module, starts in table("variables")["mapped"].items():
        package = next((one for one in snapshot.active.values() if module in one.modules), None)
        certain = not (snapshot.imports and snapshot.imports.program) or bool(reach and module in reach.certain)
        if package is None or not (certain or (reach and module in reach.possible)):
            continue
        waiting, sizes = [f"{package.location}/{start}" for start in starts], dict[str, int]()
        while waiting:
            folder, name = posixpath.split(path := waiting.pop())
            if name in sizes or kind_of(machine.view, path) != "file":
                continue
            sizes[name] = loaded_size(machine.view.read(path, PAGE))  # the limit may not let us map it either
            if binary := binaries.get_elf(path):
                folders = (binary.elf.runpath or binary.elf.rpath or "").replace("$ORIGIN", folder).split(":")
                waiting += (f"{one}/{needed}" for needed in binary.elf.needed for one in reversed(folders))
        if sizes:
            yield MappedSize(package.key, sum(sizes.values()), certain)
