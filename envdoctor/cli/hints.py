"""The `envdoctor fix` command with which `check`, `explain` and `run` end."""

from __future__ import annotations

import os
from collections.abc import Sequence

from envdoctor.api.checking import is_here
from envdoctor.model.findings import PROJECT, Finding
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.subjects import is_package


def after_check(report: Report, target: str | None, options: Sequence[tuple[str, str | None]]) -> str | None:
    """`options` are the flags and values that `fix` needs in order to see the same faults."""
    errors = [finding for finding in report.findings if finding.severity == "error"]
    if not is_here(target, report.snapshot) or not _may_change(report.snapshot):
        return None
    if not any(_is_about_packages(finding, report.snapshot) for finding in errors):
        return None
    return _command(target, *(word for flag, value in options if value for word in (flag, value)))


def after_explain(report: Report, target: str | None, log: str) -> str | None:
    """A log with a listing or a snapshot is of some other machine."""
    if not (report.snapshot.origin == "log" or is_here(target, report.snapshot)) or not _versions_may_help(report):
        return None
    if report.verdict == "environment" and os.path.isfile(log):
        return _command(target, "--log", log)
    return _command(target, "--", "YOUR_COMMAND")


def in_reply(report: Report) -> str | None:
    """The command is for the reporter, who has neither the reader's files nor the reader's environment."""
    return _command(None, "--", "YOUR_COMMAND") if _versions_may_help(report) else None


def after_run(report: Report, target: str | None, argv: Sequence[str]) -> str | None:
    return _command(target, "--", *argv) if _versions_may_help(report) else None


def _versions_may_help(report: Report) -> bool:
    """A failure with no known cause may still be one of versions, and running the command can tell."""
    log = report.snapshot.log
    if not _may_change(report.snapshot) or log is None or not (log.failures or log.crash):
        return False
    if report.verdict == "environment":
        return _is_about_packages(report.findings[0], report.snapshot)
    return report.verdict == "unknown"


def _may_change(snapshot: Snapshot) -> bool:
    interpreter = snapshot.interpreter
    return snapshot.origin != "image" and not (interpreter.fault or interpreter.kind == "system")


def _is_about_packages(finding: Finding, snapshot: Snapshot) -> bool:
    plan = finding.fix.plan if finding.fix else None
    if plan and plan.steps:
        return len(plan.changes) == len(plan.steps)
    others = [name for name in finding.subjects if name != PROJECT]
    return bool(others) and all(is_package(name) and snapshot.has(name) is not False for name in others)


def _command(target: str | None, *words: str) -> str:
    argv = ["envdoctor", "fix", *filter(None, [target]), *words]
    from envdoctor.plans.commands.shell import Shell  # a healthy environment never needs it

    return Shell(windows=os.name == "nt").run(argv)
