"""Cuts a Dockerfile into its instructions. https://docs.docker.com/reference/dockerfile/"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.util.errors import InputError

_KEYWORD = re.compile(
    "ADD|ARG|CMD|COPY|ENTRYPOINT|ENV|EXPOSE|FROM|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|"
    "RUN|SHELL|STOPSIGNAL|USER|VOLUME|WORKDIR"
)
_ESCAPE = re.compile(r"(?:\s*#\s*\w+\s*=.*\n)*?\s*#\s*escape\s*=\s*`", re.IGNORECASE)
_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\$\{[^}]*\}|\S)+""")
_DOCUMENT = re.compile(r"""\d*<<(-?)(["']?)([^<\s"']+)\2""")
_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s+")


class Document(NamedTuple):
    """A here-document."""

    name: str
    text: str
    line: int
    expands: bool  # its name is not quoted, so variables in it are replaced


class Instruction(NamedTuple):
    keyword: str
    flags: tuple[tuple[str, str], ...]  # such as ("from", "builder")
    text: str  # what follows them, with continuations joined
    line: int
    source: tuple[str, ...]  # its lines as written
    documents: tuple[Document, ...] = ()

    def flag(self, name: str) -> str | None:
        return dict(self.flags).get(name)

    def words(self) -> list[str]:
        """Return its words with their quotes, or the items of its JSON form."""
        return self.exec_form() or _WORD.findall(self.text)

    def exec_form(self) -> list[str] | None:
        try:
            items = json.loads(self.text) if self.text.startswith("[") else None
        except (ValueError, RecursionError):
            return None
        return items if items and all(isinstance(item, str) for item in items) else None

    def line_of(self, word: str) -> int:
        """Return the first of its lines that has this word, which may be spelled with any of `-`, `_` and `.`."""
        pattern = re.compile(rf"(?<![\w.-]){'[-_.]'.join(map(re.escape, word.split('-')))}(?![\w-])", re.IGNORECASE)
        found = (n for n, text in enumerate(self.source) if pattern.search(text) and text.lstrip()[:1] != "#")
        return self.line + next(found, 0)


def instructions(text: str) -> Iterator[Instruction]:
    """Raises `InputError` for a line that no builder would accept."""
    escape = "`" if _ESCAPE.match(text[:2000]) else "\\"
    lines, end = text.split("\n"), 0
    while end < len(lines):
        start, parts = end, list[str]()
        while end < len(lines):
            line, end = lines[end].rstrip(), end + 1
            if not line or line.lstrip().startswith("#"):  # these do not end a continuation
                start += not parts
                continue
            parts.append(line.removesuffix(escape))
            if not line.endswith(escape):
                break
        if not (joined := "".join(parts).strip()):
            continue
        keyword, rest = (*joined.split(None, 1), "")[:2]
        if not _KEYWORD.fullmatch(keyword.upper()):
            raise InputError(f"line {start + 1} does not start with an instruction, such as FROM or RUN")
        flags = []
        while flag := _FLAG.match(rest):
            flags.append((flag[1], flag[2] or ""))
            rest = rest[flag.end() :]
        documents = []
        for word in _WORD.findall(rest) if keyword.upper() in ("RUN", "COPY", "ADD") and "<<" in rest else ():
            if mark := _DOCUMENT.fullmatch(word):
                body = [line.lstrip("\t") for line in lines[end:]] if mark[1] else lines[end:]
                if mark[3] not in body:
                    raise InputError(f"the here-document of line {start + 1} has no end")
                size = body.index(mark[3])
                documents.append(Document(mark[3], "\n".join(body[:size]) + "\n", end + 1, not mark[2]))
                end += size + 1
        yield Instruction(keyword.upper(), tuple(flags), rest, start + 1, tuple(lines[start:end]), tuple(documents))
