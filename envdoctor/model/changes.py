"""What has changed in an environment since it last worked."""

from __future__ import annotations

from typing import Literal

from envdoctor.util.records import frozen

# "ran": a command succeeded under `envdoctor run`. "checked": a check found no error. "conda": its last transaction.
Occasion = Literal["ran", "checked", "conda"]


@frozen
class VersionChange:
    name: str  # normalised
    before: str | None  # None where it was not installed
    after: str | None


@frozen
class RecentChanges:
    since: Occasion
    date: str  # as YYYY-MM-DD
    packages: tuple[VersionChange, ...]
