"""Spells paths so that they are the same for another environment and another working folder."""

from __future__ import annotations

import re


class Relocation:
    def __init__(self, prefix: str | None, project: str | None) -> None:
        named = ((prefix, "\1prefix\1"), (project, "\1project\1"))
        # One may lie in the other, so the longer goes first.
        folders = sorted(((path, mark) for path, mark in named if path and path != "/"), key=lambda p: -len(p[0]))
        self._folders = [
            (path, mark, re.compile(rf"{re.escape(path)}(?<![\w./-]{re.escape(path)})(?![\w.-])"))
            for path, mark in folders
        ]

    def relative(self, text: str) -> str:
        """Put a mark in place of each of the two folders."""
        for path, mark, pattern in self._folders:
            text = pattern.sub(mark, text) if path in text else text
        return text

    def absolute(self, text: str) -> str:
        for path, mark, _ in self._folders:
            text = text.replace(mark, path)
        return text

    def named_in(self, data: bytes) -> list[str]:
        """Return those of the folders that a file spells out."""
        return [path for path, _, _ in self._folders if path.encode(errors="surrogateescape") in data]
