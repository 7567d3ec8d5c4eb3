"""How a command is started in a trial."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from envdoctor.fix.sandbox.layers import Layer
from envdoctor.fix.sandbox.relocation import Relocation
from envdoctor.util.records import frozen


class CannotIsolate(Exception):
    """A trial cannot be made in this way. The message says why."""


@frozen
class Launch:
    argv: tuple[str, ...]
    variables: Mapping[str, str]
    cwd: str
    ready: str | None = None  # a file that appears once the trial is set up. Without it, the command never started


class Isolation(Protocol):
    isolation: str  # what the user is told that a trial is
    inward: Relocation  # from the real paths to the trial's
    outward: Relocation

    def new_files(self) -> dict[str, str]:
        """Return the last trial's new files by real path, each with where it lies."""

    def enter(self, layer: Layer, argv: Sequence[str], variables: Mapping[str, str]) -> Launch:
        """Forget the last trial, and return how to run a command with this layer over the real files."""
