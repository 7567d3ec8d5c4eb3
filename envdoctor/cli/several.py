"""`envdoctor check A B C` and `check --all`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

from envdoctor.cli.output import write_output
from envdoctor.cli.reports import sarif_anchor, this_checkout
from envdoctor.model.findings import Skipped
from envdoctor.model.report import Report, TargetResult
from envdoctor.model.snapshot import Snapshot
from envdoctor.render.github import render_github
from envdoctor.render.sarif import render_sarif
from envdoctor.render.several import several_json, several_markdown, several_text
from envdoctor.util.errors import InputError


def check_several(targets: Sequence[str], check: Callable[[str], Report], args: argparse.Namespace) -> int:
    """Check each target, whatever became of the others, and return the highest exit status."""
    if targets.count("-") > 1:
        raise InputError("standard input can be only one of the targets")
    results = []
    for target in dict.fromkeys(targets):
        try:
            results.append(TargetResult(target, check(target)))
        except InputError as error:
            results.append(TargetResult(target, error=str(error)))
    write_output(_render(results, args), args.output)
    return max(result.exit_status(args.fail_on) for result in results)


def _render(results: list[TargetResult], args: argparse.Namespace) -> str:
    verbose = args.verbose or args.fail_on == "note"
    if args.format == "text":
        return several_text(results, args.fail_on, verbose, None if args.output else sys.stdout)
    if args.format == "json":
        return several_json(results, args.fail_on)
    if args.format == "markdown":
        return several_markdown(results, verbose)
    reports = {result.target: _labelled(result) for result in results}
    checkout = this_checkout()
    if args.format == "sarif":
        return render_sarif([(report, sarif_anchor(report, target)) for target, report in reports.items()], checkout)
    return "\n".join(render_github(report, checkout, verbose=verbose) for report in reports.values())


def _labelled(result: TargetResult) -> Report:
    """Annotations stand alone, so each finding names its target."""
    if result.report is None:
        return Report(Snapshot(), skipped=(Skipped("target", result.error or "", essential=True),))
    findings = (replace(finding, where=(result.target, *finding.where)) for finding in result.report.findings)
    return replace(result.report, findings=tuple(findings))
