"""`--format markdown`: for a job's summary, a pull request or a notebook, and `explain`'s reply to a bug report."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.model.findings import Finding
from envdoctor.model.report import Report
from envdoctor.render.changes import change_lines
from envdoctor.render.escape import markdown_block, markdown_code, markdown_text
from envdoctor.render.summary import closing_line, details, headline, shown_findings
from envdoctor.util.text import listed


def render_markdown(report: Report, *, verbose: bool = False) -> str:
    shown = shown_findings(report, verbose)
    parts = [
        f"### envdoctor: {markdown_text(closing_line(report))}",
        markdown_text(" · ".join(headline(report.snapshot))),
    ]
    if report.changes:
        rows = ["".join(text for text, _ in pieces).strip() for pieces in change_lines(report.changes)]
        parts += ("**The install would change:**", _bullets(rows))
    parts += (part for finding in shown for part in _finding(finding))
    if report.plan and sum(bool(finding.fix and finding.fix.commands) for finding in shown) > 1:
        parts += ("**To fix them all, in this order:**", markdown_block(report.plan, "sh"))
    return "\n\n".join(filter(None, (*parts, _aside(report))))


def _aside(report: Report) -> str:
    aside = [
        *(f"another failure: {item.error} ({item.summary})" for item in report.other_failures),
        *(f"ignored: {item.finding.message} [{item.finding.rule}] ({item.reason})" for item in report.ignored),
        *(f"not checked: {item.check}: {item.reason}" for item in report.skipped),
    ]
    return _bullets(aside)


def _finding(finding: Finding) -> Iterator[str]:
    yield f"**{finding.severity}** {markdown_text(finding.message)} {markdown_code(finding.rule, in_table=False)}"
    yield _bullets(details(finding))
    if finding.fix and finding.fix.commands:
        yield markdown_block(finding.fix.commands, "sh")


def _bullets(texts: list[str]) -> str:
    return "\n".join(f"- {markdown_text(text)}" for text in texts)


def render_reply(report: Report, *, verbose: bool = False, fix: str | None = None) -> str:
    """Return a reply to paste under a reporter's log. `fix` is the command that searches for other versions."""
    findings = shown_findings(report, verbose)
    is_cause = report.verdict == "environment" and bool(findings)
    cause, others = (findings[0], findings[1:]) if is_cause else (None, findings)
    parts = [markdown_text(closing_line(report))]
    if cause:
        parts = [f"**The cause is in the environment.** {_message(cause)}", *_advice(cause)]
    if fix and not (cause and cause.fix and cause.fix.commands):
        offer = "To search for versions that work, run this in that environment, with the command that failed:"
        parts += (offer, markdown_block([fix], "sh"))
    for finding in others:
        parts += (f"**{'Also' if cause else 'Worth checking'}:** {_message(finding)}", *_advice(finding))
    if aside := _aside(report):
        parts.append(f"<details><summary>More</summary>\n\n{aside}\n\n</details>")
    return "\n\n".join(parts)


def _message(finding: Finding) -> str:
    where = f" It holds for {listed(finding.where)}." if finding.where else ""
    return f"{markdown_text(finding.message + where)} {markdown_code(finding.rule, in_table=False)}"


def _advice(finding: Finding) -> Iterator[str]:
    if finding.evidence:
        yield markdown_block([str(line) for line in finding.evidence])
    if finding.fix:
        yield markdown_text(finding.fix.summary)
    if finding.fix and finding.fix.commands:
        yield "With that environment activated, run:"
        yield markdown_block(finding.fix.commands, "sh")
