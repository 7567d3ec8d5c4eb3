"""The lines that open and close a report in every format for people."""

from __future__ import annotations

from collections import Counter

from envdoctor.data.frameworks import core_distributions
from envdoctor.model.findings import SEVERITIES, Finding
from envdoctor.model.imports import ImportFacts
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.text import counted, listed

_VERDICTS = {
    "environment": "The environment is to blame.",
    "not-environment": "The environment is not to blame.",
    "unknown": "The log does not show whether the environment is to blame.",
}


def headline(snapshot: Snapshot) -> list[str]:
    """The environment in a few parts; what is unknown is left out."""
    interpreter, gpu = snapshot.interpreter, snapshot.gpu
    built = {build.package: build.version for build in snapshot.builds}
    devices = Counter(d.name or d.architecture or "GPU" for d in gpu.devices or ())
    assumed = " (assumed)" if gpu.assumed else ""
    parts = [
        interpreter.version and f"Python {interpreter.version}",
        interpreter.prefix and f"{interpreter.kind or 'in'} {interpreter.prefix}",
        snapshot.packages and counted(len(snapshot.active), "package"),
        *(
            f"{name} {built.get(name) or snapshot.version(name) or ''}".strip()
            for name in core_distributions(snapshot.active)
        ),
        gpu.driver_version and f"driver {gpu.driver_version}{assumed}",
        *(f"{count}× {name}{assumed}" for name, count in devices.items()),
        snapshot.imports and _program(snapshot.imports),
    ]
    return [part for part in parts if isinstance(part, str) and part]


def _program(facts: ImportFacts) -> str | None:
    kind = f"the {facts.program_kind} " if facts.program_kind in ("module", "command") else ""
    return facts.program and f"for {kind}{facts.program}"


def shown_findings(report: Report, verbose: bool) -> list[Finding]:
    return [finding for finding in report.findings if verbose or finding.severity != "note"]


def details(finding: Finding) -> list[str]:
    """All but the message and the commands, for formats that have no columns."""
    return [
        *map(str, finding.evidence),
        *([f"where: {', '.join(finding.where)}"] if finding.where else []),
        *([f"affects: {listed(finding.affects, 8)}"] if finding.affects else []),
        *([f"fix: {finding.fix.summary}"] if finding.fix else []),
    ]


def closing_line(report: Report) -> str:
    if report.verdict is None:
        return tally(report)
    return f"{_VERDICTS[report.verdict]} {report.conclusion or ''}".strip()


def tally(report: Report) -> str:
    """Count the findings and the skips. "No problems found" is said only of a complete check."""
    counts = Counter(finding.severity for finding in report.findings)
    parts = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    if not counts["error"] and not counts["warning"]:
        parts.insert(0, "No problems found" if report.complete else "The check is incomplete")
    if report.ignored:
        parts.append(f"{len(report.ignored)} ignored")
    if report.skipped:
        parts.append(f"{len(report.skipped)} not checked")
    return ", ".join(parts)
