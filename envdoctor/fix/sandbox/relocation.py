"""Rewrites the absolute paths in texts, for files that have moved."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from urllib.parse import quote

MAX_TEXT = 1 << 20  # a larger file is no script and no configuration


class Relocation:
    def __init__(self, moved: Mapping[str, str]) -> None:
        """`moved` maps each folder to its new place."""
        slashed = {old.replace(os.sep, "/"): new.replace(os.sep, "/") for old, new in moved.items()}
        quoted = {
            quote(os.fsencode(old), "/:"): quote(os.fsencode(new), "/:") for old, new in slashed.items()
        }  # in a URL
        self._moved = {os.fsencode(old): os.fsencode(new) for old, new in {**quoted, **slashed, **moved}.items()}
        folders = b"|".join(map(re.escape, sorted(self._moved, key=len, reverse=True)))
        # Not where it is the tail of another path or of a URL, as in ./app, $(ROOT)/app or https://app.
        self._pattern = re.compile(rb"(?:(?<![\w.~)}-])(?<!:/)|(?<=:-)|(?<=-[IL]))(?:" + folders + rb")(?![\w.-])")

    def of_text(self, text: str) -> str:
        return os.fsdecode(self.of_bytes(os.fsencode(text)))

    def of_bytes(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda found: self._moved[found[0]], data) if self._moved else data

    def of_file(self, path: str) -> bytes | None:
        """Return the new content of a small text file, or `None` if it stays as it is."""
        if os.path.islink(path) or os.path.getsize(path) > MAX_TEXT:
            return None
        with open(path, "rb") as file:
            data = file.read()
        if b"\0" in data or not any(folder in data for folder in self._moved):
            return None
        rewritten = self.of_bytes(data)
        return rewritten if rewritten != data else None

    def rewrite(self, path: str) -> None:
        """Replace a file by its new content. It may be a hard link, so it is not written into."""
        if os.path.isfile(path) and (text := self.of_file(path)) is not None:
            mode = os.stat(path).st_mode
            os.unlink(path)
            with open(path, "xb") as file:
                file.write(text)
            os.chmod(path, mode)
