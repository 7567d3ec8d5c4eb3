"""`--format sarif`: SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.model.release import __version__
from envdoctor.model.report import Report
from envdoctor.render.locations import Checkout, project_location
from envdoctor.render.summary import details
from envdoctor.util.text import printable

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render_sarif(reports: Sequence[tuple[Report, str]], checkout: Checkout) -> str:
    """Each report comes with the file on which a result is shown if it has no line in the project."""
    results = [
        _result(finding, project_location(report, finding, checkout) or Location(checkout.relative(anchor) or anchor))
        for report, anchor in reports
        for finding in report.findings
    ]
    by_rule = {finding.rule: finding for report, _ in reports for finding in report.findings}
    notifications = [item for report, _ in reports for item in _notifications(report)]
    successful = all(report.complete for report, _ in reports)
    run = {
        "tool": {"driver": {"name": "envdoctor", "version": __version__, "rules": list(map(_rule, by_rule.values()))}},
        "invocations": [{"executionSuccessful": successful, "toolExecutionNotifications": notifications}],
        "results": results,
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _notifications(report: Report) -> Iterator[dict[str, Any]]:
    for item in report.skipped:
        level = "error" if item.crashed or item.essential else "warning"
        yield {"level": level, "message": _message([f"not checked: {item.check}: {item.reason}"])}
    # GitHub does not read `suppressions`, so as results these would become alerts.
    for one in report.ignored:
        yield {"level": "note", "message": _message([f"ignored: {one.finding.message} ({one.reason})"])}


def _rule(finding: Finding) -> dict[str, Any]:
    links = [
        source for source in finding.sources if source.startswith("https://") and source.isascii() and " " not in source
    ]
    return {
        "id": finding.rule,
        "shortDescription": {"text": finding.rule.replace("-", " ")},
        "help": {"text": f"'envdoctor rules {finding.rule}' describes this rule."},
        **({"helpUri": links[0]} if links else {}),
    }


def _result(finding: Finding, location: Location) -> dict[str, Any]:
    uri = quote(os.fsencode(location.path.replace(os.sep, "/")))
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": location.line or 1}}
    commands = finding.fix.commands if finding.fix else ()
    identity = " ".join((finding.rule, *sorted(finding.subjects)))
    # GitHub tells results apart by this key alone, and would otherwise merge those that stand on one line.
    line_hash = hashlib.sha256(ascii((identity, finding.where)).encode()).hexdigest()[:16]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message([finding.message, *details(finding), *commands]),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"subjects/v1": identity, "primaryLocationLineHash": f"{line_hash}:1"},
        "properties": {"subjects": list(finding.subjects), "commands": list(commands)},
    }


def _message(lines: list[str]) -> dict[str, str]:
    """In SARIF's plain text, `[a](b)` is a link and `{0}` a placeholder."""
    text = "\n".join(map(printable, lines))
    return {"text": text.replace("](", "] (").replace("{", "{{").replace("}", "}}")}
