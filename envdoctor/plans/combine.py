"""Combine the steps of one or more fixes into a plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from envdoctor.model.fixes import Change, Plan, Step, changes_in
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.limits import Limits
from envdoctor.plans.releases import capped
from envdoctor.specs import ranges
from envdoctor.specs.versions import satisfies


def combine(steps: Sequence[Step], limits: Limits) -> Plan:
    """Return the plan of these steps: one install for each package, and what the resolver must keep."""
    steps = list(dict.fromkeys(steps))
    changes = _merged(changes_in(steps), limits.snapshot)
    moving = {change.name for change in changes if change.moves}
    installs = [change for change in changes if change.verb == "install" and not change.conda]
    snapshot = limits.snapshot
    outgrown = {
        name for one in installs for name, needed in one.requires if satisfies(snapshot.version(name), needed) is False
    }
    kept = limits.to_keep(installs, moving | outgrown) if installs else {}
    # pip runs after conda, and must not undo what conda has just installed.
    reached = limits.reach([change.name for change in installs])
    kept |= {c.name: c.specifier for c in changes if c.conda and c.moves and c.specifier and c.name in reached}
    return Plan(
        (*changes, *(step for step in steps if not isinstance(step, Change))),
        tuple(kept.items()),
        tuple(_conda_constraints([change for change in changes if change.conda], moving, limits).items()),
    )


def _merged(changes: list[Change], snapshot: Snapshot) -> list[Change]:
    """Return one install for each package. It also restores the files, so it replaces a reinstall."""
    installs: dict[str, Change] = {}
    for change in changes:
        if change.verb == "install" and (first := installs.setdefault(change.name, change)) is not change:
            installs[change.name] = replace(
                first,
                specifier=ranges.intersect(first.specifier, change.specifier),
                extras=tuple(dict.fromkeys((*first.extras, *change.extras))),
                index=first.index or change.index,
                declared_in=first.declared_in and change.declared_in,
            )
    rest = [c for c in changes if c.verb == "remove" or (c.verb == "reinstall" and not _moves(installs.get(c.name)))]
    # In a venv, its own folder comes before the user site, and an install there is the one that counts.
    in_venv = snapshot.interpreter.kind == "venv" or snapshot.interpreter.externally_managed
    return [
        replace(c, package=replace(c.package, place="environment"))
        if in_venv and c.verb != "remove" and c.package and c.package.place == "user-site"
        else c
        for c in (*rest, *(replace(one, specifier=capped(one)) for one in installs.values()))
    ]


def _moves(install: Change | None) -> bool:
    version = install.package.python_version if install and install.package else None
    return install is not None and not satisfies(version, install.specifier)


def _conda_constraints(changes: list[Change], moving: set[str], limits: Limits) -> dict[str, str]:
    """Return the NumPy that conda must keep: its solver does not know what pip's packages were built for."""
    numpy = limits.snapshot.package("numpy")
    installs = [change for change in changes if change.verb == "install"]
    if not installs or numpy is None or numpy.manager != "conda":
        return {}
    held = limits.to_keep(installs, moving)
    exposed = any(pin.required_by.manager == "pip" for pin in limits.on("numpy"))
    return {"numpy": held["numpy"]} if exposed and "numpy" in held else {}
