"""A folder on disk as the root of a view. The host never gets to resolve one of its links."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property

from envdoctor.model.files import Buffer, FileStat
from envdoctor.targets.images.storage import Extent, whole
from envdoctor.targets.images.view import NodeKind
from envdoctor.targets.local import LocalView

_DISK = LocalView()


class DiskNode:
    def __init__(self, path: str, kind: NodeKind, open_files: ExitStack) -> None:
        self.kind = kind
        self._path = path
        self._open_files = open_files

    @cached_property
    def target(self) -> str:
        return _DISK.readlink(self._path) or ""

    @cached_property
    def children(self) -> Mapping[str, DiskNode]:
        with os.scandir(self._path) as found:
            return {entry.name: DiskNode(entry.path, _kind(entry), self._open_files) for entry in found}

    def stat(self) -> FileStat:
        found = _DISK.stat(self._path)
        if found is None:
            raise FileNotFoundError(errno.ENOENT, "removed while it was examined", self._path)
        return found

    def read(self, limit: int) -> bytes:
        return _DISK.read(self._path, limit)

    def map(self) -> AbstractContextManager[Buffer]:
        return _DISK.map(self._path)

    def extent(self) -> Extent:
        return whole(self._open_files.enter_context(open(self._path, "rb")))


def _kind(entry: os.DirEntry[str]) -> NodeKind:
    if entry.is_symlink():
        return "link"
    return "dir" if entry.is_dir() else "file" if entry.is_file() else "other"
