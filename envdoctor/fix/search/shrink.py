"""Makes a plan small: gives back every move that it does not need, and shortens those that went too far."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from envdoctor.fix.resolve.moves import Unreachable, merged
from envdoctor.fix.resolve.releases import Releases, last_of_each_series
from envdoctor.fix.search.bisection import first_true
from envdoctor.fix.search.trials import OutOfAttempts, Trial, Trials
from envdoctor.fix.search.verifiers import Verifier
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.moves import Move
from envdoctor.specs.versions import parse_version

MAX_SHORTENED = 3  # moves whose releases are bisected
MIN_SECONDS = 240  # a plan that works is at hand, so shrinking it takes this long, or as long as finding it did


class Shrinker:
    def __init__(self, trials: Trials, releases: Releases, snapshot: Snapshot, verify: Verifier, start: Trial) -> None:
        self._trials, self._releases, self._snapshot, self._verify = trials, releases, snapshot, verify
        self._start = start
        self._best = start
        self._deadline = 0.0

    def shrink(self, passed: Trial, suspects: Sequence[str], search_seconds: float) -> Trial:
        """Return the smallest trial found that passes, when done or when the attempts or the time run out."""
        self._deadline = time.monotonic() + max(MIN_SECONDS, search_seconds)
        earlier, self._trials.cut_short = self._trials.cut_short, True
        self._best = passed
        with contextlib.suppress(OutOfAttempts, Unreachable):
            moves = self._needed(self._by_suspicion(merged(passed.moves[len(self._start.moves) :]), suspects))
            for move in [move for move in moves if (move.reason, move.verb) == ("guess", "install")][:MAX_SHORTENED]:
                moves = self._shortened(moves, move)
            self._without_each(moves)
            self._trials.cut_short = earlier
        return self._best

    def _passes(self, moves: Sequence[Move]) -> bool:
        if time.monotonic() > self._deadline:
            raise OutOfAttempts
        trial = self._trials.attempt((*self._start.moves, *moves), self._verify)
        if trial is None or trial.failure:
            return False
        self._best = trial
        return True

    def _passes_with(self, kept: Sequence[Move], rest: Sequence[Move], count: int) -> bool:
        return self._passes([*kept, *rest[:count]])

    def _by_suspicion(self, moves: Sequence[Move], suspects: Sequence[str]) -> list[Move]:
        """Then come the packages that most others depend on, since those others were built against them."""
        packages = self._snapshot.active.values()

        def rank(move: Move) -> tuple[int, int]:
            place = suspects.index(move.name) if move.name in suspects else len(suspects)
            return place, -sum(move.name in package.dependencies for package in packages)

        return sorted(moves, key=rank)

    def _needed(self, moves: list[Move]) -> list[Move]:
        """Find the shortest start of the list that passes. Its last move is needed; repeat with those before it."""
        kept = [move for move in moves if move.reason == "project" or move.verb == "limit"]
        rest = [move for move in moves if move not in kept]
        while rest and not self._passes(kept):
            passing = first_true(partial(self._passes_with, kept, rest), 1, len(rest))
            kept, rest = [*kept, rest[passing - 1]], rest[: passing - 1]
        self._passes(kept)
        return self._without_each(kept)

    def _without_each(self, moves: list[Move]) -> list[Move]:
        """A move may have been needed only by another that is gone or shorter now."""
        for move in [move for move in moves if move.reason != "project" and move.verb != "limit"]:
            if self._passes(others := [other for other in moves if other is not move]):
                moves = others
        return moves

    def _shortened(self, moves: list[Move], move: Move) -> list[Move]:
        """Bisect the series between the release that passes and the one that the package had."""
        had = next((c.new for c in self._start.changes if c.name == move.name), self._snapshot.version(move.name))
        has = next((change.new for change in self._best.changes if change.name == move.name), None)
        old, new = (parse_version((version or "").partition("+")[0]) for version in (had, has))
        if old is None or new is None:
            return moves
        low, high = sorted((old, new))
        series = last_of_each_series(one for one in self._releases.usable(move.name) if low < one.parsed < high)
        nearest_first = series if new > old else series[::-1]
        floor = f">{old}," if new > old else ""

        def shorter(at: int) -> list[Move]:
            nearer = replace(move, specifier=f"{floor}<={nearest_first[at].parsed.public}")
            return [nearer if other is move else other for other in moves]

        position = first_true(lambda at: self._passes(shorter(at)), 0, len(nearest_first), near=False)
        return shorter(position) if position < len(nearest_first) else moves
