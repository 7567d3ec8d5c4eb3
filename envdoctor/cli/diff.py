"""`envdoctor diff`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from envdoctor.api.comparing import compare_targets
from envdoctor.cli.options import add_output, add_target_options, target_request
from envdoctor.cli.output import write_output
from envdoctor.cli.progress import progress_line
from envdoctor.render.diff import render_diff_json, render_diff_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="TARGET",
        help="two or more environments, snapshots, report blocks, listings or images",
    )
    add_target_options(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    add_output(parser)


def run(args: argparse.Namespace) -> int:
    with progress_line() as progress:
        options = replace(target_request(args, None), progress=progress)
        comparison = compare_targets(args.targets, options)
    if args.format == "json":
        write_output(render_diff_json(comparison), args.output)
    else:
        write_output(render_diff_text(comparison, None if args.output else sys.stdout), args.output)
    return 1 if comparison.differences else 2 if comparison.incomparable else 0
