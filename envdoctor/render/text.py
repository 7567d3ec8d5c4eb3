"""A report for the terminal."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from typing import TextIO

from envdoctor.model.findings import Finding
from envdoctor.model.report import Report
from envdoctor.render.changes import change_lines
from envdoctor.render.styles import BLANK, Line, line, styled
from envdoctor.render.summary import closing_line, headline, shown_findings, tally
from envdoctor.util.text import listed, printable

MAX_WIDTH = 110
MAX_LABEL = 9  # a longer label does not fit the gutter
_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold blue"}
_GUTTER = 11  # where the text of a labelled line starts


def render_text(
    report: Report,
    *,
    verbose: bool = False,
    seconds: float | None = None,
    stream: TextIO | None = None,
    fix: str | None = None,
) -> str:
    """`stream` is where the text will go; it decides colour and width. `fix` is the command to suggest."""
    closing = [(("To find a change that works:  ", ""), (printable(fix), "green"))] if fix else []
    return styled([*report_lines(report, terminal_width(stream), verbose, seconds), *closing], stream)


def terminal_width(stream: TextIO | None) -> int:
    return max(40, min(shutil.get_terminal_size().columns, MAX_WIDTH)) if stream and stream.isatty() else 80


def report_lines(report: Report, width: int, verbose: bool, seconds: float | None) -> Iterator[Line]:
    if parts := [printable(part) for part in headline(report.snapshot)]:
        yield from (line(text, "dim") for text in _fill(parts, width, " · "))
        yield BLANK
    if report.changes:
        yield line("The install would change:", "bold")
        yield from (*change_lines(report.changes), BLANK)
    shown = shown_findings(report, verbose)
    for finding in shown:
        yield from finding_lines(finding, width, verbose)
        yield BLANK
    if report.plan and sum(bool(f.fix and f.fix.commands) for f in shown if f.severity != "note") > 1:
        yield line("To fix them all, in this order:", "bold")
        yield from (line(f"  {printable(command)}", "green") for command in report.plan)
        yield BLANK
    passed = [one for one in report.snapshot.smoke if one.outcome == "passed"]
    for one in passed:
        yield from _row("passed", f"{one.label} ({one.seconds:.1f} s)", width, "dim", 0)
    for item in report.ignored:
        yield from _row("ignored", f"{item.finding.message} [{item.finding.rule}] ({item.reason})", width, "dim", 0)
    for skipped in report.skipped:
        yield from _row("skipped", f"{skipped.check}: {skipped.reason}", width, "dim", 0)
    if passed or report.ignored or report.skipped:
        yield BLANK
    if report.verdict:
        words = printable(closing_line(report)).split()
        yield from (line(text, "bold") for text in _fill(words, width))
        if report.other_failures:
            yield from (BLANK, line("That is for the first failure. The text has others:", "bold"))
        for other in report.other_failures:
            yield from _row("log", other.error, width)
            yield from _row("cause", other.summary, width, "dim")
        return
    hint = " (-v shows notes)" if len(shown) < len(report.findings) else ""
    yield line(tally(report) + ("" if seconds is None else f" in {seconds:.1f} s") + hint, "bold")


def finding_lines(finding: Finding, width: int, verbose: bool) -> Iterator[Line]:
    indent = len(finding.severity) + 2
    first, *rest = _fill([*printable(finding.message).split(), f"[{printable(finding.rule)}]"], width - indent)
    yield (finding.severity, _STYLES[finding.severity]), ("  ", ""), (first, "bold")
    yield from (line(" " * indent + text, "bold") for text in rest)
    for item in finding.evidence:
        yield from _row(item.label, item.text, width) if len(item.label) <= MAX_LABEL else _row("", str(item), width)
    if finding.where:
        yield from _row("where", ", ".join(finding.where), width)
    if finding.affects:
        yield from _row("affects", listed(finding.affects, len(finding.affects) if verbose else 8), width)
    if finding.fix:
        yield from _row("fix", finding.fix.summary, width)
        # Never wrapped: a command has to survive copying.
        yield from (line(" " * _GUTTER + printable(command), "green") for command in finding.fix.commands)
    for source in finding.sources if verbose else ():
        yield from _row("source", source, width, "dim")


def _row(label: str, text: str, width: int, style: str = "", indent: int = 2) -> Iterator[Line]:
    head = f"{' ' * indent}{label} ".ljust(_GUTTER + indent - 2) if label else " " * indent
    for index, part in enumerate(_fill(printable(text).split(), width - len(head))):
        yield (head if index == 0 else " " * len(head), "dim"), (part, style)


def _fill(words: list[str], width: int, separator: str = " ") -> list[str]:
    """Breaks only between words, so that a path stays whole."""
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + len(separator) + len(word) <= width:
            lines[-1] += separator + word
        else:
            lines.append(word)
    return lines
