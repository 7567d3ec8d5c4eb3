"""The part of a report block that can be read back."""

from __future__ import annotations

from envdoctor.util.records import frozen

TITLE = "Environment report by envdoctor"  # how a block is known when its sections are lost
# GitHub refuses more than 65,536 characters. The rest is for the reporter's own words, and for the
# carriage return that a browser adds to each line.
MAX_BLOCK = 60_000


@frozen
class BlockData:
    """The lines of a block's two collapsed sections."""

    packages: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return sum(len(line.encode()) + 1 for line in (*self.packages, *self.facts))
