"""What one simulated Python has found, as plain records, and how several such outcomes become one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from typing import NamedTuple

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import BrokenRoot, ImportFault, Root
from envdoctor.util.records import frozen


class Importer(NamedTuple):
    """Somebody who imports a top-level module from outside the environment, or a part of it."""

    module: str
    owner: str | None
    fails: bool


@frozen
class Outcome:
    roots: tuple[Root, ...] = ()
    faults: Mapping[ImportFault, ImportFault] = field(default_factory=dict)  # as raised, and as reported
    imported: frozenset[str] = frozenset()  # failing modules that another owner imports without a guard
    importers: frozenset[Importer] = frozenset()
    outside: frozenset[str] = frozenset()  # the top-level modules that came from outside the environment
    scripts: int = 0
    modules: int = 0

    def reported_faults(self) -> tuple[ImportFault, ...]:
        return tuple(
            replace(fault, roots=tuple(replace(root, imported=root.module in self.imported) for root in fault.roots))
            for fault in self.faults.values()
        )


def joined(outcomes: Sequence[Outcome], *, by_owner: bool) -> Outcome:
    """With `by_owner`, packages come in the order of their names, whichever Python imported them."""
    faults: dict[ImportFault, ImportFault] = {}
    for raised, fault in (item for outcome in outcomes for item in outcome.faults.items()):
        first = faults.setdefault(raised, fault)
        broken = dict.fromkeys((*first.roots, *fault.roots))
        faults[raised] = replace(first, roots=tuple(sorted(broken, key=_rank) if by_owner else broken))
    roots = [root for outcome in outcomes for root in outcome.roots]
    if by_owner:
        roots.sort(key=lambda root: root.owner)
        faults = dict(sorted(faults.items(), key=lambda item: _rank(item[1].roots[0])))
    return Outcome(
        tuple(roots),
        faults,
        frozenset().union(*(outcome.imported for outcome in outcomes)),
        frozenset().union(*(outcome.importers for outcome in outcomes)),
        frozenset().union(*(outcome.outside for outcome in outcomes)),
        sum(outcome.scripts for outcome in outcomes),
        sum(outcome.modules for outcome in outcomes),
    )


def _rank(root: BrokenRoot) -> tuple[bool, bool, str]:
    return root.role in ("part", "submodule"), root.owner == PROJECT, root.owner
