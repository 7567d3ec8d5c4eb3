"""Gives the import analysis each module's summary: from the cache, from a worker, or by scanning the file."""

from __future__ import annotations

import marshal
import re
from collections.abc import Iterator
from contextlib import contextmanager

from envdoctor.model.files import FileStat, FileView, entries
from envdoctor.model.system import Interpreter
from envdoctor.probes.cache.distributions import DistributionCache
from envdoctor.probes.cache.scanning import Scanned, Stamp, content_of, stamp_of
from envdoctor.probes.cache.workers import Workers
from envdoctor.probes.packages.inventory import Inventory
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE, summarize
from envdoctor.pyanalysis.summary import ModuleSummary
from envdoctor.specs.versions import numbers

_READERS = ("pyanalysis/scan", "pyanalysis/summary.py", "probes/cache/scanning.py")
_NOT_IMPORTED = re.compile(r"(?:^|/)(?:tests?/|test_)")


@contextmanager
def summaries(
    view: FileView, inventory: Inventory, interpreter: Interpreter, *, cache: bool, workers: int
) -> Iterator[Summaries]:
    """Workers read the files of this machine themselves, so there must be none for any other view."""
    version = numbers(interpreter.version)
    kept = DistributionCache(inventory, interpreter, _READERS, version[:2]) if cache else None
    pool = Workers(workers, version) if workers else None
    try:
        yield Summaries(view, inventory, version, kept, pool)
    finally:
        if pool:
            pool.stop()
    if kept:
        kept.save()


class Summaries:
    def __init__(
        self,
        view: FileView,
        inventory: Inventory,
        version: tuple[int, ...],
        cache: DistributionCache | None,
        workers: Workers | None,
    ) -> None:
        self._view, self._inventory, self._version = view, inventory, version
        self._cache, self._workers = cache, workers
        self._queued: set[str] = set()  # folders, and the records of distributions

    def get(self, path: str, package: str) -> ModuleSummary | None:
        """Return `None` if the file cannot be read or is too large."""
        try:
            found = self._view.stat(path)
            return self._summary(path, package, found) if found and found.size < MAX_SOURCE else None
        except OSError:
            return None

    def _summary(self, path: str, package: str, found: FileStat) -> ModuleSummary:
        stamp = stamp_of(found.identity[1], found.size, found.modified_ns, found.changed_ns)
        record = kept = self._cache.get(path, found.size) if self._cache else None
        if kept is None and self._workers:
            record = self._workers.take(path)
            self._look_ahead(self._workers, path, package)
        known = Scanned._make(record) if record and record[2] == package else None
        if known and stamp and known.stamp == stamp:
            if kept is None:
                self._keep(path, found, stamp, known.content, package, known.summary)
            return ModuleSummary.from_data(marshal.loads(known.summary))
        source = self._view.read(path, MAX_SOURCE)
        content = content_of(source) if known or self._cache else b""
        if known and known.content == content:  # the same file, installed or linked anew
            if kept is None or stamp:
                self._keep(path, found, stamp, content, package, known.summary)
            return ModuleSummary.from_data(marshal.loads(known.summary))
        summary = summarize(source, self._version, package)
        if self._cache:
            self._keep(path, found, stamp, content, package, marshal.dumps(summary.to_data()))
        return summary

    def _keep(
        self, path: str, found: FileStat, stamp: Stamp | None, content: bytes, package: str, summary: bytes
    ) -> None:
        if self._cache:
            self._cache.put(path, found.size, (stamp, content, package, summary))

    def _look_ahead(self, workers: Workers, path: str, package: str) -> None:
        """Queue the files beside this one, of which four in five get imported, and then the rest of its package."""
        folder = path.rpartition("/")[0]
        if folder in self._queued or folder.endswith("-packages"):
            return
        self._queued.add(folder)
        owner = next(iter(self._inventory.claimants(path)), None)
        if owner is None:
            return
        if owner.record not in self._queued:
            self._queued.add(owner.record)
            rest = (one for one in owner.files if one.endswith(".py") and not _NOT_IMPORTED.search(one, len(folder)))
            if not (self._cache and self._cache.has_records(path)):
                workers.add(package, [*rest], urgent=False)
        beside = (f"{folder}/{name}" for name in sorted(entries(self._view, folder)) if name.endswith(".py"))
        workers.add(package, [one for one in beside if not (self._cache and self._cache.get(one))], urgent=True)
