"""Joins each failed import to the finding that predicted it, so that it is reported once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from envdoctor.engine.explain.verdict import GPU_SUBJECTS
from envdoctor.engine.import_tests.failures import FailedTest
from envdoctor.model.causes import Cause, files_cause
from envdoctor.model.findings import PROJECT, SEVERITIES, Finding
from envdoctor.model.import_tests import FailedImport
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.text import unique


def join_failures(snapshot: Snapshot, attempts: Iterable[FailedImport], findings: list[Finding]) -> list[Finding]:
    findings, shown = list(findings), []
    for tests, observed in _by_cause(snapshot, attempts):
        ranks = {index: _match_score(finding, tests, observed) for index, finding in enumerate(findings)}
        best = max(ranks, key=lambda index: ranks[index], default=None)
        if best is None or not ranks[best]:
            shown.append(observed)
        elif _stands_alone(findings[best], tests, observed):
            findings[best] = confirmed(findings[best], observed)
        else:
            findings[best], observed = _linked(findings[best], observed)
            shown.append(observed)
    return [*findings, *shown]


def _by_cause(snapshot: Snapshot, attempts: Iterable[FailedImport]) -> list[tuple[list[FailedTest], Finding]]:
    """Group the failures: twelve packages that fail on one line of a thirteenth are one finding."""
    groups: dict[object, list[tuple[FailedTest, Finding]]] = {}
    for attempt in attempts:
        test = FailedTest(attempt, snapshot)
        if finding := test.finding():
            cause = (finding.rule, finding.message) if test.has_cause else (test.frames[-1:], test.packages[0])
            groups.setdefault((cause, attempt.role == "kernel"), []).append((test, finding))
    joined = []
    for group in groups.values():
        group.sort(key=lambda pair: (SEVERITIES.index(pair[1].severity), len(pair[0].packages)))
        first = group[0][1]
        affects = unique(name for _, finding in group for name in finding.affects if name not in first.subjects)
        joined.append(([test for test, _ in group], replace(first, affects=affects)))
    return joined


def _predicts(finding: Finding, tests: list[FailedTest]) -> bool:
    return any(test.attempt.name in finding.modules and test.attempt.role != "kernel" for test in tests)


def is_bad_setting_of(package: str, finding: Finding) -> bool:
    """Whether a variable or a limit is known to stop the package."""
    is_setting = any(cause.kind == "setting" for cause in finding.causes)
    return is_setting and finding.severity == "error" and package in finding.affects


def _match_score(finding: Finding, tests: list[FailedTest], observed: Finding) -> int:
    """How well a finding from the files explains the failure; 0 if it does not."""
    test, subjects = tests[0], set(finding.subjects)
    if test.attempt.role == "kernel":
        if is_bad_setting_of(test.attempt.owner, finding):
            return 2
        about_gpu = not GPU_SUBJECTS.isdisjoint(subjects)
        return int(about_gpu and test.attempt.owner in subjects and finding.at_least("warning"))
    if _predicts(finding, tests):
        return 6 if finding.severity == "error" else 5
    if not GPU_SUBJECTS.isdisjoint(subjects) and GPU_SUBJECTS.isdisjoint(observed.subjects):
        return 0
    suspects = {*observed.subjects, test.packages[0]} - {PROJECT}
    if len(subjects & {*suspects, *test.packages}) > 1 and subjects & suspects:
        return 4 if finding.severity == "error" else 3
    if any(files_cause(name) in finding.causes for name in suspects) and finding.at_least("warning"):
        return 3
    if finding.severity == "error" and subjects & suspects and (not test.has_cause or finding.rule == observed.rule):
        return 2
    # Where the message names no cause, something known to be wrong with the package that raised is likeliest.
    if not test.has_cause and test.packages[0] in finding.subjects[:1] and test.packages[0] != PROJECT:
        return int(finding.at_least("warning"))
    return 0


def _stands_alone(finding: Finding, tests: list[FailedTest], observed: Finding) -> bool:
    """Whether the finding needs no second one: the files show the cause more exactly than a message can."""
    return not finding.declared and (finding.at_least(observed.severity) or _predicts(finding, tests))


def confirmed(finding: Finding, observed: Finding) -> Finding:
    """Add the real failure as evidence. A note stays a note: it expected the failure, and found it harmless."""
    raised = finding.severity == "warning" and observed.severity == "error"
    tried = any(line.label == "tried" for line in finding.evidence)
    return replace(
        finding,
        severity="error" if raised else finding.severity,
        evidence=finding.evidence if tried else (*finding.evidence, observed.evidence[0]),
        affects=unique(name for name in (*finding.affects, *observed.affects) if name not in finding.subjects),
    )


def _linked(finding: Finding, observed: Finding) -> tuple[Finding, Finding]:
    """Give both a common cause, so that merging joins them. The fix comes from the files."""
    causes = finding.causes or (Cause("import-test", (finding.rule, finding.message)),)
    fix = finding.fix if finding.fix and finding.fix.actions else observed.fix
    return replace(finding, causes=causes), replace(observed, causes=causes, fix=fix)
