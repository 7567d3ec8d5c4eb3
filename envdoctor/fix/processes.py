"""Runs installers and the user's command. No process that they start outlives the run."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from envdoctor.util.child import stop_child

_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP")
GRACE_SECONDS = 10  # for a program to release the GPU and end its workers


@contextlib.contextmanager
def running(
    output: IO[bytes],
    argv: Sequence[str],
    variables: Mapping[str, str],
    *,
    cwd: str | None = None,
    lock: int | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process with both streams in `output`. On leaving, it has ended, and so has all that it started.

    The child shares the descriptor `lock`, which therefore stays locked if we are killed and the child goes on.
    Raises `OSError`.
    """
    with contextlib.ExitStack() as stack:
        with uninterrupted():  # or a signal could fall between the start and the promise to end it
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=variables,
                cwd=cwd,
                start_new_session=True,
                pass_fds=() if lock is None or os.name == "nt" else (lock,),
            )
            stack.callback(_end, child)
        yield child


def status_within(child: subprocess.Popen[bytes], seconds: float | None) -> int | None:
    """Return the exit status, or `None` if it is still running after that time."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        return child.wait(seconds)
    return None


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put Ctrl-C and the like off until the end of the block."""
    main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in _STOPPING if main and hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    arrived: list[int] = []
    earlier = {number: signal.signal(number, lambda sent, _: arrived.append(sent)) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        for number in arrived[:1]:
            signal.raise_signal(number)


def _end(child: subprocess.Popen[bytes]) -> None:
    """Ask the process and its group to end, and kill what is left."""
    with uninterrupted():
        if child.poll() is None and _signal_group(child, signal.SIGTERM):
            status_within(child, GRACE_SECONDS)
        stop_child(child)
        status_within(child, GRACE_SECONDS)
        for _ in range(100):  # a killed process may still finish a write. One that nobody reaps stays for ever
            if not _signal_group(child, 0):
                break
            time.sleep(0.01)


def _signal_group(child: subprocess.Popen[bytes], number: int) -> bool:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, number)
            return True
    return False
