"""The entry point. It imports a command only when it is chosen, so that `--help` is instant."""

from __future__ import annotations

import os
import sys

COMMANDS = {
    "check": "find faults (the default command)",
    "fix": "find a change of packages that works, prove it in a trial, and apply it",
    "explain": "name the cause in a crash log or a pasted bug report",
    "run": "check, run a command, and explain it if it dies",
    "report": "print the environment block for a bug report",
    "snapshot": "write the facts as JSON",
    "diff": "show what differs between environments, and what of that matters",
    "rules": "list the rules, or show one with its sources",
}
HELP = """\
usage: envdoctor [COMMAND] [TARGET] [options]

Names what will break in a Python machine-learning environment, why, and the fix.

commands:
{commands}

TARGET is a Python, the folder of an environment, a snapshot, a listing or lock
file, or an image. Without it, it is what 'python' runs in this shell.

options:
  -h, --help  show this help; after a command, show that command's options
  --version   show envdoctor's version

exit status: 0 nothing found, 1 findings, 2 could not examine\
"""
INTERRUPTED, BROKEN_PIPE = 130, 141  # what shells report for SIGINT and SIGPIPE


class _Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that child processes are stopped and scratch files removed."""


def _terminate(number: int, frame: object) -> None:
    raise _Terminated(number)


def program() -> None:
    """The command. Python's own clean-up would spend half a second freeing what the process is about to lose."""
    import gc
    import signal

    gc.disable()
    _leave_pythonpath()
    for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores one
            signal.signal(number, _terminate)
    status = main()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            status = status or 2
    os._exit(status)


def _leave_pythonpath() -> None:
    """Move PYTHONPATH to the end of our own path: it belongs to the target, and must not shadow our modules."""
    given = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    theirs = [entry for entry in sys.path if os.path.abspath(entry) in given] if "PYTHONPATH" in os.environ else []
    sys.path[:] = [entry for entry in sys.path if entry not in theirs] + theirs  # last, in case we live there


def main(argv: list[str] | None = None) -> int:
    try:
        status = _dispatch(sys.argv[1:] if argv is None else argv)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except _Terminated as signalled:
        return 128 + int(signalled.args[0])
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return BROKEN_PIPE
    except OSError as error:  # the commands report their own errors, so this one is from writing
        from envdoctor.cli.command import fail

        return fail(f"cannot write to standard output: {error.strerror or error}")


def _dispatch(argv: list[str]) -> int:
    first = argv[0] if argv else "check"
    if first in ("-h", "--help", "help"):
        print(HELP.format(commands="\n".join(f"  {name:10}{text}" for name, text in COMMANDS.items())))
        return 0
    if first == "--version":
        from envdoctor.model.release import __version__

        print(f"envdoctor {__version__}")
        return 0
    from envdoctor.cli.command import fail, run_command

    if meant := _misspelt_command(first):
        return fail(f"{first}: no such command or file (did you mean '{meant}'?)")
    name = first if first in COMMANDS else "check"
    return run_command(name, COMMANDS[name], argv[1:] if first in COMMANDS else argv)


def _misspelt_command(word: str) -> str | None:
    if word in COMMANDS or not word.isalpha() or os.path.lexists(word):
        return None
    import difflib

    return next(iter(difflib.get_close_matches(word, COMMANDS, 1, 0.75)), None)
