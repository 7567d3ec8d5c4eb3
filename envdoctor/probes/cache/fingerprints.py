"""Tells whether a file is the one that a record was made from, here or in another environment."""

from __future__ import annotations

import time

from envdoctor.model.files import FileStat, FileView
from envdoctor.probes.cache.folder import Stamp, stamp_of_file
from envdoctor.probes.cache.scanning import content_of
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE

Fingerprint = tuple[Stamp | None, bytes | None]  # how a file is known in its place, and by its content


class Fingerprints:
    """A file is the same if its whole stamp is, or its content.

    A new ctime may mean only that the file was linked into another environment, but it is also all that shows
    `cp -p` and `tar x`. A source file is then hashed. A binary is read again, which costs less than hashing it.
    """

    def __init__(self, view: FileView) -> None:
        self._view, self._started = view, time.time_ns()
        self.contents: dict[str, bytes | None] = {}  # whoever knows a source file's digest may add it

    def stamp(self, found: FileStat) -> Stamp | None:
        return stamp_of_file(found, self._started)

    def of(self, path: str, found: FileStat) -> Fingerprint:
        return self.stamp(found), self._content(path, found)

    def holds(self, path: str, found: FileStat, fingerprint: Fingerprint) -> bool:
        stamp, content = fingerprint
        if stamp == (found.identity[1], found.size, found.modified_ns, found.changed_ns):
            return True
        return content is not None and content == self._content(path, found)

    def _content(self, path: str, found: FileStat) -> bytes | None:
        if path not in self.contents:
            try:
                is_source = path.endswith((".py", ".pyi")) and found.size < MAX_SOURCE
                self.contents[path] = content_of(self._view.read(path)) if is_source else None
            except OSError:
                self.contents[path] = None
        return self.contents[path]
