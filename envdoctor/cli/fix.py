"""`envdoctor fix`."""

from __future__ import annotations

import argparse
import gc
import sys
from dataclasses import replace

from envdoctor.api.checking import load_settings
from envdoctor.api.fixing import DEFAULT_ATTEMPTS, Fixer, FixRequest, Options, open_fixer
from envdoctor.api.new_environment import Maker, open_maker
from envdoctor.cli.output import write_output
from envdoctor.cli.progress import say, spinning
from envdoctor.model.fixing import FixResult
from envdoctor.model.settings import Settings, WantedMachine
from envdoctor.render.fix import closing_text, render_fix, render_fix_json
from envdoctor.specs.versions import normalize
from envdoctor.util.errors import InputError
from envdoctor.util.text import printable

TAKES_A_COMMAND = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [TARGET] [options] [-- CMD [ARG ...]]"
    parser.epilog = "With CMD, other versions are tried, apart from your files, until CMD works."
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET", help="a Python or an environment (default: this shell's python)")
    add("--for", dest="program", metavar="PROGRAM", help="fix only what matters to this script, notebook or module")
    add("--log", metavar="FILE", help="fix the cause of the failure in this log")
    add("--install", action="append", default=[], metavar="SPEC|FILE", help="install this, in versions that work")
    add("--new", metavar="DIR", help="make a new environment for the project here, and choose its Python")
    add("--undo", action="store_true", help="go back to the packages from before the last fix")
    add("-y", "--yes", action="store_true", help="apply the change without asking")
    add("--in-place", action="store_true", help="let CMD run on the real files if they are too large to copy")
    add("--timeout", type=_positive, metavar="SECONDS", help="CMD works if it is still running after this time")
    add("--attempts", type=_count, default=DEFAULT_ATTEMPTS, metavar="N", help="try at most N sets of versions")
    add("--move-pins", action="store_true", help="allow versions that the project's files rule out")
    add("--build", action="append", default=[], metavar="NAME", help="allow building this package from source")
    add("--driver", metavar="VERSION", help="fix it for a machine with this NVIDIA driver")
    add("--gpu", metavar="NAME|sm_XY", help="fix it for a machine with this GPU")
    add("--fail-on", choices=("error", "warning"), help="the least severity to fix (default: error)")
    add("--config", metavar="FILE", help="read the settings from FILE")
    add("--no-config", action="store_true", help="read no settings")
    add("--format", choices=("text", "json"), default="text")
    parser.set_defaults(command=None)


def run(args: argparse.Namespace) -> int:
    gc.enable()  # unlike a single check, this may run for an hour
    request = _request(args)
    if args.new:
        with open_maker(request, args.new) as maker:
            result = _offer(maker, _plan(maker, args), "Make it?", args)
    else:
        with open_fixer(request) as fixer:
            result = (fixer.was_killed() and _recover(fixer, args)) or _offer(
                fixer, fixer.plan_undo() if args.undo else _plan(fixer, args), "Apply?", args
            )
    write_output(closing_text(result) if args.format == "text" else render_fix_json(result))
    return result.exit_status


def _plan(fixer: Fixer | Maker, args: argparse.Namespace) -> FixResult:
    if args.command:
        say("The command will run several times." + ("" if args.timeout else " For a long run, use --timeout."))
    with spinning("trying versions"):
        result = fixer.plan(in_place=args.in_place)
    if result.at_risk and _can_ask() and _asks(f"{printable(result.at_risk)}\nRun the trials all the same?"):
        with spinning("trying versions"):
            return fixer.plan(in_place=True)
    return result


def _offer(fixer: Fixer | Maker, result: FixResult, question: str, args: argparse.Namespace) -> FixResult:
    """Show the plan, and carry it out if the user agrees."""
    if args.format == "text":
        write_output(render_fix(result, sys.stdout))
        sys.stdout.flush()
    elif result.applicable and (result.undo or (not args.yes and _can_ask())):
        print(render_fix(result, sys.stderr), file=sys.stderr)
    if result.applicable and (args.yes or (_can_ask() and _asks(question))):
        with spinning("changing the environment"):
            return fixer.apply(result)
    return result


def _recover(fixer: Fixer, args: argparse.Namespace) -> FixResult | None:
    """Offer to take back a change that was left half done. Return `None` if the run goes on."""
    say("An earlier 'envdoctor fix' was killed while it changed this environment.")
    result = _offer(fixer, fixer.plan_undo(), "Take that change back?", args)
    if not result.applied:
        return replace(result, complete=False, refusal="run 'envdoctor fix --undo --yes' to take that change back")
    say("That change is taken back.")
    return result if args.undo else None


def _request(args: argparse.Namespace) -> FixRequest:
    if args.command == []:
        raise InputError("no command follows '--', as in 'envdoctor fix -- python train.py'")
    if args.undo and (args.command or args.log or args.install or args.program):
        raise InputError("--undo takes no command, --for, --log or --install")
    if args.new and (args.target or args.undo or args.log):
        raise InputError("--new takes no other environment, --undo or --log")
    if args.log and (args.command or args.install):
        raise InputError("--log does not go with a command or with --install")
    if args.timeout and not args.command:
        raise InputError("--timeout is for the command after '--', and none was given")
    found = Settings() if args.no_config else load_settings(args.config)
    given = WantedMachine("", args.driver, args.gpu)
    settings = replace(found, machines=() if given == WantedMachine() else (given,))
    build = tuple(map(normalize, args.build))
    options = Options(
        args.program, args.fail_on or "error", args.move_pins, build, args.attempts, progress=say, notice=say
    )
    command = tuple(args.command or ())
    return FixRequest(args.target, settings, options, command, (), args.timeout, args.log, tuple(args.install))


def _asks(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _can_ask() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
