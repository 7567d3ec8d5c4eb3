"""`--move-pins` with `--install`: of the pins that cannot be installed, the fewest move, each by the least."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from envdoctor.fix.resolve.builds import failed_build
from envdoctor.fix.resolve.moves import Impossible
from envdoctor.fix.resolve.releases import Releases, last_of_each_series
from envdoctor.fix.resolve.resolver import not_available
from envdoctor.fix.search.bisection import first_true
from envdoctor.plans.moves import Move
from envdoctor.specs import ranges
from envdoctor.specs.versions import normalize, satisfies

Moves = tuple[Move, ...]
Attempt = Callable[[Moves], object]  # raises `Impossible`


def loosened(moves: Moves, releases: Releases, resolve: Attempt, install: Attempt) -> Moves:
    """Return moves that can be installed. `install` also builds, and `resolve` does not. Raises `Impossible`."""
    pinned = {move.name: move for move in moves if move.specifier and not (move.url or move.index or move.conda)}
    ranges_now: dict[str, str] = {}

    def current(**more: str) -> Moves:
        # As the project's, and not the user's, a pin may give way to a later move of the search.
        now = ranges_now | more
        return tuple(
            replace(move, specifier=now[move.name], reason="evidence")
            if move.name in now
            else replace(move, reason="project" if move.name in pinned else move.reason)
            for move in moves
        )

    def error_of(attempt: Attempt, tried: Moves) -> Impossible | None:
        try:
            attempt(tried)
        except Impossible as error:
            return error
        return None

    doubtful = []
    while error := error_of(install, current()):
        sure, named = _blamed(error, [name for name in pinned if name not in ranges_now])
        if not (sure or named):
            raise error
        doubtful += [] if sure else named
        ranges_now |= dict.fromkeys(sure or named, "")
    for name in reversed(doubtful):  # of the parties to a conflict, one may be enough
        if not error_of(resolve, current(**{name: pinned[name].specifier})):
            del ranges_now[name]
    for name in list(ranges_now):
        for steps in _steps(pinned[name], releases):
            at = first_true(lambda at: not error_of(resolve, current(**{name: steps[at]})), 0, len(steps))  # noqa: B023
            if at < len(steps) and not error_of(install, current(**{name: steps[at]})):
                ranges_now[name] = steps[at]
                break
    return current()


def _blamed(error: Impossible, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the pins that have no file or do not build, and those that the error names at all."""
    build = failed_build(error)
    sure = {build.package} if build else not_available(error)
    words = set(map(normalize, re.findall(r"[\w.-]*\w", str(error))))
    return [name for name in names if name in sure], [name for name in names if name in words and not build]


def _steps(pin: Move, releases: Releases) -> list[list[str]]:
    """Return the ranges that end at each later series, and those that end at each earlier one. The nearest is first."""
    usable = [one for one in releases.usable(pin.name) if not satisfies(one.version, pin.specifier)]
    later = [one for one in usable if not ranges.overlap(pin.specifier, f">{one.parsed.public}")]
    earlier = [one for one in usable if one not in later]
    return [
        [f">={later[0].parsed.public},<={one.parsed.public}" for one in last_of_each_series(later)],
        [f"<={one.parsed.public}" for one in reversed(last_of_each_series(earlier))],
    ]
