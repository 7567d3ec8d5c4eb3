"""Finds where a condition starts to hold, in few tests: each may be an install and a run."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable


def first_true(holds: Callable[[int], bool], start: int, end: int, *, near: bool = True) -> int:
    """Return the first position from `start` at which it holds, or `end`. Beyond that it is taken to hold too.

    With `near`, steps of 1, 2, 4, 8… come before the bisection, since far from the start it may fail again.
    """
    origin, step = start - 1, 1
    while near and start < end:
        position = min(origin + step, end - 1)
        if holds(position):
            end = position
            break
        start, step = position + 1, step * 2
    return bisect_left(range(end), True, start, end, key=holds)
