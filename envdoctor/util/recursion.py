"""Runs work that recurses deeply."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def run_deep(work: Callable[[], T], depth: int) -> T:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, depth))
    try:
        return work()
    finally:
        sys.setrecursionlimit(limit)


# CPython keeps frames in chunks of 16 kB, and maps or unmaps one whenever a call crosses a chunk's end: 16,000 times
# in a large check. A frame of 1 MB gets a chunk of 2 MB, which holds all deeper ones. Its own pages are never touched.
run_deep.__code__ = run_deep.__code__.replace(co_stacksize=1 << 17)
