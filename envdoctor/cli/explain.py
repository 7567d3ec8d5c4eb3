"""`envdoctor explain`."""

from __future__ import annotations

import argparse
import os
import sys

from envdoctor.api.explaining import explain_excerpt, open_log
from envdoctor.cli.hints import after_explain, in_reply
from envdoctor.cli.options import add_rule_options, add_target_options, examine_target, read_settings
from envdoctor.cli.reports import add_report_options, print_report
from envdoctor.util.errors import InputError

_SHELL = ""  # --env without a TARGET


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", nargs="?", metavar="FILE", help="the log or bug report (default: standard input)")
    parser.add_argument(
        "--env",
        nargs="?",
        const=_SHELL,
        metavar="TARGET",
        help="add the facts of this environment (default: this shell's python); put FILE first",
    )
    add_target_options(parser)
    add_rule_options(parser)
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    log = args.log or "-"
    if args.env is None and (args.python or args.platform):
        raise InputError("--python and --platform choose the environment for --env, which was not given")
    if log == "-" and args.env == "-":
        raise InputError("standard input cannot be both the log and the environment")
    if args.log is None and sys.stdin and sys.stdin.isatty():
        if args.env and os.path.isfile(args.env):
            raise InputError(f"no log was given, since --env took {args.env}: write 'explain FILE --env'")
        end = "Ctrl-Z and Enter" if os.name == "nt" else "Ctrl-D"
        print(f"Paste the log, then press {end}.", file=sys.stderr)
    rules = read_settings(args).rules
    excerpt = open_log(log)
    environment = None if args.env is None else examine_target(args, args.env or None)
    report = explain_excerpt(excerpt, environment, rules=rules)
    fix = in_reply(report) if args.format == "markdown" else after_explain(report, args.env, log)
    print_report(report, args, fix=fix)
    return report.exit_status(args.fail_on or "error")
