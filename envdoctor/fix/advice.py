"""What the user must do that `fix` does not: lines for the project's files, and commands of other tools."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from envdoctor.fix.resolve.moves import merged
from envdoctor.fix.resolve.releases import Releases
from envdoctor.fix.resolve.resolver import Changes
from envdoctor.model.fixes import Change, Plan
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands import write_commands
from envdoctor.plans.limits import Limits
from envdoctor.plans.moves import Move
from envdoctor.specs import ranges
from envdoctor.specs.requirements import parse_requirement
from envdoctor.specs.versions import parse_version, satisfies, series_of


def refusal_of(snapshot: Snapshot) -> str | None:
    """Return why envdoctor does not change this environment at all."""
    interpreter = snapshot.interpreter
    if interpreter.fault:
        return "its Python does not start"
    if interpreter.kind == "system" or (interpreter.externally_managed and interpreter.kind != "pixi"):
        return "this Python belongs to the system or is externally managed; make a virtual environment"
    if not os.access(interpreter.prefix or "", os.W_OK):
        return f"you may not write to {interpreter.prefix}"
    return None


def requirement_lines(moves: Sequence[Move], changes: Changes, releases: Releases) -> tuple[str, ...]:
    """Return the lines that keep a new install of the project on the side of each change that works."""
    changed = {change.name: change for change in changes}
    lines = []
    for move in merged(move for move in moves if move.reason != "user"):
        change = changed.get(move.name)
        if change is None or move.verb != "install" or move.reason in ("user", "project"):
            continue
        old, new = parse_version(change.old), parse_version(change.new)
        if new is None:
            continue
        if old and new > old:
            lines.append(f"{move.name}>={new.public}")
        elif ("<=" in move.specifier or move.reason == "last-good") and not (old and series_of(old) == series_of(new)):
            lines.append(f"{move.name}<{releases.series_after(move.name, new)}")
        else:
            lines.append(move.requirement)
    return tuple(sorted(lines))


def requirements_file(snapshot: Snapshot) -> str | None:
    return next((file.path for file in snapshot.project_files if file.format != "lock"), None)


def leaves_the_lock(snapshot: Snapshot, changes: Changes, limits: Limits) -> bool:
    """Return whether a lock file owns the environment, and the changes go anywhere but back to it."""
    if snapshot.interpreter.managed_project is None:
        return False

    def locked(name: str) -> str:
        return next((line.specifier for line in limits.declared.get(name, ()) if line.kind == "locked"), "")

    moved = [change for change in changes if change.new and change.new != change.old]
    back = (ranges.exact(locked(c.name)) and satisfies(c.new, locked(c.name)) for c in moved)
    return snapshot.interpreter.kind == "pixi" or not all(back)


def lock_command(snapshot: Snapshot, lines: Sequence[str]) -> tuple[str, ...]:
    """Return the command that records the lines in the project's files, and installs them."""
    wanted = filter(None, map(parse_requirement, lines))
    changes = [Change("install", one.name, snapshot.package(one.name), one.specifier, one.extras) for one in wanted]
    changes = [replace(c, conda=c.package.name) if c.package and c.package.manager == "conda" else c for c in changes]
    return write_commands(Plan(tuple(changes)), snapshot)
