"""Turns a failed import into a finding, whose cause is named as `explain` would name it."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property

from envdoctor.engine.explain.context import Confidence, Diagnosis, LogContext
from envdoctor.engine.explain.verdict import analyse_log
from envdoctor.model.causes import pair_cause
from envdoctor.model.findings import PROJECT, Evidence, Finding, Severity
from envdoctor.model.fixes import Fix, Upgrade
from envdoctor.model.import_tests import FailedImport
from envdoctor.model.imports import STDLIB
from envdoctor.model.log import Frame
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.records import frozen
from envdoctor.util.text import listed, unique

MAX_QUOTE = 300

_NO_MODULE = re.compile(r"No module named '?(\w[\w.]*)")
_ASKS_FOR_INSTALL = re.compile(r"(?i)pip3? install|not installed|please install|must be installed|requires? the")
_ASKS_FOR_SETTING = re.compile(r"DISPLAY|(?i:display|api.?key|credential|environment variable|not configured)")


@frozen
class FailedTest:
    """One failed import, and what its output shows."""

    attempt: FailedImport
    snapshot: Snapshot

    @cached_property
    def context(self) -> LogContext:
        return LogContext(self.attempt.log, self.snapshot)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        return analyse_log(self.context).primary if self.attempt.ending != "hung" and self.attempt.log.lines else None

    @cached_property
    def frames(self) -> tuple[Frame, ...]:
        """Outermost first, with those of an exception's causes after its own."""
        log = self.attempt.log
        if self.attempt.ending != "raised":
            frames = log.crash.stack if log.crash else ()
        else:
            first = max((n for n, failure in enumerate(log.failures) if not failure.link), default=0)
            frames = tuple(frame for failure in reversed(log.failures[first:]) for frame in failure.frames)
        return tuple(frame for frame in frames if not frame.path.startswith("<"))

    @cached_property
    def packages(self) -> tuple[str, ...]:
        """The packages whose code was running, innermost first."""
        known = [n for n in self.context.owners.in_stack(self.frames) if n == PROJECT or self.snapshot.has(n)]
        # The source of an editable install lies outside site-packages, like the project's.
        package = self.snapshot.package(self.attempt.owner)
        own = [package.key if name == PROJECT and package and package.editable else name for name in known]
        return unique((*own, self.attempt.owner))

    @cached_property
    def error_text(self) -> str:
        log = self.attempt.log
        if self.attempt.ending == "hung":
            return "it made no progress, and was stopped"
        if self.attempt.ending == "raised" and log.failures:
            last = log.failures[-1]
            return " ".join(f"{last.kind}: {last.message}".split()).rstrip(":")[:MAX_QUOTE]
        return " ".join(log.lines[-2:] if log.crash is None else log.lines[-1:])[:MAX_QUOTE]

    @property
    def has_cause(self) -> bool:
        """Whether the output tells more than that the import fails."""
        found = self.diagnosis.finding if self.diagnosis and self.diagnosis.confidence > Confidence.LOW else None
        if found and found.rule in ("missing-name", "changed-api"):  # cffi's `lib` is no package's name
            return all(_is_real(name, self.snapshot) or name in (PROJECT, STDLIB) for name in found.subjects)
        return found is not None

    @property
    def evidence(self) -> Evidence:
        return Evidence("tried", f"{self.attempt.statement[:MAX_QUOTE]} → {self.error_text}")

    def finding(self) -> Finding | None:
        """Return the finding, or `None` for an optional module that only lacks its optional dependency."""
        severity = _severity(self)
        if severity is None:
            return None
        found = self.diagnosis.finding if self.diagnosis and self.has_cause else None
        base = _with_real_subjects(self, found) if found else _plain_finding(self)
        place = [Evidence("in", frame.path.rpartition("-packages/")[2]) for frame in self.frames[-1:]]
        evidence = unique([self.evidence, *([line for line in base.evidence if line.label != "log"] or place)])
        affects = tuple(name for name in self.packages if name not in (*base.subjects, PROJECT))
        finding = replace(base, severity=severity, evidence=evidence, affects=affects)
        if after := self.attempt.works_after:
            message = f"{self.attempt.statement} fails on its own, and works after importing {listed(after)}."
            return replace(finding, message=message, fix=Fix(f"Import {listed(after)} first."))
        return finding


def _plain_finding(test: FailedTest) -> Finding:
    attempt, culprit = test.attempt, test.packages[0]
    if attempt.role == "kernel":
        message = f"{test.snapshot.label(attempt.owner)} cannot run a small computation on the GPU."
        fix = Fix(f"Check that nvidia-smi works, and that this build of {attempt.owner} is for this driver and GPU.")
        return Finding("kernel-failed", "error", (attempt.owner, "gpu", "driver"), message, fix=fix)
    where = "" if culprit == attempt.owner else f" in {test.context.label(culprit)}"
    what = f"An import of {attempt.name}" if attempt.role in ("script", "later") else attempt.statement
    if attempt.ending == "hung":
        fix = Fix("Find what that line waits for: most often a lock, the network or the GPU's driver.")
        return Finding("import-hangs", "error", (culprit,), f"{what} hangs{where}.", fix=fix)
    crash = attempt.log.crash
    how = "fails" if attempt.ending == "raised" else f"dies of {crash.signal}" if crash else "ends the process"
    hinted = test.diagnosis.finding.subjects if test.diagnosis and test.diagnosis.finding else ()
    subjects = unique((culprit, *(name for name in hinted if _is_real(name, test.snapshot))))
    if test.diagnosis and test.diagnosis.verdict == "not-environment":
        fix = Fix(test.diagnosis.conclusion)
    elif _ASKS_FOR_SETTING.search(test.error_text) or _lacks_something(test) or not test.snapshot.has(culprit):
        fix = Fix("Install or set what the error message asks for.")
    else:
        summary = f"Upgrade {culprit}, or downgrade its dependencies to versions released around the same date."
        fix = Fix(summary, (Upgrade(culprit),))
    causes = (pair_cause(*subjects),) if len(subjects) == 2 else ()
    return Finding("import-failed", "error", subjects, f"{what} {how}{where}.", fix=fix, causes=causes)


def _with_real_subjects(test: FailedTest, finding: Finding) -> Finding:
    """Correct the log's guesses at subjects with what is known to be installed and set."""
    snapshot = test.snapshot
    unset = [name for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH") if not snapshot.system.variable(name)]
    subjects = tuple(name for name in finding.subjects if name not in unset) or test.packages[:1]
    fix = finding.fix
    if finding.rule in ("missing-name", "missing-module", "changed-api") and fix and not fix.actions:
        importer = subjects[0]
        if len(subjects) > 1 and snapshot.has(importer) and snapshot.has(subjects[1]):
            fix = replace(fix, actions=(Upgrade(importer),))
    return replace(finding, subjects=subjects, fix=fix)


def _is_real(subject: str, snapshot: Snapshot) -> bool:
    return subject in ("user-site", "PYTHONPATH") or bool(snapshot.has(subject))


def _severity(test: FailedTest) -> Severity | None:
    attempt, snapshot = test.attempt, test.snapshot
    if attempt.role == "kernel":
        return None if snapshot.gpu.assumed else "error"
    dependents = [package for package in snapshot.active.values() if attempt.owner in package.all_dependencies]
    is_dependency = any(attempt.owner in package.dependencies for package in dependents)
    if attempt.works_after:
        return "note" if dependents or attempt.role == "side" else "warning"
    if attempt.role in ("main", "side") and any(
        _is_helper_of(package, attempt.owner, snapshot) for package in dependents
    ):
        return "note"
    if _lacks_something(test):
        return _severity_of_absence(test, is_dependency)
    innermost = test.packages[0]
    if _ASKS_FOR_SETTING.search(test.error_text) and not test.has_cause:
        return "warning" if attempt.role == "main" and not is_dependency else "note"
    if innermost == PROJECT and not test.has_cause and not attempt.log.crash:
        return "note"  # the user's own code, which may need its arguments or its data
    if attempt.role in ("main", "script"):
        return "error"
    if attempt.role == "later":
        return "warning"
    if attempt.owner == STDLIB:
        return "error" if attempt.log.load_errors else "note"
    # Another part of a package counts where installed packages disagree with each other.
    named = test.diagnosis.finding.subjects if test.diagnosis and test.diagnosis.finding and test.has_cause else ()
    if not any(name != attempt.owner and snapshot.has(name) for name in (innermost, *named)):
        return "note"
    return "error" if attempt.role == "lazy" else "warning"


def _is_helper_of(package: Package, name: str, snapshot: Snapshot) -> bool:
    """Whether `name` is a part of a package that imports well, as tensorflow-io-gcs-filesystem is of tensorflow.

    Only that package imports it, when it has prepared the process, so a failure on its own says little.
    """
    worked = snapshot.import_tests.worked if snapshot.import_tests else ()
    return name.startswith(f"{package.key.partition('-')[0]}-") and any(one in worked for one in package.modules)


def _severity_of_absence(test: FailedTest, is_dependency: bool) -> Severity | None:
    """Return the severity of a missing dependency. If a dependent needs it too, that import is the error."""
    attempt, snapshot = test.attempt, test.snapshot
    rule = test.diagnosis.finding.rule if test.diagnosis and test.diagnosis.finding else None
    if attempt.role in ("side", "lazy", "later"):
        return None
    if attempt.role == "script":
        chosen = snapshot.imports is not None and snapshot.imports.program is not None
        return "error" if chosen or test.packages[0] != PROJECT else "warning"
    if rule == "no-gpu":
        return "error" if snapshot.gpu.required else "note"
    return "note" if is_dependency else "error"


def _lacks_something(test: FailedTest) -> bool:
    """Whether a package or a system's library is absent, rather than incompatible with another."""
    snapshot, log = test.snapshot, test.attempt.log
    found = test.diagnosis.finding if test.diagnosis else None
    if found and found.rule in ("no-gpu", "missing-library", "cuda-library-missing"):
        return sum(bool(snapshot.has(name)) for name in found.subjects) < 2 and len(found.subjects) > 1
    if test.attempt.ending != "raised" or not log.failures:
        return False
    if absent := [*_NO_MODULE.finditer("\n".join(failure.message for failure in log.failures[-3:]))]:
        return not snapshot.has(test.context.owners.of_module(absent[-1][1]))
    return not test.has_cause and bool(_ASKS_FOR_INSTALL.search(test.error_text))
