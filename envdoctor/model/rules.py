"""A rule as the reference shows it."""

from __future__ import annotations

from envdoctor.model.findings import Severity
from envdoctor.util.records import frozen


@frozen
class RuleEntry:
    id: str
    area: str
    title: str
    about: str
    severity: Severity | None  # None where it depends on the evidence
    when: tuple[str, ...]  # in words; empty for a computed check
    unless: tuple[str, ...]
    fixes: tuple[str, ...]  # the first choice, then the others
    sources: tuple[str, ...]
