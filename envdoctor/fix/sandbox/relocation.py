"""Rewrites the absolute paths in texts, for files that have moved."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

MAX_TEXT = 1 << 20  # a larger file is no script and no configuration


class Relocation:
    def __init__(self, moved: Mapping[str, str]) -> None:
        """`moved` maps each folder to its new place."""
        slashed = {old.replace(os.sep, "/"): new.replace(os.sep, "/") for old, new in moved.items()}
        self._moved = {os.fsencode(old): os.fsencode(new) for old, new in {**slashed, **moved}.items()}
        folders = b"|".join(map(re.escape, sorted(self._moved, key=len, reverse=True)))
        # Not where it is the tail of another path or of a URL, as in ./app, $(ROOT)/app or https://app.
        self._pattern = re.compile(rb"(?:(?<![\w.~)}-])(?<!:/)|(?<=:-)|(?<=-[IL]))(?:" + folders + rb")(?![\w.-])")

    def of_text(self, text: str) -> str:
        return os.fsdecode(self._rewritten(os.fsencode(text)))

    def of_file(self, path: str) -> bytes | None:
        """Return the new content of a small text file, or `None` if it stays as it is."""
        if os.path.islink(path) or os.path.getsize(path) > MAX_TEXT:
            return None
        with open(path, "rb") as file:
            data = file.read()
        if b"\0" in data or not any(folder in data for folder in self._moved):
            return None
        rewritten = self._rewritten(data)
        return rewritten if rewritten != data else None

    def _rewritten(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda found: self._moved[found[0]], data)
