"""Progress on a terminal's standard error: a spinner, the current step and the time so far."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from envdoctor.cli.command import tell
from envdoctor.util.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.3
MAX_LINE = 200


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step, once the work has proved to be long. It is erased at the end."""
    started = time.monotonic()
    with ExitStack() as stack:
        display = cache(lambda: stack.enter_context(_spinner("")))

        def show(step: str) -> None:
            if _is_watched() and time.monotonic() - started > QUIET_SECONDS:
                display().update(display().task_ids[0], description=printable(step), refresh=True)

        yield show


@contextmanager
def spinning(step: str) -> Iterator[None]:
    """Show a spinner below the lines that `say` prints."""
    with ExitStack() as stack:
        if _is_watched():
            stack.enter_context(_spinner(step))
        yield


def say(text: str) -> None:
    """Print a line that stays, in a log too."""
    tell(printable(text)[:MAX_LINE])


def _is_watched() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _spinner(step: str) -> Progress:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn("line"), TextColumn("{task.description}", "dim", markup=False), TimeElapsedColumn()
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)  # for the lines above it
    progress = Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False)
    progress.add_task(step, total=None)
    return progress
