"""Printing a report, for `check` and `explain`."""

from __future__ import annotations

import argparse
import os
import sys

from envdoctor.cli.options import add_output
from envdoctor.cli.output import write_output
from envdoctor.model.findings import SEVERITIES
from envdoctor.model.report import Report
from envdoctor.render.github import render_github
from envdoctor.render.json import render_json
from envdoctor.render.locations import Checkout
from envdoctor.render.markdown import render_markdown, render_reply
from envdoctor.render.sarif import render_sarif
from envdoctor.render.text import render_text
from envdoctor.util.folders import repository_root

FORMATS = ("text", "json", "sarif", "github", "markdown")
# Code scanning shows a result only on a file of the repository. These are where an environment is decided.
_DEFINITIONS = ("Dockerfile", "Containerfile", "requirements.txt", "environment.yml", "pyproject.toml")


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="text")
    parser.add_argument("--fail-on", choices=SEVERITIES, help="the least severity that fails (default: error)")
    parser.add_argument("-v", "--verbose", action="store_true", help="also show notes and sources")
    add_output(parser)


def print_report(
    report: Report, args: argparse.Namespace, seconds: float | None = None, fix: str | None = None
) -> None:
    # Whatever fails the run is shown.
    verbose = args.verbose or args.fail_on == "note"
    if args.format == "text":
        stream = None if args.output else sys.stdout
        text = render_text(report, verbose=verbose, seconds=seconds, stream=stream, fix=fix)
    elif args.format == "json":
        text = render_json(report)
    elif args.format == "sarif":
        text = render_sarif([(report, sarif_anchor(report, getattr(args, "target", None)))], this_checkout())
    elif args.format == "github":
        text = render_github(report, this_checkout(), verbose=verbose)
    elif report.verdict:
        text = render_reply(report, verbose=verbose, fix=fix)
    else:
        text = render_markdown(report, verbose=verbose)
    write_output(text, args.output)


def sarif_anchor(report: Report, target: str | None) -> str:
    if target and report.snapshot.origin == "listing" and os.path.isfile(target):
        return os.path.relpath(target).replace(os.sep, "/")
    names = _DEFINITIONS if report.snapshot.origin == "image" else _DEFINITIONS[::-1]
    return next(filter(os.path.isfile, names), "environment")


def this_checkout() -> Checkout:
    """Return the repository around the working folder. Without one, paths start at that folder."""
    try:
        here = os.getcwd()
    except OSError:  # it has been removed
        here = os.sep
    return Checkout(*(path.replace(os.sep, "/") for path in (repository_root(here) or here, here)))
