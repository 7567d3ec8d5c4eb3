"""What `report` and `snapshot` have in common."""

from __future__ import annotations

import argparse
from dataclasses import replace

from envdoctor.api.reporting import shareable_snapshot
from envdoctor.cli.options import add_output, target_request
from envdoctor.cli.progress import progress_line
from envdoctor.model.snapshot import Snapshot


def add_sharing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-redact", action="store_true", help="keep paths, user names and host names (secrets still go)"
    )
    add_output(parser)


def snapshot_to_share(args: argparse.Namespace) -> Snapshot:
    with progress_line() as progress:
        request = replace(target_request(args, args.target), progress=progress)
        return shareable_snapshot(request, redact=not args.no_redact)
