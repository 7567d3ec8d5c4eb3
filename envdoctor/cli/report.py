"""`envdoctor report`."""

from __future__ import annotations

import argparse

from envdoctor.api.reporting import FORMATS, block_of
from envdoctor.cli.options import add_rule_options, add_target, read_settings
from envdoctor.cli.output import write_output
from envdoctor.cli.snapshot import add_sharing_options, snapshot_to_share


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--package", metavar="NAME", help="put this project and its dependencies first")
    parser.add_argument("--format", choices=FORMATS, default="markdown")
    add_rule_options(parser)
    add_sharing_options(parser)


def run(args: argparse.Namespace) -> int:
    rules = read_settings(args).rules
    block = block_of(snapshot_to_share(args), package=args.package, markdown=args.format == "markdown", rules=rules)
    write_output(block, args.output)
    return 0
