"""Tells whether a file is the one that a record was made from, here or in another environment."""

from __future__ import annotations

import os
import time

from envdoctor.model.files import FileStat, FileView, read_text
from envdoctor.probes.cache.folder import Stamp, stamp_of_file
from envdoctor.probes.cache.scanning import content_of
from envdoctor.probes.packages.inventory import Installation, Inventory
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE

Fingerprint = tuple[Stamp | None, bytes | None]  # how a file is known in its place, and by its content

_SOURCE = (".py", ".pyi")


class Fingerprints:
    """A source file is hashed if its stamp differs. Hashing gigabytes of binaries would cost more than it saves."""

    def __init__(self, view: FileView, inventory: Inventory) -> None:
        self._view, self._inventory, self._started = view, inventory, time.time_ns()
        self._records: dict[str, str] = {}
        self.contents: dict[str, bytes | None] = {}  # whoever knows a source file's digest may add it

    def stamp(self, found: FileStat) -> Stamp | None:
        return stamp_of_file(found, self._started)

    def of(self, path: str, found: FileStat) -> Fingerprint:
        return self.stamp(found), self._content(path, found)

    def holds(self, path: str, found: FileStat, fingerprint: Fingerprint) -> bool:
        stamp, content = fingerprint
        if stamp == (found.identity[1], found.size, found.modified_ns, found.changed_ns):
            return True
        if stamp and stamp[1] != found.size:
            return False
        # The ctime changes whenever uv or conda links the file into another environment.
        same = stamp and stamp[0] and stamp[:3] == (found.identity[1], found.size, found.modified_ns)
        is_linked = same and self._inventory.claimants(path)
        if path.endswith(_SOURCE):
            # Linking it here set its ctime and its folder's. An edit in place would have set only its own.
            folder = is_linked and found.links > 1 and self._view.stat(path.rpartition("/")[0])
            if folder and found.changed_ns <= folder.changed_ns and os.name != "nt":
                return True
            return content is not None and content == self._content(path, found)
        if is_linked or (content and content == self._content(path, found)):
            return read_text(self._view, path, 1) is not None
        return False

    def _content(self, path: str, found: FileStat) -> bytes | None:
        if path not in self.contents:
            try:
                if path.endswith(_SOURCE):
                    self.contents[path] = content_of(self._view.read(path)) if found.size < MAX_SOURCE else None
                else:
                    claimants = self._inventory.claimants(path)
                    self.contents[path] = self._recorded(path, found, claimants[0]) if len(claimants) == 1 else None
            except OSError:
                self.contents[path] = None
        return self.contents[path]

    def _recorded(self, path: str, found: FileStat, installation: Installation) -> bytes | None:
        """Return the file's hash from RECORD, if nothing has touched the file since the installer wrote that."""
        record = f"{installation.record}/RECORD"
        written = self._view.stat(record)
        if not (written and installation.files[path] == found.size and self.stamp(found)):
            return None
        if found.changed_ns > written.changed_ns or found.modified_ns > written.modified_ns:
            return None
        if record not in self._records:
            self._records[record] = "\n" + (read_text(self._view, record) or "")
        text, start = self._records[record], f"\n{path.removeprefix(f'{installation.package.location}/')},"
        at = text.find(start) + len(start)
        return text[at : text.find(",", at)].encode() or None if at >= len(start) else None
