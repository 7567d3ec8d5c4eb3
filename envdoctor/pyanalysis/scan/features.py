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
OLD_KEYWORD = b"async="  # `.cuda(async=True)`, from before `async` was reserved


def may_be_unsupported(source: bytes, version: tuple[int, ...]) -> bool:
    return OLD_KEYWORD in source or any(version < f.since and f.sign.search(source) for f in FEATURES)
