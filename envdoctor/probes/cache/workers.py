"""Worker processes that scan source files ahead of the import analysis.

They only save time: whatever they do not deliver, the analysis scans itself, with the same result.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from envdoctor.util.folders import PACKAGE

BATCH = 8  # files; a small one lets a worker turn to the folder that the analysis has entered since
FILES_PER_WORKER = 100  # in the queue; starting a worker costs as much as scanning so many
MAX_WORKERS = 6  # the analysis takes summaries no faster than these make them

_START = "import sys; sys.path.append(sys.argv[1]); from envdoctor.probes.cache.scanning import serve; serve()"


class Workers:
    """Each is a fresh Python, since a fork is not to be had on Windows and is unsafe in a notebook's kernel."""

    def __init__(self, count: int, version: tuple[int, ...]) -> None:
        self._count, self._version = min(count, MAX_WORKERS), version
        self._queue: deque[tuple[str, list[str]]] = deque()  # a package and some of its files; the urgent at the end
        self._wanted: set[str] = set()
        self._done: dict[str, Any] = {}
        self._signal = threading.Condition()
        self._running: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []
        self._stopped = False

    def add(self, package: str, paths: Sequence[str], *, urgent: bool) -> None:
        """Queue files before all others, or else after them. A file may be queued again to make it urgent."""
        paths = [path for path in paths if path not in self._done]
        with self._signal:
            self._wanted.update(paths)
            self._queue.append((package, paths)) if urgent else self._queue.appendleft((package, paths))
            self._signal.notify_all()
        if len(self._running) < min(self._count, len(self._wanted) // FILES_PER_WORKER):
            self._start()

    def take(self, path: str) -> Any:
        """Return the file's record if it is ready. Otherwise it is left to the caller."""
        self._wanted.discard(path)
        record, self._done[path] = self._done.get(path), None
        return record

    def stop(self) -> None:
        with self._signal:
            self._stopped = True
            self._signal.notify_all()
        for process, thread in self._running:
            process.kill()
            thread.join()
            process.wait()
        self._done.clear()

    def _start(self) -> None:
        # -I and -S keep the examined environment out of the worker, if we are installed in it.
        command = [sys.executable, "-ISB", "-c", _START, os.path.dirname(PACKAGE)]
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            thread = threading.Thread(target=self._feed, args=(process,), daemon=True)
            thread.start()
        except (OSError, RuntimeError):  # the user may start no more processes or threads
            self._count = 0
        else:
            self._running.append((process, thread))

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        with contextlib.suppress(OSError, EOFError, ValueError), process.stdin as requests, process.stdout as answers:
            ahead = 0
            while True:
                # Two requests are out at a time, so that the worker does not wait for this thread.
                while ahead < 2 and (batch := self._next_batch(wait=not ahead)):
                    requests.write(marshal.dumps((self._version, *batch)))
                    requests.flush()
                    ahead += 1
                if not ahead:
                    return
                answer = answers.read(int.from_bytes(answers.read(8), "little"))
                for path, record in marshal.loads(answer).items():
                    self._done.setdefault(path, record)
                ahead -= 1

    def _next_batch(self, *, wait: bool) -> tuple[str, list[str]] | None:
        with self._signal:
            while not self._stopped and (self._queue or wait):
                if not self._queue:
                    self._signal.wait()
                    continue
                package, paths = self._queue[-1]
                batch = [path for path in paths[-BATCH:] if path in self._wanted]
                del paths[-BATCH:]
                if not paths:
                    self._queue.pop()
                if batch:
                    self._wanted.difference_update(batch)
                    return package, batch
        return None
