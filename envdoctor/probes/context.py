"""What the later probes build on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from envdoctor.binary.binaries import Binaries
from envdoctor.model.findings import Skipped
from envdoctor.model.machine import Machine
from envdoctor.model.system import Interpreter, System
from envdoctor.probes.cache.binaries import CachedBinaries
from envdoctor.probes.packages.inventory import Inventory


@dataclass(frozen=True)
class Context:
    machine: Machine
    interpreter: Interpreter
    system: System
    inventory: Inventory
    skipped: list[Skipped]  # a probe appends what it could not examine
    builtins: frozenset[str] | None = None  # modules compiled into the interpreter, if it could be asked
    cache: bool = False  # whether what is read from each distribution may be kept

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.machine.view, self.system.machine, self.cached_binaries)

    @cached_property
    def cached_binaries(self) -> CachedBinaries | None:
        return CachedBinaries(self.inventory, self.interpreter, self.system.machine) if self.cache else None
