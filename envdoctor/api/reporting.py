"""`report` and `snapshot`: an environment in the forms that people hand to others."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from envdoctor.api.checking import check_snapshot
from envdoctor.api.examine import Request, examine
from envdoctor.model.block import MAX_BLOCK, BlockData
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.model.snapshot import Snapshot
from envdoctor.render.block import render_block
from envdoctor.share import redaction
from envdoctor.share.truncation import truncate
from envdoctor.skips import guarded
from envdoctor.targets.identity import identity_of
from envdoctor.util.errors import InputError

FORMATS = ("markdown", "text")

_MARKUP_CHARS = 600  # the tags and fences of the collapsed sections, and the line on what was left out


def shareable_snapshot(request: Request, *, redact: bool = True) -> Snapshot:
    """Without `redact`, paths and names stay. Secrets never do."""
    snapshot = examine(replace(request, toolchain=True))  # whoever reads it may ask about any program
    return redaction.redact(snapshot, identity_of(request.target, snapshot), keep_names=not redact)


def report_block(request: Request, *, package: str | None = None, format: str = "markdown", redact: bool = True) -> str:
    """The block for a bug report. `package` and its dependencies come first."""
    if format not in FORMATS:
        raise InputError(f"format must be {' or '.join(map(repr, FORMATS))}, not {format!r}")
    return block_of(shareable_snapshot(request, redact=redact), package=package, markdown=format == "markdown")


def block_of(
    snapshot: Snapshot, *, package: str | None = None, markdown: bool = True, rules: tuple[str, ...] = ()
) -> str:
    """`rules` are folders with a team's own rules."""
    check = partial(check_snapshot, settings=Settings(rules=rules))
    skipped = list(snapshot.skipped)
    # The facts are worth a report even if the checks fail.
    report = guarded("checks", partial(check, snapshot), None, skipped) or Report(snapshot, (), tuple(skipped))
    render = partial(render_block, report, markdown=markdown, package=package)
    max_chars = MAX_BLOCK - len(render(BlockData()).encode()) - _MARKUP_CHARS
    short = truncate(report, lambda other: _summary(check(other)) == _summary(report), max_chars)
    return render(short.data, left_out=short.left_out)


def _summary(report: Report) -> list[object]:
    return [(finding.rule, finding.severity, finding.subjects) for finding in report.findings]
