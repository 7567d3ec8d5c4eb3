"""Parses other people's source."""

from __future__ import annotations

import ast
import warnings

MAX_PUNCTUATION = 100_000  # the parser needs a kilobyte for each mark; only generated tables have so many


def parse(source: bytes | str) -> ast.Module | None:
    """Return the syntax tree, or `None` if the source cannot be parsed."""
    try:
        return parse_strictly(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_too_large(source: bytes | str) -> bool:
    if len(source) <= MAX_PUNCTUATION:
        return False
    data = source.encode("utf-8", "replace") if isinstance(source, str) else source
    return sum(map(data.count, b",=(:")) > MAX_PUNCTUATION


def parse_strictly(source: bytes | str, version: tuple[int, int] | None = None) -> ast.Module:
    if is_too_large(source):
        raise MemoryError("too large to parse")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # invalid escapes in other people's code
        return ast.parse(source, feature_version=version)
