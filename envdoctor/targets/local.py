"""The files of this machine."""

from __future__ import annotations

import errno
import mmap
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from envdoctor.model.files import MAX_READ, Buffer, FileStat, Kind

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
# Without O_NONBLOCK, opening a FIFO waits for a writer for ever.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def portable(path: str) -> str:
    """An absolute path with forward slashes, as a view takes it."""
    return os.path.abspath(path).replace(os.sep, "/")


class LocalView:
    """A `FileView` of the real file system."""

    def stat(self, path: str) -> FileStat | None:
        try:
            found = os.stat(path)
        except ValueError:  # a NUL in the path
            return None
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise
        mode = found.st_mode
        kind: Kind = "file" if stat.S_ISREG(mode) else "dir" if stat.S_ISDIR(mode) else "other"
        identity, executable = (found.st_dev, found.st_ino), bool(mode & 0o111)
        return FileStat(kind, found.st_size, identity, found.st_mtime_ns, found.st_ctime_ns, executable)

    def listdir(self, path: str) -> Mapping[str, Kind] | None:
        try:
            with os.scandir(path) as found:
                return {entry.name: "file" if entry.is_file(follow_symlinks=False) else _kind(entry) for entry in found}
        except ValueError:
            return None
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise

    def read(self, path: str, limit: int = MAX_READ) -> bytes:
        descriptor, size = _open_regular(path)
        try:
            data = os.read(descriptor, min(size or 4096, limit))
            # Files in /proc have no size, and a network file system may answer in parts.
            while len(data) != size and (more := os.read(descriptor, min(1 << 20, limit - len(data)))):
                data += more
            return data
        finally:
            os.close(descriptor)

    @contextmanager
    def map(self, path: str) -> Iterator[Buffer]:
        descriptor, size = _open_regular(path)
        try:
            mapped = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) if size else None
        finally:
            os.close(descriptor)
        if mapped is None:
            yield b""
        else:
            with mapped:
                yield mapped

    def readlink(self, path: str) -> str | None:
        try:
            return os.readlink(path).replace(os.sep, "/")
        except (OSError, ValueError):
            return None

    def realpath(self, path: str) -> str:
        try:
            return os.path.realpath(path).replace(os.sep, "/")
        except (OSError, ValueError):
            return path


def _kind(entry: os.DirEntry[str]) -> Kind:
    try:
        return "file" if entry.is_file() else "dir" if entry.is_dir() else "other"
    except OSError:  # a loop of links
        return "other"


def _open_regular(path: str) -> tuple[int, int]:
    if "\0" in path:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    descriptor = os.open(path, _OPEN_FLAGS)
    found = os.fstat(descriptor)
    if not stat.S_ISREG(found.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return descriptor, found.st_size
