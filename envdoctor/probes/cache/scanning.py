"""Scans source files into records for the cache. Workers run this file, so it imports little."""

from __future__ import annotations

import hashlib
import marshal
import os
import stat
import sys
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from envdoctor.probes.cache.folder import Stamp, stamp_of
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE, flat_imports, summarize
from envdoctor.pyanalysis.summary import ModuleSummary


class Scanned(NamedTuple):
    stamp: Stamp | None  # None where the file's times prove nothing
    content: bytes  # the file's digest
    package: str  # as given to `summarize`
    summary: bytes  # marshalled


def content_of(source: bytes) -> bytes:
    return hashlib.sha256(source).digest()


def serve() -> None:
    """Answer each request on standard input, until it ends, with its files' records and the files that they import."""
    met: set[object] = set()
    while True:
        version, files = marshal.load(sys.stdin.buffer)
        records, following = {}, []
        for site, path in files:
            if scanned := _scan(site, path, version):
                records[path] = tuple(scanned[0])
                following += [(site, one) for one in likely_imports(site, path, scanned[1], met)]
        answer = marshal.dumps((records, following))
        sys.stdout.buffer.write(len(answer).to_bytes(8, "little") + answer)
        sys.stdout.buffer.flush()


def _scan(site: str, path: str, version: tuple[int, ...]) -> tuple[Scanned, ModuleSummary] | None:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size >= MAX_SOURCE:
            return None
        stamp = stamp_of(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns, time.time_ns())
        with open(path, "rb") as file:
            source = file.read()
    except OSError:  # the analysis meets the same error, and reports it
        return None
    top = path[len(site) + 1 :].partition("/")[0].removesuffix(".py")
    package = top if _files(site, top) else ""
    summary = summarize(source, version, package)
    return Scanned(stamp, content_of(source), package, marshal.dumps(summary.to_data())), summary


def likely_imports(site: str, path: str, summary: ModuleSummary, met: set[object]) -> Iterator[str]:
    """A guess from the names alone: a wrong one only wastes time. What is in `met` is left out, and is added to it."""
    for statement in flat_imports(summary.statements):
        module = statement.module.lstrip(".")
        folder = path.rsplit("/", dots)[0] if (dots := len(statement.module) - len(module)) else site
        if (key := hash((folder, statement))) not in met:
            met.add(key)
            files = [*_files(folder, module)] if module else []
            if not module or (files and files[-1].endswith("/__init__.py")):  # the names may be modules too
                start = f"{module}." if module else ""
                files += (file for name, _ in statement.names for file in _files(folder, start + name))
            new = [file for file in files if file not in met]
            met.update(new)
            yield from new


def forget_folders() -> None:
    _files.cache_clear()
    _names.cache_clear()


@lru_cache(maxsize=4096)
def _files(folder: str, name: str) -> tuple[str, ...]:
    """Return the source files of a dotted name and of its parents."""
    first, _, rest = name.partition(".")
    if f"{first}.py" in _names(folder):
        return (f"{folder}/{first}.py",)
    if first not in _names(folder):
        return ()
    return _files(f"{folder}/{first}", "__init__") + _files(f"{folder}/{first}", rest)


@lru_cache(maxsize=512)
def _names(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except (OSError, ValueError):
        return frozenset()
