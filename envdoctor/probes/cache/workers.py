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
from collections.abc import Callable, Sequence
from typing import Any

from envdoctor.util.folders import PACKAGE

BATCH = 16  # files; a request must fit the 4 kB of a pipe on Windows, and each costs a wait for the GIL
MAX_WORKERS = 6  # the analysis takes summaries no faster than these make them

File = tuple[str, str]  # an entry of `sys.path`, and a source file below it

_START = "import sys; sys.path.append(sys.argv[1]); from envdoctor.probes.cache.scanning import serve; serve()"


class Workers:
    """Each is a fresh Python, since a fork is not to be had on Windows and is unsafe in a notebook's kernel."""

    def __init__(self, count: int, version: tuple[int, ...], is_wanted: Callable[[str], bool]) -> None:
        self._version, self._is_wanted = version, is_wanted
        self._queue: deque[File] = deque()
        self._sent: set[str] = set()
        self._done: dict[str, Any] = {}
        self._signal = threading.Condition()
        self._stopped = False
        self._running = [worker for _ in range(min(count, MAX_WORKERS)) if (worker := self._start())]

    def add(self, files: Sequence[File], *, first: bool = False) -> None:
        """Queue files. Workers follow their own finds first, since the analysis is about to scan what it found."""
        with self._signal:
            if first:
                self._queue.extendleft(reversed(files))
            else:
                self._queue.extend(files)
            self._signal.notify_all()

    def take(self, path: str) -> Any:
        """Return the file's record, if it is ready. Otherwise the file is left to the caller."""
        self._sent.add(path)
        return self._done.pop(path, None)

    def stop(self) -> None:
        with self._signal:
            self._stopped = True
            self._signal.notify_all()
        for process, thread in self._running:
            process.kill()
            thread.join()
            process.wait()
        self._done.clear()

    def _start(self) -> tuple[subprocess.Popen[bytes], threading.Thread] | None:
        # -I and -S keep the examined environment out of the worker, if we are installed in it.
        command = [sys.executable, "-ISB", "-c", _START, os.path.dirname(PACKAGE)]
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
            thread = threading.Thread(target=self._feed, args=(process,), daemon=True)
            thread.start()
        except (OSError, RuntimeError):  # the user may start no more processes or threads
            return None
        return process, thread

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        with contextlib.suppress(OSError, EOFError, ValueError), process.stdin as requests, process.stdout as answers:
            ahead = 0
            while True:
                # Two requests are out at a time, so that the worker does not wait for this thread.
                while ahead < 2 and (batch := self._next_batch(wait=not ahead)):
                    requests.write(marshal.dumps((self._version, batch)))
                    requests.flush()
                    ahead += 1
                if not ahead:
                    return
                answer = answers.read(int.from_bytes(answers.read(8), "little"))
                records, following = marshal.loads(answer)
                self._done.update(records)
                self.add(following, first=True)
                ahead -= 1

    def _next_batch(self, *, wait: bool) -> list[File]:
        batch: list[File] = []
        with self._signal:
            while not self._stopped and len(batch) < BATCH:
                if self._queue:
                    site, path = self._queue.popleft()
                    if path not in self._sent and self._is_wanted(path):
                        self._sent.add(path)
                        batch.append((site, path))
                elif wait and not batch:
                    self._signal.wait()
                else:
                    break
        return batch
