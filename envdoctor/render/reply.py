"""`explain --format markdown`: a reply that a maintainer can paste under a reporter's log or block."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.model.findings import Finding
from envdoctor.model.report import Report
from envdoctor.render.escape import markdown_block, markdown_code, markdown_text
from envdoctor.render.summary import closing_line
from envdoctor.util.text import listed


def render_reply(report: Report, *, verbose: bool = False, fix: str | None = None) -> str:
    """`fix` is the command that searches for other versions, if those may help."""
    findings = [finding for finding in report.findings if verbose or finding.severity != "note"]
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
    failures = (f"another failure: {item.error} ({item.summary})" for item in report.other_failures)
    skipped = (f"not checked: {item.check}: {item.reason}" for item in report.skipped)
    if aside := [f"- {markdown_text(text)}" for text in (*failures, *skipped)]:
        parts.append("<details><summary>More</summary>\n\n" + "\n".join(aside) + "\n\n</details>")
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
