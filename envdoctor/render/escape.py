"""Text from an environment stays text in Markdown, also inside a table's cell."""

from __future__ import annotations

import re

from envdoctor.util.text import printable

_WORD_JOINER = "\u2060"  # invisible
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# An underscore between letters or digits cannot start emphasis, and package names are full of them.
_INLINE = re.compile(r"[\\`*\[\]|~$&<>#]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=]))")
# GitHub makes mentions, issue references, emoji and links after it has parsed the Markdown, so a
# backslash does not stop them. A character in the middle does.
_LINKED = re.compile(r"[@#](?=\w)|:(?=//|[\w+-]+:)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def markdown_text(text: str) -> str:
    """One line that renders as itself: no markup, HTML, link, mention or end of a cell."""
    plain = _LINKED.sub(lambda found: found[0] + _WORD_JOINER, printable(text).strip())
    escaped = _INLINE.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), plain)
    escaped = escaped.replace(_WORD_JOINER, "&#8288;")  # as itself, a Windows code page would make it a "?"
    return _BLOCK_START.sub(lambda found: found[0] + "\\", escaped)


def markdown_code(text: str, *, in_table: bool = True) -> str:
    """A code span. Only a table takes `\\|` for a bar, so pass `in_table=False` elsewhere."""
    code = printable(text)
    if not code.strip():
        return ""
    ticks = "`" * (_longest_ticks(code) + 1)
    padding = " " if code[0] in "` " or code[-1] in "` " else ""
    code = code.replace("|", "\\|") if in_table else code
    return f"{ticks}{padding}{code}{padding}{ticks}"


def markdown_block(lines: list[str] | tuple[str, ...], language: str = "text") -> str:
    """A fenced block that none of its lines can close."""
    body = "\n".join(map(printable, lines))
    fence = "`" * max(3, _longest_ticks(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
