"""Installed files that are not what the installer's records say."""

from __future__ import annotations

from typing import Literal

from envdoctor.util.records import frozen


@frozen
class FileFault:
    kind: Literal["missing", "overwritten", "leftover", "installed-twice", "editable-gone", "bad-metadata"]
    package: str
    count: int = 0
    examples: tuple[str, ...] = ()
    other: str | None = None  # the package that overwrote it, or the other version installed
    modules: tuple[str, ...] = ()  # top-level modules that are gone altogether
    detail: str | None = None
