"""`envdoctor check`."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace

from envdoctor.api.checking import all_environments, check_snapshot, is_here, remember_if_working
from envdoctor.cli.hints import after_check
from envdoctor.cli.installing import add_install_options, check_after_install
from envdoctor.cli.options import SMOKE_HELP, add_rule_options, add_target, examine_target, read_settings
from envdoctor.cli.reports import add_report_options, print_report
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings, WantedMachine


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("more", nargs="*", metavar="TARGET", help="more targets, which end in one summary table")
    add("--all", action="store_true", help="check all your venvs, conda environments and Jupyter kernels")
    add("--for", dest="program", metavar="PROGRAM", help="check only this script, notebook, folder, module or command")
    add("--smoke", action="store_true", help=SMOKE_HELP)
    add("--imports", action="store_true", help="also really import each package, in child processes; includes --smoke")
    add("--timeout", type=float, metavar="SECONDS", help="the time limit for all of those two (default: 900)")
    add("--driver", metavar="VERSION", help="check for a machine with this NVIDIA driver")
    add("--gpu", metavar="NAME", help="check that this GPU can be used: A100, sm_86, MI300X, gfx942")
    add("--machine", metavar="SNAPSHOT", help="check for the machine in this snapshot")
    add("--require-gpu", action="store_true", help="make an unusable GPU an error")
    add("--baseline", metavar="FILE", help="fail only on findings that this earlier JSON report lacks")
    add("--allow-unpinned", action="store_true", help="pass a listing that pins nothing that could be checked")
    add_install_options(parser)
    add_rule_options(parser)
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    started = time.monotonic()
    settings = _settings(args)
    args.fail_on = settings.fail_on

    def check(target: str | None) -> Report:
        if args.install or args.resolve:
            return check_after_install(args, target, settings)
        snapshot = examine_target(
            args,
            target,
            program=args.program,
            imports=args.imports,
            smoke=args.smoke,
            timeout=args.timeout,
            rules=settings.rules,
        )
        report = check_snapshot(snapshot, settings, cache=not args.no_cache)
        if not args.no_cache and is_here(target, snapshot):
            remember_if_working(report, settings)
        if args.allow_unpinned:
            skipped = (replace(one, essential=False) if one.check == "ranges" else one for one in report.skipped)
            return replace(report, skipped=tuple(skipped))
        return report

    if args.more or args.all:
        from envdoctor.cli.several import check_several

        named = [args.target, *args.more] if args.target else []
        return check_several([*named, *(all_environments() if args.all else ())], check, args)
    report = check(args.target)
    same = [("--for", args.program), ("--driver", args.driver), ("--gpu", args.gpu), ("--config", args.config)]
    fix = after_check(report, args.target, [*same, *(("--install", word) for word in args.install)])
    print_report(report, args, time.monotonic() - started, None if args.resolve else fix)
    return report.exit_status(settings.fail_on)


def _settings(args: argparse.Namespace) -> Settings:
    """The command line goes before the file."""
    found = read_settings(args)
    given = WantedMachine("", args.driver, args.gpu, args.machine)
    return replace(
        found,
        machines=found.machines if given == WantedMachine() else (given,),
        require_gpu=found.require_gpu or args.require_gpu,
        baseline=args.baseline or found.baseline,
        fail_on=args.fail_on or found.fail_on,
    )
