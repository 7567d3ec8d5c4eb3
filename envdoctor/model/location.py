"""A place in a file."""

from __future__ import annotations

from envdoctor.util.records import frozen


@frozen
class Location:
    """A place in a text file."""

    path: str
    line: int | None = None  # from 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path
