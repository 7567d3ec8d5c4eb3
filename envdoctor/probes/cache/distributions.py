"""What was read from each distribution's files, kept for every environment that has the same distribution."""

from __future__ import annotations

import marshal
import os
from dataclasses import dataclass
from typing import Any

from envdoctor.model.files import is_within
from envdoctor.model.system import Interpreter
from envdoctor.probes.cache.folder import digest, evict, read_entry, write_entry
from envdoctor.probes.packages.inventory import Installation, Inventory

MAX_BYTES = 256 * 1024 * 1024
MAX_ENTRIES = 4096


@dataclass
class _Entry:
    path: str
    records: dict[str, Any]  # by the file's path in the distribution
    changed: bool = False


class DistributionCache:
    """A record for each installed file, with one cache entry for each distribution.

    The entry's key says only where to look. Whoever reads a record must check it against the file.
    """

    def __init__(self, folder: str, inventory: Inventory, interpreter: Interpreter, key: object) -> None:
        """`key` is all that the records depend on, besides the files."""
        self._folder, self._inventory, self._key = folder, inventory, key
        self._prefix, self._version = interpreter.prefix or "", interpreter.version
        self._standard = [entry.path for entry in interpreter.path if entry.place == "stdlib"]
        self._entries: dict[str, _Entry] = {}
        self._has_grown = False

    def get(self, path: str, size: int) -> Any:
        entry, name = self._locate(path, size)
        return entry.records.get(name) if entry else None

    def has(self, installation: Installation) -> bool:
        """Whether any check has read this distribution before."""
        return os.path.exists(self._path(_identity(installation)))

    def place_of(self, path: str) -> str:
        """Return a text that is equal for the files of one entry."""
        return next((one.record for one in self._inventory.claimants(path)), "")

    def put(self, path: str, size: int, record: object) -> None:
        """Keep a record that `marshal` can write."""
        entry, name = self._locate(path, size)
        if entry:
            entry.records[name], entry.changed = record, True

    def flush(self) -> None:
        """Write what has changed, and free the memory."""
        for entry in self._entries.values():
            if entry.changed:
                write_entry(entry.path, marshal.dumps(entry.records))
                self._has_grown = True
        self._entries.clear()

    def save(self) -> None:
        self.flush()
        if self._has_grown:
            evict(self._folder, MAX_BYTES, MAX_ENTRIES)

    def _locate(self, path: str, size: int) -> tuple[_Entry | None, str]:
        """Files of the project, of editable installs and of an unexpected size have no entry."""
        for one in self._inventory.claimants(path):
            if one.files[path] in (None, size):
                name = path.removeprefix(one.package.location or "").removeprefix(self._prefix)
                return self._entry(one.record, _identity(one)), name
        if "-packages/" not in path and (folder := next((f for f in self._standard if is_within(path, f)), None)):
            return self._entry(folder, (folder, self._version)), path
        return None, path

    def _entry(self, place: str, distribution: object) -> _Entry:
        if place not in self._entries:
            path = self._path(distribution)
            body = read_entry(path, MAX_BYTES)
            self._entries[place] = _Entry(path, marshal.loads(body) if body else {})
        return self._entries[place]

    def _path(self, distribution: object) -> str:
        return os.path.join(self._folder, digest(ascii((self._key, distribution)).encode()))


def _identity(installation: Installation) -> object:
    return installation.package.key, installation.package.version, installation.package.tags
