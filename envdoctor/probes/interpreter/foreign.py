"""An environment of another operating system that lies on this machine's disk. No fact of this machine is its own."""

from __future__ import annotations

import errno
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from envdoctor.model.files import MAX_READ, Buffer, FileStat, FileView, Kind, is_within
from envdoctor.model.machine import Machine
from envdoctor.model.windows_paths import WindowsFiles
from envdoctor.probes.interpreter.layout import prefix_of

_SYSTEM_FOLDER = re.compile(r"/(usr|opt|etc|proc|sys|dev|s?bin|lib(64)?|Library|System)(/|$)")


def as_foreign(machine: Machine) -> Machine:
    """Hide this machine's variables and system folders. dyld's variables can only be meant for the environment."""
    variables = {name: value for name, value in machine.variables.items() if name.startswith("DYLD_")}
    prefix = prefix_of(machine.python)
    own = (prefix, machine.view.realpath(prefix), machine.project, WindowsFiles(machine.view, prefix).locate("C:/"))
    view = _WithoutHost(machine.view, tuple(folder for folder in own if folder and folder != "/"))
    return replace(machine, view=view, variables=variables, live=False, foreign=True)


class _WithoutHost:
    def __init__(self, view: FileView, own: tuple[str, ...]) -> None:
        self._view, self._own = view, own

    def stat(self, path: str) -> FileStat | None:
        return None if self._hides(path) else self._view.stat(path)

    def listdir(self, path: str) -> Mapping[str, Kind] | None:
        return None if self._hides(path) else self._view.listdir(path)

    def read(self, path: str, limit: int = MAX_READ) -> bytes:
        return self._view.read(self._visible(path), limit)

    def map(self, path: str) -> AbstractContextManager[Buffer]:
        return self._view.map(self._visible(path))

    def readlink(self, path: str) -> str | None:
        return None if self._hides(path) else self._view.readlink(path)

    def realpath(self, path: str) -> str:
        return path if self._hides(path) else self._view.realpath(path)

    def _hides(self, path: str) -> bool:
        return bool(_SYSTEM_FOLDER.match(path)) and not any(is_within(path, folder) for folder in self._own)

    def _visible(self, path: str) -> str:
        if self._hides(path):
            raise FileNotFoundError(errno.ENOENT, "not part of the examined system", path)
        return path
