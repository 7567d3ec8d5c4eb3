"""The test of a candidate by a check, and what a failed test tells the search."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import Protocol

from envdoctor.fix.resolve.resolver import Changes
from envdoctor.fix.sandbox.layers import Layer, Layers
from envdoctor.fix.search.diagnosis import Diagnosis, diagnosis_of_finding
from envdoctor.model.findings import Finding, Severity
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.logs.excerpt import Excerpt
from envdoctor.util.records import frozen

FaultKey = tuple[str, frozenset[str]]

VARYING = re.compile(r"0x[0-9a-f]+|\S*[/\\]\S*|\d+")  # addresses, paths and numbers


class Doctor(Protocol):
    """The commands `check` and `explain`, with the user's settings."""

    def examine(self, python: str, layer: Layer, program: str | None) -> Snapshot: ...

    def check(self, snapshot: Snapshot) -> Report: ...

    def explain(self, excerpt: Excerpt, snapshot: Snapshot, status: int | None) -> Report: ...


@frozen
class Failure:
    signature: Hashable  # equal for two candidates that fail alike
    summary: str
    diagnose: Callable[[], Diagnosis]  # costs a check, so it waits until it is needed


Verifier = Callable[[Changes], Failure | None]


class Checks:
    """Checks of the environment as it would be after some changes. Each is made once."""

    def __init__(self, doctor: Doctor, layers: Layers, python: str, fail_on: Severity, is_new: bool = False) -> None:
        self.doctor, self.layers = doctor, layers
        self._python, self._fail_on = python, fail_on
        self._is_new = is_new  # then nothing that worked can be broken
        self._reports: dict[tuple[Changes, str | None], Report] = {}

    def remember(self, report: Report, program: str | None) -> None:
        self._reports[(), program] = report

    def report(self, changes: Changes, program: str | None) -> Report:
        if (changes, program) not in self._reports:
            snapshot = self.doctor.examine(self._python, self.layers.real(changes), program)
            # A change of packages is no change of manager, whichever installer laid them out for the trial.
            original = next(iter(self._reports.values())).snapshot.interpreter
            interpreter = replace(
                snapshot.interpreter, manager=original.manager, managed_project=original.managed_project
            )
            snapshot = replace(snapshot, interpreter=interpreter)
            self._reports[changes, program] = self.doctor.check(snapshot)
        return self._reports[changes, program]

    def faults(self, changes: Changes, program: str | None) -> list[Finding]:
        return [finding for finding in self.report(changes, program).findings if finding.at_least(self._fail_on)]

    def verifier(
        self, program: str | None, tolerated: Collection[FaultKey], target: FaultKey | None = None
    ) -> Verifier:
        """Return a test that fails on any fault that is not `tolerated`, and on `target` before the others."""

        def verify(changes: Changes) -> Failure | None:
            report = self.report(changes, program)
            left = [finding for finding in self.faults(changes, program) if key_of(finding) not in tolerated]
            if finding := min(left, key=lambda finding: key_of(finding) != target, default=None):
                signature = key_of(finding), VARYING.sub("", finding.message)
                diagnosis = diagnosis_of_finding(finding, report.snapshot)
                return Failure(signature, finding.message, lambda: diagnosis)
            if not report.complete and self.report((), program).complete:
                return Failure("incomplete", "it cannot be examined", lambda: Diagnosis(report.snapshot, None, ()))
            return None

        return verify

    def nothing_new_since(self, before: Changes) -> Verifier:
        """Return a test that fails on a fault anywhere in the environment that was not there with `before`."""

        def verify(changes: Changes) -> Failure | None:
            if self._is_new or not self.faults(changes, None):
                return None  # which saves the other check
            return self.verifier(None, {key_of(finding) for finding in self.faults(before, None)})(changes)

        return verify


def both(first: Verifier, second: Verifier) -> Verifier:
    return lambda changes: first(changes) or second(changes)


def key_of(finding: Finding) -> FaultKey:
    """Return what stays the same about a fault while versions change."""
    return finding.rule, frozenset(finding.subjects)
