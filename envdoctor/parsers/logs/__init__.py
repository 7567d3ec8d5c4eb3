"""Crash logs and pasted bug reports, turned into facts."""

from __future__ import annotations

from collections.abc import Iterable

from envdoctor.model.log import Crash, Failure, LogFacts
from envdoctor.parsers.logs.compilers import compile_errors
from envdoctor.parsers.logs.frames import plain_tracebacks, whole_gdb_frames
from envdoctor.parsers.logs.installers import read_install_failure
from envdoctor.parsers.logs.loader import load_errors
from envdoctor.parsers.logs.machine import is_notebook, read_machine
from envdoctor.parsers.logs.scanner import Scanner
from envdoctor.parsers.logs.signals import fatal_signal, status_signal
from envdoctor.skips import skip

MAX_FAILURES = 200  # half of them from each end of the log


def read_log(lines: Iterable[str], status: int | None = None) -> LogFacts:
    """Read clean lines (see `paste.py`). `status` is the program's exit status, if we ran it."""
    lines = list(lines)
    scanner = Scanner()
    for line in whole_gdb_frames(plain_tracebacks(lines)):
        scanner.read(line)
    scanner.finish()
    messages = scanner.lines
    if status is not None and (name := status_signal(status)):
        messages.append(f"The command was killed by {name}.")
    crash = None
    if death := fatal_signal(messages):
        crash = Crash(*death, tuple(scanner.native), tuple(reversed(scanner.stack)))
    elif scanner.native and not scanner.failures:
        messages.append("A native backtrace, without the signal that led to it.")
        crash = Crash("a signal", len(messages) - 1, tuple(scanner.native))
    failures = _without_repeats(scanner.failures or scanner.quoted)
    if len(failures) > MAX_FAILURES:
        skip(f"of its {len(failures)} exceptions, only the first and the last {MAX_FAILURES // 2} were examined")
        del failures[MAX_FAILURES // 2 : -MAX_FAILURES // 2]
    paths = "\n".join(dict.fromkeys(line for line in lines if "/" in line or "\\" in line))
    text = "\n".join([paths, *(line for line in messages if "/" not in line and "\\" not in line)])
    return LogFacts(
        tuple(messages),
        tuple(failures),
        tuple(load_errors(messages)),
        crash,
        notebook=scanner.notebook or is_notebook(text),
        machine=read_machine(text),
        install=read_install_failure(messages, failures),
        compile_errors=tuple(compile_errors(messages)),
    )


def _without_repeats(failures: list[Failure]) -> list[Failure]:
    """Drop the exceptions that a title or a summary repeats without their traceback."""

    def start(failure: Failure) -> str:
        return failure.message.partition("\n")[0][:40]

    traced = {start(failure) for failure in failures if failure.frames}
    return [failure for failure in failures if failure.frames or failure.link or start(failure) not in traced]
