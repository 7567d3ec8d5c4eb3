"""Gives the import analysis each module's summary: from the cache, from a worker, or by scanning the file."""

from __future__ import annotations

import marshal
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field

from envdoctor.model.files import FileStat, FileView
from envdoctor.model.packages import Package
from envdoctor.model.system import Interpreter
from envdoctor.probes.cache.folder import stamp_of_file
from envdoctor.probes.cache.scanning import Scanned, content_of, forget_folders, likely_imports
from envdoctor.probes.cache.shared import SharedCache
from envdoctor.probes.cache.workers import Workers
from envdoctor.probes.packages.inventory import Inventory
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE, summarize
from envdoctor.pyanalysis.summary import ModuleSummary
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen

FILES_PER_WORKER = 500  # that the cache lacks; for fewer, a worker would hardly have started when the check ends


@contextmanager
def summaries(
    view: FileView, inventory: Inventory, interpreter: Interpreter, cache: SharedCache | None, cpus: int
) -> Iterator[Summaries]:
    """Workers read the files of this machine themselves, so with any other view `cpus` must be 1."""
    version = numbers(interpreter.version)
    kept = cache and cache.summaries
    unseen = (one for one in inventory.installations if cpus > 1 and not (kept and kept.has(one)))
    sites = {path: one.package.location or "" for one in unseen for path in one.sources}
    count = min(cpus - 1, len(sites) // FILES_PER_WORKER)
    workers = Workers(count, version, sites.__contains__) if count else None
    try:
        yield Summaries(view, version, cache, workers, sites)
    finally:
        if workers:
            workers.stop()
            forget_folders()
    if kept:
        kept.save()


@frozen
class Summaries:
    view: FileView
    version: tuple[int, ...]
    cache: SharedCache | None
    workers: Workers | None
    sites: Mapping[str, str]  # the files that workers may scan, each with its entry of `sys.path`
    met: set[object] = field(default_factory=set)  # for `likely_imports`
    started: int = field(default_factory=time.time_ns)

    def expect(self, paths: Iterable[str]) -> None:
        """Have workers scan these files, and what they import."""
        if self.workers:
            self.workers.add([(self.sites[path], path) for path in paths if path in self.sites])

    def expect_packages(self, packages: Iterable[Package]) -> None:
        starts = (f"{package.location}/{module}" for package in packages for module in package.modules)
        self.expect(path for start in starts for path in (f"{start}/__init__.py", f"{start}.py"))

    def get(self, path: str, package: str) -> ModuleSummary | None:
        """Return `None` if the file cannot be read or is too large."""
        try:
            found = self.view.stat(path)
            return self._summary(path, package, found) if found and found.size < MAX_SOURCE else None
        except OSError:
            return None

    def _summary(self, path: str, package: str, found: FileStat) -> ModuleSummary:
        cache = self.cache
        stamp = stamp_of_file(found, self.started)
        kept = cache and cache.summaries.get(path, found.size)
        record = kept or (self.workers and self.workers.take(path))
        known = Scanned._make(record) if record and record[2] == package else None
        summary = None
        if not (known and stamp and known.stamp == stamp):
            if known and cache and cache.fingerprints.holds(path, found, known[:2]):  # installed or linked anew
                known = known._replace(stamp=stamp or known.stamp)
            else:
                source = self.view.read(path, MAX_SOURCE)
                summary = summarize(source, self.version, package)
                if self.workers and path in self.sites:
                    self.expect(likely_imports(self.sites[path], path, summary, self.met))
                if not cache:
                    return summary
                known = Scanned(stamp, content_of(source), package, marshal.dumps(summary.to_data()))
        if cache:
            cache.fingerprints.contents[path] = known.content
            if known != kept:
                cache.summaries.put(path, found.size, tuple(known))
        return summary or ModuleSummary.from_data(marshal.loads(known.summary))
