"""What taking a change back would do now, when the user may have installed or edited other things since."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from envdoctor.data.requirements import marker_values
from envdoctor.fix.apply.journal import Change
from envdoctor.fix.records import Record, records_in
from envdoctor.model.fixing import FixResult, PackageChange
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import normalize, satisfies
from envdoctor.util.text import listed


def plan_undo(change: Change, snapshot: Snapshot) -> tuple[FixResult, set[str]]:
    """Return the plan to show, and the files that taking the change back must spare."""
    prefix, changes = snapshot.interpreter.prefix or "", change.entry.changes
    records, ours = list(records_in(prefix)), {one.name for one in changes}
    again = [one.name for one in changes if _changed_again(one, records, change.finished)]
    later = [one for one in records if one.name not in ours and _modified(one, one.path) > change.moment]
    users = [package for name in sorted({one.name for one in later}) if (package := snapshot.package(name))]
    needed = _still_needed(changes, users, snapshot)
    kept = {*again, *needed}
    backwards = tuple(one.reversed() for one in changes if one.name not in kept)
    notes = [f"{name} stays, because {user} needs it." for name, user in needed.items()]
    notes += _ranges_broken(backwards, users, snapshot)
    refusal = None
    if not change.finished:  # the environment is half changed, so what can be put back must be
        notes += [f"{name} stays, because it has been installed anew since." for name in again]
    elif again:
        refusal = f"{listed(again)} changed again after the last fix"
    elif edited := [path for one in records if one.name in ours - kept for path in _edited(one, change.moment)]:
        refusal = f"{listed(edited)} would be lost, having been edited after the last fix"
    spared = [*later, *(one for one in (*records, *change.old_records()) if one.name in kept)]
    result = FixResult(prefix, changes=backwards, complete=not refusal, refusal=refusal, notes=tuple(notes), undo=True)
    return result, {path for record in spared for path in record.files()}


def _changed_again(change: PackageChange, records: Sequence[Record], finished: bool) -> bool:
    """Return whether the package is now in a release that this change cannot have left."""
    names = {change.name, normalize((change.conda or "").partition("=")[0])}
    present = [one for one in records if one.name in names and one.version]
    if change.url or any(one.has_version(change.new) for one in present):
        return False
    if finished:
        return bool(present) or change.new is not None
    return bool(present) and not any(one.has_version(change.old) for one in present)


def _still_needed(changes: Collection[PackageChange], users: Sequence[Package], snapshot: Snapshot) -> dict[str, str]:
    """Return the packages that the change added and that these depend on, each with one that needs it."""
    added, waiting = {one.name for one in changes if one.old is None}, list(users)
    needed: dict[str, str] = {}
    for user in waiting:
        for name in sorted((user.dependencies & added) - needed.keys()):
            needed[name] = user.key
            waiting += filter(None, [snapshot.package(name)])
    return needed


def _ranges_broken(backwards: Sequence[PackageChange], users: Sequence[Package], snapshot: Snapshot) -> Iterator[str]:
    restored, values = {one.name: one.new for one in backwards if one.new}, marker_values(snapshot)
    for user in users:
        for line in (one for one in user.requirements if one.name in restored and not one.optional):
            if line.applies(values) is not False and satisfies(restored[line.name], line.specifier) is False:
                yield f"{user.label}, which was installed since, needs {line.name}{line.specifier}."


def _edited(record: Record, since: float) -> Iterator[str]:
    for path, digest in record.files().items():
        if digest.startswith("sha256=") and _modified(record, path) > since:
            now = hashlib.sha256(Path(record.prefix, path).read_bytes()).digest()
            if base64.urlsafe_b64encode(now).decode().rstrip("=") != digest.removeprefix("sha256="):
                yield path


def _modified(record: Record, path: str) -> float:
    full = os.path.join(record.prefix, path)
    return os.path.getmtime(full) if os.path.exists(full) else 0
