"""Removes the parts of a source file that do not run on import."""

from __future__ import annotations

import re
import sys


def possessive(pattern: bytes) -> re.Pattern[bytes]:
    """Compile a pattern whose `*+` and `++` only save time. Python has them since 3.11, and correctly since 3.11.5."""
    return re.compile(pattern if sys.version_info >= (3, 11, 5) else re.sub(rb"(?<=[*+])\+", b"", pattern))


_COMMENT_OR_STRING = re.compile(
    rb"""#[^\n]*|("{3}|'{3})(?s:\\.|.)*?(?:\1|\Z)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?"""
)
_PARENTHESES = rb"\([^()]*+(?:\([^()]*+(?:\([^()]*+\)[^()]*+)*+\)[^()]*+)*+\)"
_BODY = rb"(?:\n\2[ \t][^\n]*+|\n[ \t]*+(?:#[^\n]*+|(?=\n)))*+"  # every deeper, comment or blank line
FUNCTION = possessive(rb"(\n([ \t]*+)(?:async )?def \w++ ?" + _PARENTHESES + rb"[^:]{0,999}:)[^\n]*+" + _BODY)
_METHOD_OR_OUTERMOST = possessive(
    rb"(\n((?=def )| ++(?=def \w+\(\s*(?:self|cls)\b))def \w++%b[^:\n]{0,200}:)(?=\n)(%b)" % (_PARENTHESES, _BODY)
)
_OUTERMOST_CLASS = possessive(rb"(\n()class \w++(?:" + _PARENTHESES + rb")?:)(?=\n)(" + _BODY + b")")
# For a text with a rare first byte, a pattern splits twice as fast as `bytes.split`.
_TRIPLE_QUOTES = ((re.compile(b'"""'), b'\'"""\''), (re.compile(b"'''"), b"\"'''\""))
_COMMENT_LINE = re.compile(rb"\n[ \t]*#[^\n]*")


def top_level_text(code: bytes) -> str:
    """Remove function bodies and comment lines from the result of `without_long_strings`. It starts with a newline."""
    parts = FUNCTION.split(b"\n" + code)
    parts[2::3] = [b" pass"] * (len(parts) // 3)
    return _COMMENT_LINE.sub(b"", b"".join(parts)).decode("utf-8", "replace")


def without_bodies(source: bytes) -> tuple[bytes, dict[int, bytes]]:
    """Replace the bodies of methods and outermost functions with `pass`, keeping the line numbers.

    That saves most of the parser's time and memory. Also return each such function's source, by its first line.
    """
    functions: dict[int, bytes] = {}
    position, line = 0, 1

    def emptied(found: re.Match[bytes]) -> bytes:
        nonlocal position, line
        signature, indent, body = found.groups()
        if not body.strip() or body.count(b'"""') % 2 or body.count(b"'''") % 2:  # it is in, or ends in, a string
            return found[0]
        if not indent:
            if not found[0].isascii():  # by itself it would lack the file's encoding
                return found[0]
            position, line = found.start(), line + source.count(b"\n", position, found.start())
            functions[line + 1] = found[0][1:]
        return signature + b"\n" * body.count(b"\n") + indent + b" pass"

    return _METHOD_OR_OUTERMOST.sub(emptied, source), functions


def without_members(source: bytes) -> bytes:
    """Replace the body of each outermost class with one method that spans its lines, where only names matter."""

    def emptied(found: re.Match[bytes]) -> bytes:
        header, _, body = found.groups()
        if body.rstrip().count(b"\n") < 2 or body.count(b'"""') % 2 or body.count(b"'''") % 2:
            return found[0]
        return header + b"\n def _():" + b"\n" * (body.count(b"\n") - 1) + b"  pass"

    return _OUTERMOST_CLASS.sub(emptied, source)


def without_long_strings(source: bytes) -> bytes:
    """Empty the triple-quoted strings, and normalise the line ends."""
    if b"\r" in source:
        source = source.replace(b"\r\n", b"\n")
    source = source.removeprefix(b"\xef\xbb\xbf")
    stripped = source
    for quotes, quoted in _TRIPLE_QUOTES:
        if len(parts := quotes.split(stripped)) == 1:
            continue
        # If some of the quotes are themselves in a string or a comment, tokenise.
        if len(parts) % 2 == 0 or (quoted[:1] in [part[-1:] for part in parts[:-1:2]] and quoted in stripped):
            return _COMMENT_OR_STRING.sub(lambda found: b'""' if found[1] else found[0], source)
        stripped = b'""'.join(parts[::2])
    return stripped
