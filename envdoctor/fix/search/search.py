"""The search: from a trial that fails to one that passes.

A candidate that fails in another way than the one before it has shown the next fault, and is followed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache

from envdoctor.fix.resolve.releases import Releases
from envdoctor.fix.resolve.resolver import Changes
from envdoctor.fix.search.bisection import first_true
from envdoctor.fix.search.candidates import Candidates, Moves, half_years
from envdoctor.fix.search.trials import OutOfAttempts, Trial, Trials
from envdoctor.fix.search.verifiers import Verifier
from envdoctor.plans.limits import Limits

MAX_FAULTS = 8  # that are followed one behind the other
MAX_BOUNDARIES = 3  # changes of the failure that are followed along one package's releases, or along the days


class Search:
    def __init__(self, trials: Trials, limits: Limits, releases: Releases, verify: Verifier) -> None:
        self._trials, self._limits, self._releases, self._verify = trials, limits, releases, verify
        self._followed: set[object] = set()
        self._reached: list[Trial] = []  # the failures at which following came to an end
        self._known: dict[Changes, Candidates] = {}
        self.suspects: list[str] = []  # of all the failures that were looked at, in the order met

    def solve(self, start: Trial, *, guess: bool = True) -> Trial | None:
        """Return a trial that passes. Without `guess`, only what the causes call for is tried."""
        if start.failure is None:
            return start
        try:
            return next(filter(None, self._results(start, guess)), None)
        except OutOfAttempts:
            return None

    def _results(self, start: Trial, guess: bool) -> Iterator[Trial | None]:
        seen = {_signature(start)}
        for moves in self._candidates(start).evident():
            step = self._step(start, moves)
            if guess and step and step.failure and start.failure and step.failure.signature == start.failure.signature:
                # The newest release of a missing package may not fit. An earlier one disturbs least.
                for name in sorted(_added(step) - _added(start))[:1]:
                    yield self._by_release(step, self._candidates(step), name)
            yield self._follow(step, seen, guess)
        if not guess:
            return
        # Where the evident moves ended in another failure, that may be the next fault, or one that they caused.
        # Installing what was missing causes none, and no other version of the rest could take its place.
        further = self._reached[:1]
        has_added = further and _added(further[0]) != _added(start)
        self._trials.furthest = further[0] if has_added else None
        for trial in [*further, start] if has_added else [start, *further]:
            yield from self._guesses(trial)

    def _guesses(self, start: Trial) -> Iterator[Trial | None]:
        candidates, seen = self._candidates(start), {_signature(start)}
        if candidates.may_guess:
            for moves in candidates.dated():
                yield self._follow(self._step(start, moves), seen)
            for name in candidates.suspects[:1]:
                yield self._by_release(start, candidates, name)
            days, names = half_years(), candidates.everything()
            yield self._scan(start, len(days), lambda at: candidates.as_of(days[at], names), exact=False)
            for name in candidates.suspects[1:]:
                yield self._by_release(start, candidates, name)
        for moves in candidates.upgrades():
            yield self._follow(self._step(start, moves), seen)

    def _follow(self, trial: Trial | None, seen: Iterable[Hashable], guess: bool = True) -> Trial | None:
        """Go on from fault to fault for as long as each is a new one. Return the trial that passes, if any."""
        seen = set(seen)
        for _ in range(MAX_FAULTS):
            if trial is None or trial.failure is None:
                return trial
            if _signature(trial) in seen or (trial.changes, guess) in self._followed:
                return None
            self._followed.add((trial.changes, guess))
            seen.add(_signature(trial))
            candidates = self._candidates(trial)
            dated = candidates.dated() if guess and candidates.may_guess else ()
            steps = (self._step(trial, moves) for moves in itertools.chain(candidates.evident(), dated))
            following = next((step for step in steps if step and _signature(step) not in seen), None)
            self._reached += [trial] if following is None else []
            trial = following
        return trial if trial and trial.failure is None else None

    def _by_release(self, start: Trial, candidates: Candidates, name: str) -> Trial | None:
        earlier = candidates.earlier_releases(name)
        return self._scan(start, len(earlier), earlier.__getitem__, exact=True)

    def _scan(self, start: Trial, count: int, moves_at: Callable[[int], Moves | None], *, exact: bool) -> Trial | None:
        """Go back along releases or days in doubling steps until the failure changes, and bisect to that point.

        Too far back, a program fails for other reasons, so only the nearest change is followed. With `exact`, the
        nearest point that passes is sought, and otherwise any.
        """

        @cache
        def at(position: int) -> Trial | None:
            moves = moves_at(position)
            return None if moves is None else self._attempt((*start.moves, *moves))

        seen = [_signature(start)]
        passed: list[Trial] = []

        def differs(position: int) -> bool:
            if passed and not exact:
                return True
            trial = at(position)
            passed.extend(filter(None, [_if_passed(trial)]))
            return trial is None or _signature(trial) != seen[-1]

        position = -1
        for _ in range(MAX_BOUNDARIES):
            position = first_true(differs, position + 1, count)
            if passed:
                return passed[-1]
            boundary = at(position) if position < count else None
            if boundary is None:
                return None
            if result := self._follow(boundary, seen):
                return result
            seen.append(_signature(boundary))
        return None

    def _step(self, trial: Trial, moves: Moves | None) -> Trial | None:
        return self._attempt((*trial.moves, *moves)) if moves else None

    def _attempt(self, moves: Moves) -> Trial | None:
        """A quarter of the attempts is kept for making the plan small."""
        return self._trials.attempt(moves, self._verify, reserve=self._trials.limit // 4)

    def _candidates(self, trial: Trial) -> Candidates:
        if trial.failure and trial.changes not in self._known:
            diagnosis = trial.failure.diagnose()
            self.suspects += diagnosis.suspects
            self._known[trial.changes] = Candidates(
                trial, diagnosis, self._trials.resolver, self._limits, self._releases
            )
        return self._known[trial.changes]


def _signature(trial: Trial) -> Hashable:
    """A package that was missing may fail in the same words when it is there but does not fit."""
    return (trial.failure.signature, _added(trial)) if trial.failure else None


def _added(trial: Trial) -> frozenset[str]:
    """Return the packages that were installed because they were missing."""
    missed = {move.name for move in trial.moves if move.verb == "install" and move.reason in ("evidence", "project")}
    return frozenset(change.name for change in trial.changes if change.old is None and change.name in missed)


def _if_passed(trial: Trial | None) -> Trial | None:
    return trial if trial and trial.failure is None else None
