"""Findings: what is wrong, the evidence, and the fix."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Literal

from envdoctor.model.causes import Cause
from envdoctor.model.fixes import Fix
from envdoctor.model.location import Location
from envdoctor.util.records import frozen

Severity = Literal["error", "warning", "note"]
Verdict = Literal["environment", "not-environment", "unknown"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")  # most severe first
MAX_SUBJECTS = 5
PROJECT = "project"  # the subject, and the owner, of the user's own files


@frozen
class Evidence:
    """One line that supports a finding."""

    label: str  # a short word such as "needs" or "found", aligned in the terminal; may be empty
    text: str
    location: Location | None = None  # the line that it speaks of

    def __str__(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


@frozen
class UnmetRequirement:
    required_by: str  # a subject
    name: str  # the subject that is missing or has the wrong version
    message: str


@frozen
class Finding:
    rule: str
    severity: Severity
    subjects: tuple[str, ...]  # what someone would change to fix it
    message: str
    _: KW_ONLY
    evidence: tuple[Evidence, ...] = ()
    fix: Fix | None = None
    affects: tuple[str, ...] = ()  # packages that fail because of it, but need no change
    sources: tuple[str, ...] = ()  # the rule's own are added by the engine
    where: tuple[str, ...] = ()  # the resolutions or machines that it holds for; empty for all
    location: Location | None = None  # the project's own line: the pin, the import or the call
    # The rest steers merging (see engine/findings/merge.py) and is not part of the JSON.
    causes: tuple[Cause, ...] = ()  # findings that share one are merged
    symptom_of: tuple[Cause, ...] = ()  # folded into a finding that has one of these causes, if there is one
    modules: tuple[str, ...] = ()  # the modules predicted to fail: importing them all overrules the finding
    declared: bool = False  # its only evidence is a broken declaration, such as a version pin
    unmet: tuple[UnmetRequirement, ...] = ()  # the broken declarations, where they are requirements

    def at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) <= SEVERITIES.index(severity)


@frozen
class Skipped:
    """Something that could not be checked."""

    check: str
    reason: str
    crashed: bool = False  # a bug of ours: exit status 2
    essential: bool = False  # it is what the user asked about, so the exit status is not 0


@frozen
class Ignored:
    """A finding that the settings or a baseline set aside."""

    finding: Finding
    reason: str
