"""Keeps each installed binary's header, needs and symbol tables."""

from __future__ import annotations

import pickle
from dataclasses import field, replace
from itertools import groupby

from envdoctor.binary.formats.base import Binary
from envdoctor.model.files import FileStat
from envdoctor.probes.cache import pickles
from envdoctor.probes.cache.distributions import DistributionCache
from envdoctor.probes.cache.fingerprints import Fingerprints
from envdoctor.util.records import frozen


@frozen
class CachedBinaries:
    """Implements `BinaryCache`."""

    records: DistributionCache
    fingerprints: Fingerprints
    _new: dict[str, tuple[Binary, FileStat]] = field(default_factory=dict)

    def get(self, path: str, stat: FileStat) -> Binary | None:
        if path in self._new:
            return self._new[path][0]
        record = self.records.get(path, stat.size)
        if record is None or not self.fingerprints.holds(path, stat, record[0]):
            return None
        binary: Binary | None = pickles.loads(record[1])
        return binary if binary is None or binary.path == path else replace(binary, path=path)

    def put(self, binary: Binary, stat: FileStat) -> None:
        self._new[binary.path] = binary, stat

    def save(self) -> None:
        """Only now are the new ones pickled, one distribution at a time, so that they are never all in memory twice."""
        for _, paths in groupby(sorted(self._new, key=self.records.place_of), self.records.place_of):
            for binary, stat in map(self._new.pop, paths):
                if any(fingerprint := self.fingerprints.of(binary.path, stat)):
                    self.records.put(binary.path, stat.size, (fingerprint, pickle.dumps(binary)))
            self.records.flush()
        self.records.save()
