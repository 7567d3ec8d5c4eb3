"""Tells a long compile from a hang, by the CPU time of a child and all that it started. Only Linux shows that."""

from __future__ import annotations

import contextlib
import os
import signal
import time

SAMPLE_SECONDS = 2.0
BUSY_TICKS = 50  # half a second; a process that polls a lock takes minutes to use that


class Activity:
    def __init__(self, session: int) -> None:
        self._session, self._ticks = session, 0
        self._sampled = self._busy = time.monotonic()

    def idle_seconds(self) -> float:
        """Return how long ago the session was last seen at work; 0 where that cannot be seen."""
        now = time.monotonic()
        if now - self._sampled >= SAMPLE_SECONDS:
            members = self._members()
            self._sampled, ticks = now, sum(members.values())
            if not members or abs(ticks - self._ticks) >= BUSY_TICKS:
                self._busy, self._ticks = now, ticks
        return self._sampled - self._busy

    def stop_all(self) -> None:
        """ninja gives each compiler a process group of its own, so a signal to the child's group misses them."""
        for process in self._members():
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)

    def _members(self) -> dict[int, int]:
        """Return each process of the session, with the ticks that it and its finished children have used."""
        members = {}
        for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc/self") else ()):
            with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()  # from the third of proc_pid_stat(5)
                if int(fields[3]) == self._session:
                    members[int(name)] = sum(map(int, fields[11:15]))
        return members
