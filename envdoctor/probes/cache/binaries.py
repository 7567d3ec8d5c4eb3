"""Keeps each installed binary's header, needs and symbol tables."""

from __future__ import annotations

import io
import pickle
import time
from dataclasses import replace
from typing import Any

from envdoctor.binary.formats.base import Binary
from envdoctor.model.files import FileStat
from envdoctor.model.system import Interpreter
from envdoctor.probes.cache.distributions import DistributionCache
from envdoctor.probes.cache.folder import is_settled
from envdoctor.probes.packages.inventory import Inventory


class CachedBinaries:
    """Implements `BinaryCache`.

    Hashing gigabytes would cost more than it saves, so a record holds for the same inode, size and mtime.
    The ctime is left out, since it changes whenever uv links the file into another environment.
    """

    def __init__(self, inventory: Inventory, interpreter: Interpreter, cpu: str | None) -> None:
        self._cache = DistributionCache(inventory, interpreter, ("binary/formats", "binary/binaries.py"), cpu)

    def get(self, path: str, stat: FileStat) -> Binary | None:
        record = self._cache.get(path, stat.size)
        if record is None or record[0] != _stamp(stat):
            return None
        binary: Binary = _Unpickler(io.BytesIO(record[1])).load()
        return binary if binary.path == path else replace(binary, path=path)

    def put(self, binary: Binary, stat: FileStat) -> None:
        if stat.identity[1] and stat.modified_ns and is_settled(stat.modified_ns, time.time_ns()):
            self._cache.put(binary.path, stat.size, (_stamp(stat), pickle.dumps(binary)))

    def save(self) -> None:
        self._cache.save()


def _stamp(stat: FileStat) -> tuple[int, int, int]:
    return stat.identity[1], stat.size, stat.modified_ns


class _Unpickler(pickle.Unpickler):
    """Makes only our records of binaries, so that a file in the cache cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "array" or module.startswith("envdoctor.binary.formats."):
            found = super().find_class(module, name)
            if module == "array" or (isinstance(found, type) and found.__module__ == module):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in the cache")
