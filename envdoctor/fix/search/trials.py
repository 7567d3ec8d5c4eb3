"""Tries candidates: resolves their moves, and has a verifier test the result. Attempts are counted and bounded."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from envdoctor.fix.resolve.installers import InstallerError
from envdoctor.fix.resolve.moves import Impossible, Unreachable
from envdoctor.fix.resolve.resolver import Changes, Resolver
from envdoctor.fix.search.verifiers import Failure, Verifier
from envdoctor.plans.moves import Move
from envdoctor.util.records import frozen
from envdoctor.util.text import listed


@frozen
class Trial:
    moves: tuple[Move, ...]
    changes: Changes
    failure: Failure | None  # None: it passed


class OutOfAttempts(Exception):
    """The limit of attempts is reached."""


class Trials:
    def __init__(self, resolver: Resolver, limit: int, progress: Callable[[str], None]) -> None:
        self.resolver, self.limit = resolver, limit
        self.progress = progress
        self.outcomes: dict[Changes, Failure | None] = {}  # of each attempt, by its last verifier
        self.refusals: list[str] = []  # why candidates were not tried
        self.unreachable: str | None = None  # why an index gave no answer
        self.offline = False  # it was not only a framework's own index
        self.furthest: Trial | None = None  # how it fails once the missing packages are there
        self.exhausted = False
        self.cut_short = False  # a plan was not made as small as it might be

    def attempt(self, moves: Sequence[Move], verify: Verifier, *, reserve: int = 0) -> Trial | None:
        """Return `None` if the moves cannot be made. Raises `OutOfAttempts` when only `reserve` are left."""
        try:
            changes = self.resolver.resolve(moves)
            new = bool(changes) and changes not in self.outcomes
            if new and len(self.outcomes) >= self.limit - reserve:
                self.exhausted = True
                raise OutOfAttempts
            if new:
                self.progress(f"attempt {len(self.outcomes) + 1}: {describe(changes)}")
            failure = verify(changes)
        except (Impossible, InstallerError) as error:
            self.refusals.append(str(error))
            return None
        except Unreachable as error:
            if not error.own_index:
                raise
            self.unreachable = str(error)
            return None
        if new:
            self.progress(f"  {failure.summary}" if failure else "  works")
        if changes:
            self.outcomes[changes] = failure
        return Trial(tuple(moves), changes, failure)


def describe(changes: Changes) -> str:
    return listed([f"{change.name} {change.new}" if change.new else f"no {change.name}" for change in changes], 4)
