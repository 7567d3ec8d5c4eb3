"""Cheap signs of syntax that the examined Python may lack."""

from __future__ import annotations

import re
from typing import NamedTuple


class Feature(NamedTuple):
    since: tuple[int, int]
    name: str
    sign: re.Pattern[bytes]  # cheap, and may be wrong


FEATURES = (
    Feature((3, 8), "an assignment expression (:=)", re.compile(rb" := ")),
    Feature((3, 8), "a positional-only parameter", re.compile(rb", /[,)]")),
    Feature((3, 10), "a match statement", re.compile(rb"match .*:\s+case ")),
    Feature((3, 11), "except*", re.compile(rb"except ?\*")),
    Feature((3, 12), "a type parameter list", re.compile(rb"\n(?:class|def) \w+\[[\w*]")),
    Feature((3, 12), "a type statement", re.compile(rb"\ntype \w+(?:\[.*\])? = ")),
)
OLD_KEYWORD = re.compile(rb"async=(?<!\wasync=)")  # `.cuda(async=True)`, from before `async` was reserved


def may_be_unsupported(source: bytes, top_level: str, version: tuple[int, ...]) -> bool:
    """A sign that starts a line is sought in the top level's text alone, which is several times quicker."""
    outermost = top_level.encode() if version < (3, 12) else b""
    return bool(b"async=" in source and OLD_KEYWORD.search(source)) or any(
        version < one.since and one.sign.search(outermost if one.sign.pattern.startswith(rb"\n") else source)
        for one in FEATURES
    )
