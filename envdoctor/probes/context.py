"""What the later probes build on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from envdoctor.binary.binaries import Binaries
from envdoctor.model.findings import Skipped
from envdoctor.model.machine import Machine
from envdoctor.model.system import Interpreter, System
from envdoctor.probes.cache.shared import SharedCache
from envdoctor.probes.packages.inventory import Inventory
from envdoctor.util.records import frozen

Given = TypeVar("Given")
T = TypeVar("T")


@frozen
class Context:
    machine: Machine
    interpreter: Interpreter
    system: System
    inventory: Inventory
    skipped: list[Skipped]  # a probe appends what it could not examine
    builtins: frozenset[str] | None = None  # modules compiled into the interpreter, if it could be asked
    cache: SharedCache | None = None

    @cached_property
    def binaries(self) -> Binaries:
        return Binaries(self.machine.view, self.system.machine, self.cache.binaries if self.cache else None)

    def reuse(self, work: Callable[[Given], T], given: Given, key: object) -> T:
        """Return `work(given)`, from the cache if it can. See `PartCache`."""
        return self.cache.parts.reuse(work, given, key) if self.cache else work(given)
