"""Computed checks: pure functions of the snapshot, for what a TOML rule cannot say."""

from collections.abc import Callable, Iterable

from envdoctor.model.findings import Finding, Skipped
from envdoctor.model.snapshot import Snapshot

Check = Callable[[Snapshot], Iterable[Finding | Skipped]]
