"""Searching an installer's output, which wraps its sentences at any space."""

from __future__ import annotations

import re
from collections import deque

from envdoctor.model.install_log import Constraint
from envdoctor.specs.versions import normalize
from envdoctor.util.patterns import compile_wrapped
from envdoctor.util.records import frozen

NAME = r"[A-Za-z0-9_](?:[\w.-]{0,80}\w)?"
EXTRAS = r"(?:\[[\w,.-]{0,200}\])?"
SPECIFIER = r"(?:[<>=!~]=?=?\s?[\w.*+!]{0,60}[\w*](?:,\s?(?=[<>=!~]))?){0,12}"
MAX_REPORT = 20_000  # characters that are read of a resolver's explanation


@frozen
class LogText:
    """The lines of a log, joined by line ends."""

    text: str

    def last(self, pattern: str) -> re.Match[str] | None:
        found = deque(compile_wrapped(pattern).finditer(self.text), maxlen=1)
        return found[0] if found else None

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset)

    def line_after(self, found: re.Match[str]) -> int:
        return self.line_at(found.end()) + 1


def constraint(package: str, specifier: str | None, by: str | None = None, version: str | None = None) -> Constraint:
    name = package if package.startswith("__") else normalize(package)
    return Constraint(name, "".join((specifier or "").split()), by and normalize(by), version)
