"""Finds syntax that the examined Python lacks. Our parser is not that Python's, so not every failure proves it."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

from envdoctor.model.imports import NEEDS_PYTHON
from envdoctor.pyanalysis.scan.features import FEATURES, OLD_KEYWORD, Feature
from envdoctor.pyanalysis.syntax import parse, parse_strictly


class BadSyntax(NamedTuple):
    line: int
    text: str


def unsupported_syntax(source: bytes, version: tuple[int, ...], *, thorough: bool) -> BadSyntax | None:
    """Return the syntax error that this Python would raise.

    With `thorough`, the source is parsed even where nothing in it looks too new.
    """
    if len(version) < 2 or version < (3, 7):
        return None
    target = (version[0], version[1])
    newer = [(f, found) for f in FEATURES if target < f.since and (found := f.sign.search(source))]
    if not (newer or thorough or OLD_KEYWORD.search(source)):
        return None
    try:
        parse_strictly(source, min(target, sys.version_info[:2]))
    except SyntaxError as error:
        return _confirmed(source, error, target, newer)
    except ValueError:  # before 3.12, a NUL byte
        return BadSyntax(0, "NUL bytes")
    except (RecursionError, MemoryError):
        pass
    return None


def _confirmed(
    source: bytes, error: SyntaxError, target: tuple[int, int], newer: list[tuple[Feature, re.Match[bytes]]]
) -> BadSyntax | None:
    line = error.lineno or 0
    if parse(source) is not None:  # only `feature_version` refused it, which also refuses some valid 3.9 code
        needed = re.search(r"Python 3\.(\d+) and greater", error.msg)
        known = [feature for feature, _ in newer if needed and feature.since[1] == int(needed[1])]
        return too_new(known[0].name, known[0].since, line) if known else None
    for feature, found in newer:  # too new for our own parser as well
        if source.count(b"\n", 0, found.end()) + 1 == line:
            return too_new(feature.name, feature.since, line)
    return BadSyntax(line, f"invalid syntax ({error.msg})") if target <= sys.version_info[:2] else None


def too_new(feature: str, since: tuple[int, int], line: int) -> BadSyntax:
    return BadSyntax(line, f"{feature}{NEEDS_PYTHON}{since[0]}.{since[1]}")
