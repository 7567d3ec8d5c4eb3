"""The options of `check` that try an install first: `--install` and `--resolve`."""

from __future__ import annotations

import argparse
from dataclasses import replace

from envdoctor.cli.options import examine_target
from envdoctor.cli.progress import progress_line
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.specs.versions import normalize
from envdoctor.util.errors import InputError


def add_install_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--install",
        action="append",
        default=[],
        metavar="SPEC|FILE",
        help="check it as it would be with this installed",
    )
    add("--resolve", action="store_true", help="check a new environment made from the file TARGET, with --python")
    add(
        "--build", action="append", default=[], metavar="NAME", help="allow those two to build this package from source"
    )


def check_after_install(args: argparse.Namespace, target: str | None, settings: Settings) -> Report:
    from envdoctor.api.dockerfile import check_resolved_image, is_dockerfile
    from envdoctor.api.fixing import Options, check_install, check_resolved  # a plain check never needs these

    if args.imports or args.smoke or (args.install and args.resolve):
        raise InputError("--install, --resolve and --imports or --smoke do not go together")
    if args.resolve and target is None:
        raise InputError("--resolve needs a file, as in 'envdoctor check requirements.txt --resolve'")
    options = Options(args.program, build=tuple(map(normalize, args.build)))
    if args.resolve and target and is_dockerfile(target):
        image = examine_target(argparse.Namespace(**{**vars(args), "python": None}), target, program=args.program)
        with progress_line() as progress:
            progress("resolving and downloading")
            return check_resolved_image(image, args.python, settings, replace(options, program=None))
    snapshot = None if args.resolve else examine_target(args, target, program=args.program, rules=settings.rules)
    with progress_line() as progress:
        progress("resolving and downloading")
        if snapshot:
            return check_install(snapshot, args.install, settings, options)
        return check_resolved(target or "", args.python, settings, options)
