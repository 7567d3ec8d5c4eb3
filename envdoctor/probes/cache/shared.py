"""Opens the caches that serve every environment."""

from __future__ import annotations

import os

from envdoctor.model.machine import Machine
from envdoctor.model.system import Interpreter, System
from envdoctor.probes.cache.binaries import CachedBinaries
from envdoctor.probes.cache.distributions import DistributionCache
from envdoctor.probes.cache.fingerprints import Fingerprints
from envdoctor.probes.cache.folder import own_code
from envdoctor.probes.cache.tracking import TrackingView
from envdoctor.probes.packages.inventory import Inventory
from envdoctor.specs.versions import numbers
from envdoctor.util.folders import cache_folder
from envdoctor.util.records import frozen


@frozen
class SharedCache:
    fingerprints: Fingerprints
    summaries: DistributionCache
    binaries: CachedBinaries


def open_shared_cache(
    machine: Machine, interpreter: Interpreter, system: System, inventory: Inventory
) -> SharedCache | None:
    folder, view = cache_folder(), machine.view
    if folder is None or not isinstance(view, TrackingView):
        return None
    fingerprints = Fingerprints(view)

    def by_distribution(*key: object) -> DistributionCache:
        return DistributionCache(os.path.join(folder, "distributions"), inventory, interpreter, (own_code(), key))

    return SharedCache(
        fingerprints,
        by_distribution("summaries", numbers(interpreter.version)[:2]),
        CachedBinaries(by_distribution("binaries", system.machine), fingerprints),
    )
