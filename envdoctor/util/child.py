"""Child processes with a time limit, which never outlive the doctor."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from envdoctor.util.records import frozen


@frozen
class Finished:
    status: int | None  # negative for a signal; None if it ran out of time
    stdout: str
    stderr: str


def start_child(
    argv: Sequence[str], variables: Mapping[str, str] | None = None, cwd: str | None = None
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that whatever it starts can be stopped with it. Raises `OSError`."""
    return subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=variables,
        cwd=cwd,
        start_new_session=True,
    )


def stop_child(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(child.pid, signal.SIGKILL)
        elif child.poll() is None:
            with contextlib.suppress(OSError):  # Windows has no signal for a group, but this ends the whole tree
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True, check=False)
            child.kill()


def finish_child(child: subprocess.Popen[bytes], seconds: float) -> Finished:
    status: int | None = None
    try:
        stdout, stderr = child.communicate(timeout=seconds)
        status = child.returncode
    except subprocess.TimeoutExpired as expired:
        stdout, stderr = expired.stdout or b"", expired.stderr or b""
    finally:
        stop_child(child)
        # A process stuck inside a driver does not die, and must not hold us up.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(timeout=1)
    return Finished(status, stdout.decode("utf-8", "replace"), stderr.decode("utf-8", "replace"))


def run_child(
    argv: Sequence[str], seconds: float, variables: Mapping[str, str] | None = None, cwd: str | None = None
) -> Finished:
    return finish_child(start_child(argv, variables, cwd), seconds)
