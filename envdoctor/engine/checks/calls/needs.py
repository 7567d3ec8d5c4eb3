"""The needs that count in a snapshot, and the finding for one that is not met. The checks of each kind share these."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envdoctor.data.needs import need_rows, ordinary_needs
from envdoctor.engine.checks.calls.findings import placed
from envdoctor.model.calls import CallCondition
from envdoctor.model.findings import Finding
from envdoctor.model.needs import Need
from envdoctor.model.snapshot import Snapshot


def needs_of(snapshot: Snapshot, *kinds: str, gpu: bool | None = None) -> list[Need]:
    """Return the needs of these kinds, the surest first.

    `gpu` says whether a program's own test, such as `torch.cuda.is_available()`, would find one. If that is
    unknown, the test stays a condition.
    """
    every = (*(snapshot.needs or ()), *_ordinary(snapshot))
    decided = (_given(need, gpu) for need in every if need.kind in kinds)
    return sorted(filter(None, decided), key=lambda need: (len(need.conditions), not need.chain))


def unmet(snapshot: Snapshot, need: Need, finding: Finding, when: str | None = None) -> Finding:
    """Return the finding with the need's place, chain and conditions. An error behind a condition is a warning.

    Its message is a clause, such as "torch.compile finds no C++ compiler". `when` adds a condition, in words.
    """
    conditions = (CallCondition("feature", when), *need.conditions) if when else need.conditions
    return placed(snapshot, replace(need, conditions=conditions), finding)


def once_each(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the most severe finding about each thing: many lines may need the same."""
    seen = set()
    for finding in sorted(findings, key=lambda one: one.severity != "error"):
        if (key := (finding.rule, finding.subjects, finding.causes)) not in seen:
            seen.add(key)
            yield finding


def _ordinary(snapshot: Snapshot) -> Iterator[Need]:
    """With `--for`, a package's ordinary needs count only if the program is that package's own command."""
    imports = snapshot.imports
    for need in ordinary_needs(need_rows(), snapshot.version, snapshot.system.variable):
        if imports is None or imports.program is None or imports.program.partition(".")[0] == need.package:
            yield need


def _given(need: Need, gpu: bool | None) -> Need | None:
    if gpu is None:
        return need
    true, false = ("gpu", "no-gpu") if gpu else ("no-gpu", "gpu")
    if any(one.kind == false for one in need.conditions):
        return None
    return replace(need, conditions=tuple(one for one in need.conditions if one.kind != true))
