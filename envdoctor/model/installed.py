"""What the slow probes hand to the later ones. The cache keeps it; a saved snapshot has only its own part."""

from __future__ import annotations

from envdoctor.model.imports import Reach, Root
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.records import frozen


@frozen
class Installed:
    snapshot: Snapshot
    roots: tuple[Root, ...] = ()  # the heaviest first, without their steps
    reach: Reach | None = None  # None where there is no program
    variables: tuple[str, ...] = ()  # starts of the names that are worth judging, so that most checks judge none
