"""The needs that count in a snapshot, and the finding for one that is not met. The checks of each kind share these."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envdoctor.data.needs import needs_of as needs_of
from envdoctor.engine.checks.calls.findings import placed
from envdoctor.model.calls import CallCondition
from envdoctor.model.findings import Finding
from envdoctor.model.needs import Need
from envdoctor.model.snapshot import Snapshot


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
