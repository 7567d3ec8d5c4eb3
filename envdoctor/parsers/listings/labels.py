"""Finds "label: value" in all its forms: dumps, bullet lists, Markdown tables and issue forms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from envdoctor.util.records import frozen

_BULLET = re.compile(r"(?:[-*+•>]|\d{1,2}[.)]|\[[ x]\]|\[(?:INFO|OK)\]|INFO:?) +")
_HEADING = re.compile(r"#{1,6} (.+)|\*\*([^*]+)\*\*:?")
_SEPARATOR = re.compile(r" ?(?::(?!//|\\)|：|\.{3,}|={1,2}(?!=)|\|) ?")
_BARE = re.compile(r"([A-Za-z][\w .+/-]{0,40}?)[ -]v?(\d+\.\d[\w.+!-]*(?: \([^()]*\))?)[.,;]?")
_FILLER = frozenset({"version", "versions", "ver", "used", "installed", "my", "your", "the"})
MAX_LABEL = 120


@frozen
class Field:
    line: int
    label: str  # in lower case, without markup, remarks in brackets, and words such as "version"
    value: str
    spelling: str  # the label as it was written

    @property
    def says_version(self) -> bool:
        return "version" in self.spelling.lower()


def find_fields(lines: Sequence[str]) -> Iterator[Field]:
    heading: str | None = None
    for number, raw in enumerate(lines):
        line = " ".join(raw.split())
        if not line or line.startswith(("```", "~~~", "<!--")):
            continue
        if found := _HEADING.fullmatch(line):
            heading = found[1] or found[2]
            if not _SEPARATOR.search(heading.rstrip(":")):
                continue
            line, heading = heading, None
        if bullet := _BULLET.match(line):
            line = line[bullet.end() :]
        if heading and len(heading) <= MAX_LABEL:
            yield _field(number, heading, line)
        heading = line[:-1] if line.endswith(":") and "version" in line.lower() else None
        yield from _line_fields(number, line)


def _line_fields(number: int, line: str) -> Iterator[Field]:
    line = line.strip("| ").replace("**", "")
    parts = re.split(r"[,;] | / ", line) if len(line) < 300 else []
    several = [_pair(number, part) for part in parts] if len(parts) > 1 else []
    if several and all(item and re.match(r"v?\d", item.value) for item in several):  # "torch 2.1, CUDA 12.1"
        yield from filter(None, several)
    elif single := _pair(number, line):
        yield single


def _pair(number: int, line: str) -> Field | None:
    # A form's hint may hold a colon of its own: "OS (e.g.: Linux): Ubuntu".
    masked = re.sub(r"\([^()]*\)|\[[^\[\]]*\]", lambda found: "_" * len(found[0]), line[:MAX_LABEL])
    if (separator := _SEPARATOR.search(masked)) and separator.start():
        return _field(number, line[: separator.start()], line[separator.end() :].lstrip(". "))
    bare = _BARE.fullmatch(line.replace("`", "")) if len(line) < MAX_LABEL else None
    return _field(number, bare[1], bare[2]) if bare else None


def _field(number: int, spelling: str, value: str) -> Field:
    text = re.sub(r"\([^()]*\)|\[[^\[\]]*\]|\.?__version__|_version\b|[`*?:\"']", " ", spelling.lower())
    label = " ".join(word for word in text.split() if word not in _FILLER)
    return Field(number, label, value.strip(" `*\"',"), spelling)
