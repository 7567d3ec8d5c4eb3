"""Moves: what the search asks of the resolver, which turns them into exact changes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from envdoctor.model.fixes import Action, Fix, Install, Reinstall, Remove, Upgrade
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.versions import normalize, parse_version
from envdoctor.util.records import frozen

MAX_OPTIONS = 6  # of one finding's fix


class Impossible(Exception):
    """These moves cannot be made, or must not be. The message says why."""


class Unreachable(Exception):
    """An index gave no answer, or refused the login. The message is the installer's."""

    own_index = False  # it may be only a framework's own index, which other candidates do not need


@frozen
class Move:
    """Bring a package into a range. A "limit" holds only if something else brings the package in."""

    name: str  # normalised
    specifier: str = ""
    verb: Literal["install", "limit", "reinstall", "remove"] = "install"
    extras: tuple[str, ...] = ()
    index: str | None = None
    url: str | None = None
    conda: str | None = None  # conda's match spec, where no range of pip's can say it
    # "user": --install asked for it. "project": its files do. "guess": a nearer release may work too.
    reason: Literal["user", "project", "last-good", "evidence", "bisection", "guess"] = "evidence"

    @property
    def requirement(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras} @ {self.url}" if self.url else f"{self.name}{extras}{self.specifier}"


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
        if not isinstance(action, Install | Upgrade | Reinstall | Remove):
            return None
        package = snapshot.package(action.package) or next(
            (one for one in snapshot.packages if one.name == action.package), None
        )
        name = package.key if package else normalize(action.package)
        if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]*", name) or not (package or isinstance(action, Install)):
            return None
        if isinstance(action, Install):
            if not ranges.is_valid(action.specifier):
                return None
            moves.append(Move(name, action.specifier, "install", action.extras, action.index, conda=action.conda))
        elif isinstance(action, Upgrade):
            version = parse_version(package.python_version if package else None)
            moves.append(Move(name, f">{version.public}" if version else "", reason="guess"))
        elif isinstance(action, Reinstall):
            if action.rebuild:
                return None
            moves.append(Move(name, verb="reinstall"))
        else:
            copies = [one for one in snapshot.packages if one.key == name and action.location in (None, one.location)]
            if any(one.place != "environment" for one in copies):
                return None
            moves.append(Move(name, verb="remove"))
    return tuple(moves)
