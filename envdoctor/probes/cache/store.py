"""The results of the slow probes, kept until anything that they looked at changes.

An entry lists every file and variable that the probes depended on, with a digest of their state. Using it
means computing that digest again, which is one `stat` for each file.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from envdoctor.model.codec import decode, encode
from envdoctor.model.machine import Machine
from envdoctor.model.release import __version__
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.cache.folder import digest, evict, is_settled, read_entry, write_entry
from envdoctor.probes.cache.tracking import FAILED, Dependency, without_data
from envdoctor.util.folders import PACKAGE, cache_folder

MAX_BYTES = 64 * 1024 * 1024
MAX_ENTRIES = 64
WAIT_SECONDS = 30  # for another rank that is making the same entry


def cached(machine: Machine, key: object, asked: set[Dependency], probe: Callable[[], Snapshot]) -> Snapshot:
    """`probe` adds to `asked` as it goes. `key` is all else that its result depends on."""
    folder = cache_folder()
    if folder is None:
        return probe()
    path = os.path.join(folder, digest(repr((__version__, PACKAGE, sys.version, key)).encode()) + ".json")
    if found := _load(path, machine):
        return found
    with _file_lock(path) as waited:
        if waited and (found := _load(path, machine)):
            return found
        started = time.time_ns()
        snapshot = probe()
        if not any(item.crashed for item in snapshot.skipped) and all(kind != FAILED for kind, _ in asked):
            _store(path, machine, asked | _own_code(), snapshot, started)
        return snapshot


def _own_code() -> set[Dependency]:
    if not os.path.isdir(PACKAGE):
        return {("stat", os.path.dirname(PACKAGE))}  # the zipapp
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    return {("stat", file) for file in files if isinstance(file, str) and file.startswith(PACKAGE)}


def _current_state(machine: Machine, dependencies: dict[str, list[str]]) -> tuple[str, int]:
    """Return the digest of the dependencies, and the latest time at which one of the files may have changed."""
    answers: list[Any] = []
    latest = 0
    for how in ("stat", "content"):
        for path in dependencies.get(how, ()):
            try:
                found = os.stat(path)
            except (OSError, ValueError) as error:
                answers.append(getattr(error, "errno", None))
                continue
            if how == "stat" and stat.S_ISDIR(found.st_mode):
                answers.append(found.st_mode)  # nobody looked inside
            else:  # not the device's number, which differs between the nodes that mount one file system
                changed = max(found.st_ctime_ns, found.st_mtime_ns) if os.name == "nt" else found.st_ctime_ns
                answers.append((found.st_ino, found.st_size, found.st_mtime_ns, changed))
                latest = max(latest, changed)
    view = machine.view
    answers += map(view.readlink, dependencies.get("link", ()))
    answers += map(view.realpath, dependencies.get("real", ()))
    answers += (os.access(path, os.R_OK) for path in dependencies.get("access", ()))
    answers += map(machine.variables.get, dependencies.get("variable", ()))
    answers += (_project_names(machine, path) for path in dependencies.get("project", ()))
    return digest(ascii(answers).encode()), latest


def _project_names(machine: Machine, path: str) -> object:
    try:
        return sorted((without_data(machine.view.listdir(path)) or {}).items())
    except OSError as error:
        return error.errno


def _load(path: str, machine: Machine) -> Snapshot | None:
    try:
        entry = json.loads(read_entry(path, MAX_BYTES) or b"")
        if _current_state(machine, entry["dependencies"])[0] != entry["answers"]:
            return None
        return decode(Snapshot, entry["snapshot"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _store(path: str, machine: Machine, asked: set[Dependency], snapshot: Snapshot, started: int) -> None:
    dependencies: dict[str, list[str]] = {}
    for how, what in sorted(asked):
        dependencies.setdefault(how, []).append(what)
    answers, latest = _current_state(machine, dependencies)
    if not is_settled(latest, started):
        return  # something changed while it was being read, or just before
    body = json.dumps({"dependencies": dependencies, "answers": answers, "snapshot": encode(snapshot, compact=True)})
    write_entry(path, body.encode())
    evict(os.path.dirname(path), MAX_BYTES, MAX_ENTRIES)


@contextlib.contextmanager
def _file_lock(path: str) -> Iterator[bool]:
    """When many ranks start together, one probes and the others wait for it. Yields whether this one waited.

    The lock only saves work. Those that waited do not take it in turn, and without it all is still correct.
    """
    if sys.platform == "win32":  # it has no shared locks
        yield False
        return
    descriptor, waited = None, False
    try:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            descriptor = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
            deadline = time.monotonic() + WAIT_SECONDS
            while not _try_lock(descriptor, shared=waited) and time.monotonic() < deadline:
                waited = True
                time.sleep(0.05)
        yield waited
    finally:
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.unlink(f"{path}.lock")
            os.close(descriptor)


def _try_lock(descriptor: int, *, shared: bool) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
