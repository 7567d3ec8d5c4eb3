"""Scans one source file into a record for the cache. Workers run this file, so it imports little."""

from __future__ import annotations

import hashlib
import marshal
import os
import stat
import sys
import time
from typing import NamedTuple

from envdoctor.probes.cache.folder import is_settled
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE, summarize

Stamp = tuple[int, int, int, int]  # a file's inode number, size, mtime and ctime


class Scanned(NamedTuple):
    stamp: Stamp | None  # None where the file's times prove nothing
    content: bytes  # the file's digest
    package: str  # as given to `summarize`
    summary: bytes  # marshalled


def stamp_of(inode: int, size: int, modified_ns: int, changed_ns: int) -> Stamp | None:
    """Return `None` for a file that has only just changed, and for one in an image, which has no times."""
    usable = changed_ns and is_settled(max(modified_ns, changed_ns) if os.name == "nt" else changed_ns, time.time_ns())
    return (inode, size, modified_ns, changed_ns) if usable else None


def content_of(source: bytes) -> bytes:
    return hashlib.sha256(source).digest()


def serve() -> None:
    """Answer each request on standard input with the records of its files, until the input ends."""
    while True:
        version, package, paths = marshal.load(sys.stdin.buffer)
        records = {path: tuple(found) for path in paths if (found := _scan(path, version, package))}
        answer = marshal.dumps(records)
        sys.stdout.buffer.write(len(answer).to_bytes(8, "little") + answer)
        sys.stdout.buffer.flush()


def _scan(path: str, version: tuple[int, ...], package: str) -> Scanned | None:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size >= MAX_SOURCE:
            return None
        stamp = stamp_of(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        with open(path, "rb") as file:
            source = file.read()
    except OSError:  # the analysis meets the same error, and reports it
        return None
    return Scanned(stamp, content_of(source), package, marshal.dumps(summarize(source, version, package).to_data()))
