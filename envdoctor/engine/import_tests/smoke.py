"""Turns a failed smoke test into a finding, or into evidence for the finding that predicted it."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.data.compilers import compiles_cuda
from envdoctor.data.smoke import smoke_tests
from envdoctor.engine.checks.calls.needs import unmet
from envdoctor.engine.import_tests.failures import FailedTest
from envdoctor.engine.import_tests.joining import confirmed, is_bad_setting_of
from envdoctor.model.findings import PROJECT, Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.import_tests import SmokeResult
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.subjects import is_package
from envdoctor.util.text import listed, unique

_OF_NEEDS = ("toolchain", "build-cache", "setting")


def join_smoke_failures(snapshot: Snapshot, results: tuple[SmokeResult, ...], findings: list[Finding]) -> list[Finding]:
    findings = list(findings)
    failed = [(one, FailedTest(one.failure, snapshot)) for one in results if one.failure and not one.is_gpu_computation]
    observed = [(_finding(result, test), test) for result, test in failed]
    for finding, test in sorted(observed, key=lambda pair: pair[0].severity != "error"):
        ranks = [_match_score(one, finding, test) for one in findings]
        if any(ranks):
            best = ranks.index(max(ranks))
            findings[best] = confirmed(findings[best], finding)
        else:
            findings.append(finding)
    return findings


def _finding(result: SmokeResult, test: FailedTest) -> Finding:
    snapshot, known = test.snapshot, smoke_tests().get(result.name)
    found = test.diagnosis.finding if test.diagnosis and test.has_cause else None
    what = f"{result.label} {'hangs' if test.attempt.ending == 'hung' else 'fails'} in a smoke test"
    own = (*(known.subjects if known else ()), *(["cuda-toolkit"] if _builds_cuda(result) else ()))
    if found and result.complaint and set(found.subjects).isdisjoint(own) and all(map(is_package, found.subjects)):
        found = None  # a compiler failed, and the diagnosis is of something else in its output
    if found:
        subjects = unique((*(name for name in found.subjects if name != PROJECT), *result.variables))
        message = f"{what}. {found.message.rstrip('.')}"
        finding = replace(found, subjects=subjects or (result.package,), message=message)
    else:
        subjects = unique((*result.variables, *(own if result.complaint else (result.package, *own))))
        advice = f"Check {listed(result.variables)}." if result.variables else "Install or set what the error asks for."
        finding = Finding("smoke-failed", "error", subjects, what, fix=Fix(advice))
    tried = Evidence("tried", f"{result.title} → {result.complaint}") if result.complaint else test.evidence
    finding = replace(finding, severity="error", evidence=(tried,))
    if result.need:
        return unmet(snapshot, result.need, finding, result.when)
    # Nothing shows that the program computes with this package: it may only come along with another.
    sure = not result.when and (snapshot.imports is None or snapshot.imports.program is None)
    message = f"{snapshot.label(result.package)}: {finding.message}."
    return replace(finding, severity="error" if sure else "warning", message=message)


def _builds_cuda(result: SmokeResult) -> bool:
    return result.need is not None and result.need.kind == "extension" and compiles_cuda(result.need) is not False


def _match_score(finding: Finding, observed: Finding, test: FailedTest) -> int:
    """How well an earlier finding explains the failure; 0 if it does not."""
    shared = set(finding.subjects) & set(observed.subjects)
    about_need = any(cause.kind in _OF_NEEDS for cause in finding.causes)
    same_place = observed.location is not None and finding.location == observed.location
    if not finding.at_least("warning") or finding.declared:
        return 0
    if finding.evidence[:1] == observed.evidence[:1] or (about_need and shared - {test.attempt.owner}):
        return 4 if finding.severity == "error" else 3
    if about_need and same_place and finding.at_least(observed.severity):
        return 2
    if is_bad_setting_of(test.attempt.owner, finding) and not finding.location:
        return 1
    # The package does not even import, so every test of it fails.
    failing = {module.partition(".")[0] for module in finding.modules}
    package = test.snapshot.package(test.attempt.owner)
    return int(finding.severity == "error" and package is not None and not failing.isdisjoint(package.modules))
