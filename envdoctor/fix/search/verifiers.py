"""The tests that a candidate must pass in the scratch copy: a check, the user's command, or both."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol, TypeVar

from envdoctor.fix.processes import run_into
from envdoctor.fix.resolve.resolver import Changes
from envdoctor.fix.sandbox.scratch import Scratch
from envdoctor.fix.search.diagnosis import Diagnosis, diagnosis_of, diagnosis_of_finding
from envdoctor.model.findings import Finding, Severity
from envdoctor.model.log import LogFacts
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.logs import read_log
from envdoctor.parsers.logs.excerpt import Excerpt
from envdoctor.parsers.paste import clean_lines
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

T = TypeVar("T")
FaultKey = tuple[str, frozenset[str]]

_VARYING = re.compile(r"0x[0-9a-f]+|\S*[/\\]\S*|\d+")  # addresses, paths and numbers


class Doctor(Protocol):
    """The commands `check` and `explain`, with the user's settings."""

    def examine(self, python: str, variables: Mapping[str, str] | None, program: str | None) -> Snapshot: ...

    def check(self, snapshot: Snapshot) -> Report: ...

    def explain(self, excerpt: Excerpt, snapshot: Snapshot, status: int | None) -> Report: ...


@frozen
class Failure:
    signature: Hashable  # equal for two candidates that fail alike
    summary: str
    diagnose: Callable[[], Diagnosis]  # costs a check of the copy, so it waits until it is needed


Verifier = Callable[[Changes], Failure | None]


class Checks:
    """Checks of the environment as it would be after some changes. Each is made once."""

    def __init__(self, doctor: Doctor, scratch: Scratch, python: str, fail_on: Severity) -> None:
        self.doctor, self.scratch = doctor, scratch
        self._python, self._fail_on = python, fail_on
        self._reports: dict[tuple[Changes, str | None], Report] = {}

    def remember(self, report: Report, program: str | None) -> None:
        self._reports[(), program] = report

    def report(self, changes: Changes, program: str | None) -> Report:
        if (changes, program) not in self._reports:
            if changes:
                self.scratch.become(changes)
                copy = self.doctor.examine(self.scratch.python, self.scratch.variables(), program)
                snapshot = self._as_if_original(copy)
            else:
                snapshot = self.doctor.examine(self._python, None, program)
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
                signature = key_of(finding), _VARYING.sub("", finding.message)
                diagnosis = diagnosis_of_finding(finding, report.snapshot)
                return Failure(signature, finding.message, lambda: diagnosis)
            if not report.complete and self.report((), program).complete:
                return Failure("incomplete", "it cannot be examined", lambda: Diagnosis(report.snapshot, None, ()))
            return None

        return verify

    def nothing_new_since(self, before: Changes) -> Verifier:
        """Return a test that fails on a fault anywhere in the environment that was not there with `before`."""

        def verify(changes: Changes) -> Failure | None:
            if not self.faults(changes, None):
                return None  # which saves the other check
            return self.verifier(None, {key_of(finding) for finding in self.faults(before, None)})(changes)

        return verify

    def _as_if_original(self, copy: Snapshot) -> Snapshot:
        """Findings and their commands must name the environment, not the copy, which will be gone."""
        original = next(iter(self._reports.values())).snapshot.interpreter
        moved = _with_paths(copy, self.scratch.prefix.replace(os.sep, "/"), original.prefix or "")
        interpreter = replace(
            moved.interpreter,
            manager=original.manager,
            managed_project=original.managed_project,
            unexamined=original.unexamined,
        )
        return replace(moved, interpreter=interpreter)


class CommandVerifier:
    """Runs the user's command in the project's folder, with the copy active."""

    def __init__(self, checks: Checks, argv: Sequence[str], program: str | None, seconds: float | None) -> None:
        self._checks, self._argv, self._program, self._seconds = checks, argv, program, seconds
        self._results: dict[Changes, Failure | None] = {}

    def __call__(self, changes: Changes) -> Failure | None:
        if changes not in self._results:
            self._results[changes] = self.run(changes)
        return self._results[changes]

    def run(self, changes: Changes) -> Failure | None:
        scratch = self._checks.scratch
        scratch.become(changes)
        variables = {**({} if os.name == "nt" else {"PYTHONFAULTHANDLER": "1"}), **scratch.variables()}
        argv = [scratch.translate(word) if os.sep in word and os.path.lexists(word) else word for word in self._argv]
        argv[0] = shutil.which(argv[0], path=variables["PATH"]) or argv[0]
        if _is_launcher(argv[0], scratch.prefix):
            argv.insert(0, scratch.python)
        excerpt = Excerpt()
        with tempfile.TemporaryFile() as output:
            try:
                status = run_into(output, argv, variables, seconds=self._seconds)
            except OSError as error:
                if not changes:
                    raise InputError(f"cannot run {self._argv[0]}: {error.strerror or error}") from None
                status = 127  # as in a shell: this candidate lacks the program
            if not status:  # it ended well, or has survived for --timeout
                return None
            output.seek(0)
            while lines := output.readlines(1 << 20):
                excerpt.feed(b"".join(lines).replace(os.fsencode(scratch.prefix), os.fsencode(scratch.original)))
        log = read_log(clean_lines(excerpt.text().split("\n")), status)
        summary, place = _ending(log, status)
        signature = _VARYING.sub("", summary)[:200], place
        return Failure(signature, summary, lambda: self._diagnose(changes, excerpt, status))

    def _diagnose(self, changes: Changes, excerpt: Excerpt, status: int) -> Diagnosis:
        snapshot = self._checks.report(changes, self._program).snapshot
        return diagnosis_of(self._checks.doctor.explain(excerpt, snapshot, status), snapshot)


def both(first: Verifier, second: Verifier) -> Verifier:
    return lambda changes: first(changes) or second(changes)


def key_of(finding: Finding) -> FaultKey:
    """Return what stays the same about a fault while versions change."""
    return finding.rule, frozenset(finding.subjects)


def _is_launcher(program: str, prefix: str) -> bool:
    """Whether it is a console script for Windows, which would start the original's Python.

    Such a program ends in a zip file with a `__main__.py`, so any Python can run it.
    """
    return program.lower().endswith(".exe") and program.startswith(prefix) and zipfile.is_zipfile(program)


def _ending(log: LogFacts, status: int) -> tuple[str, str | None]:
    """Return the last error, and the outermost line of code that led to it."""
    if log.crash:
        return f"killed by {log.crash.signal}", None
    if failure := next((failure for failure in reversed(log.failures) if not failure.handled), None):
        first_line = next((text.strip() for text in failure.message.splitlines() if text.strip()), "")
        return f"{failure.kind}: {first_line}".rstrip(": "), failure.frames[0].code if failure.frames else None
    last = next((text.strip() for text in reversed(log.lines) if text.strip()), "no output")
    return f"exit status {status} ({last[:200]})", None


def _with_paths(value: T, old: str, new: str) -> T:
    """Return a record with `old` replaced in all its strings."""
    found: Any = value
    if isinstance(value, str):
        found = value.replace(old, new)
    elif isinstance(value, tuple):
        items = [_with_paths(item, old, new) for item in value]
        found = type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    elif is_dataclass(value) and not isinstance(value, type):
        found = replace(
            value, **{f.name: _with_paths(getattr(value, f.name), old, new) for f in fields(value) if f.init}
        )
    return found  # type: ignore[no-any-return]
