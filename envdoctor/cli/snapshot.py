"""`envdoctor snapshot`."""

from __future__ import annotations

import argparse

from envdoctor.cli.options import add_target
from envdoctor.cli.output import write_output
from envdoctor.cli.sharing import add_sharing_options, snapshot_to_share
from envdoctor.render.snapshot import render_requirements, render_snapshot

_RENDERERS = {"json": render_snapshot, "requirements": render_requirements}


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "--format", choices=_RENDERERS, default="json", help="'requirements' is for rebuilding the environment"
    )
    add_sharing_options(parser)


def run(args: argparse.Namespace) -> int:
    write_output(_RENDERERS[args.format](snapshot_to_share(args)), args.output)
    return 0
