"""`--format json`. Its keys are a contract, so they are spelt out here and not taken from the records."""

from __future__ import annotations

import json
from typing import Any

from envdoctor.model.findings import Finding
from envdoctor.model.release import __version__
from envdoctor.model.report import Report
from envdoctor.render.changes import change_document

SCHEMA = 1


def render_json(report: Report) -> str:
    return json.dumps(report_document(report), indent=2)


def report_document(report: Report) -> dict[str, Any]:
    others = [{"error": one.error, "verdict": one.verdict, "summary": one.summary} for one in report.other_failures]
    explained = {"verdict": report.verdict, "conclusion": report.conclusion, "other_failures": others}
    verdict = explained if report.verdict else {}
    smoke = [
        {"test": one.name, "package": one.package, "device": one.device, "outcome": one.outcome, "seconds": one.seconds}
        for one in report.snapshot.smoke
    ]
    return {
        "schema": SCHEMA,
        "envdoctor": __version__,
        **verdict,
        "examined": _examined(report),
        **({} if report.changes is None else {"changes": [change_document(change) for change in report.changes]}),
        **({"smoke": smoke} if smoke else {}),
        "findings": [finding_document(finding) for finding in report.findings],
        "plan": list(report.plan),
        "ignored": [{**finding_document(item.finding), "reason": item.reason} for item in report.ignored],
        "skipped": [{"check": item.check, "reason": item.reason} for item in report.skipped],
    }


def _examined(report: Report) -> dict[str, Any]:
    snapshot = report.snapshot
    return {
        "origin": snapshot.origin,
        "python": snapshot.interpreter.executable,
        "python_version": snapshot.interpreter.version,
        "prefix": snapshot.interpreter.prefix,
        "packages": len(snapshot.active),
        "program": snapshot.imports and snapshot.imports.program,
        "complete": report.complete,
    }


def finding_document(finding: Finding) -> dict[str, Any]:
    fix = finding.fix
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "subjects": list(finding.subjects),
        "message": finding.message,
        "evidence": [str(item) for item in finding.evidence],
        "location": finding.location and {"path": finding.location.path, "line": finding.location.line},
        "affects": list(finding.affects),
        "where": list(finding.where),
        "fix": {"summary": fix.summary if fix else "", "commands": list(fix.commands if fix else ())},
        "sources": list(finding.sources),
    }
