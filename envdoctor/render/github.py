"""`--format github`: workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.model.report import Report
from envdoctor.render.locations import Checkout, project_location
from envdoctor.render.summary import closing_line, details, shown_findings
from envdoctor.util.text import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


def render_github(report: Report, checkout: Checkout, *, verbose: bool = False) -> str:
    shown = shown_findings(report, verbose)
    lines = [_annotation(finding, project_location(report, finding, checkout)) for finding in shown]
    lines += (_command("notice", f"{i.finding.rule} (ignored)", [i.finding.message, i.reason]) for i in report.ignored)
    lines += (_command("notice", f"{item.check} (not checked)", [item.reason]) for item in report.skipped)
    return "\n".join([*lines, _data(f"envdoctor: {closing_line(report)}")])


def _annotation(finding: Finding, location: Location | None) -> str:
    texts = [finding.message, *details(finding), *(finding.fix.commands if finding.fix else ())]
    return _command(_COMMANDS[finding.severity], finding.rule, texts, location)


def _command(name: str, title: str, texts: list[str], location: Location | None = None) -> str:
    properties = {"title": f"envdoctor {title}"}
    if location:
        properties |= {"file": location.path, "line": str(location.line or 1)}
    escaped = (f"{key}={_data(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    return f"::{name} {','.join(escaped)}::{'%0A'.join(map(_data, texts))}"


def _data(text: str) -> str:
    """The runner also obeys the older form of a command, `##[name]`, anywhere in a line."""
    return printable(text).replace("%", "%25").replace("##[", "## [")
