"""The moves that findings call for, and how those of one candidate are put together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envdoctor.model.fixes import Action, Fix, Install, Reinstall, Remove
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.errors import Refused
from envdoctor.plans.moves import Move, PackageAction, move_of
from envdoctor.specs import ranges

MAX_OPTIONS = 6  # of one finding's fix


class Impossible(Exception):
    """These moves cannot be made, or must not be. The message says why."""


class Unreachable(Exception):
    """An index gave no answer, or refused the login. The message is the installer's."""

    own_index = False  # it may be only a framework's own index, which other candidates do not need


def merged(moves: Iterable[Move]) -> tuple[Move, ...]:
    """Return one move for each package. A later one narrows an earlier one, or else replaces it."""
    found: dict[str, Move] = {}
    for move in moves:
        earlier = found.get(move.name)
        if earlier and {earlier.verb, move.verb} <= {"install", "limit"}:
            if ranges.overlap(earlier.specifier, move.specifier):
                move = replace(
                    move,
                    specifier=ranges.intersect(earlier.specifier, move.specifier),
                    verb="install" if "install" in (earlier.verb, move.verb) else "limit",
                    extras=tuple(sorted({*earlier.extras, *move.extras})),
                    index=move.index or earlier.index,
                    url=earlier.url,
                    reason="user" if earlier.reason == "user" else move.reason,
                )
            elif earlier.reason == "user":
                raise Impossible(f"you asked for {earlier.requirement}")
            elif earlier.verb == "install":
                move = replace(move, verb="install", extras=earlier.extras, index=earlier.index)
        elif earlier and earlier.reason == "user":
            raise Impossible(f"you asked for {earlier.requirement}")
        found[move.name] = move
    return tuple(found.values())


def options_of(fix: Fix | None) -> list[tuple[Action, ...]]:
    """Return the sets of actions that a fix offers, the best first."""
    return list(_options(fix))[:MAX_OPTIONS] if fix else []


def _options(fix: Fix) -> Iterator[tuple[Action, ...]]:
    if parts := [options for part in fix.parts if (options := options_of(part))]:
        for rank in range(max(map(len, parts))):
            yield tuple(action for options in parts for action in options[min(rank, len(options) - 1)])
    elif fix.actions:
        yield fix.actions
    for alternative in fix.alternatives:
        yield from _options(alternative)


def moves_of(actions: Iterable[Action], snapshot: Snapshot) -> tuple[Move, ...] | None:
    """Return `None` if an action is not one for an installer: it needs root, a variable or a compiler."""
    moves = []
    for action in actions:
        if not isinstance(action, PackageAction) or (isinstance(action, Reinstall) and action.rebuild):
            return None
        try:
            move, package = move_of(action, snapshot)
        except Refused:
            return None
        if move.url or (package is None and not isinstance(action, Install)):  # only the user's indexes are asked
            return None
        if isinstance(action, Remove):
            copies = (
                one for one in snapshot.packages if one.key == move.name and action.location in (None, one.location)
            )
            if any(one.place != "environment" for one in copies):
                return None
        moves.append(move)
    return tuple(moves)
