"""The files that a stage holds, as far as they come from the build context or from the Dockerfile itself."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from envdoctor.model.files import is_within
from envdoctor.model.location import Location


class Text(NamedTuple):
    content: str
    start: Location  # of its first line, in the repository


class Context(NamedTuple):
    """The folder that is built. Paths start at `/`, its top."""

    read: Callable[[str], Text]  # raises `OSError`
    glob: Callable[[str], list[str]]
    is_folder: Callable[[str], bool]


class Files(NamedTuple):
    """A list of copies. Of two that cover a path, the later one counts if it has the file."""

    context: Context
    # The source is a path in the context, a text, another stage's files and a path there, or None where it is unknown.
    copies: tuple[tuple[str, str | Text | tuple[Files, str] | None], ...] = ()

    def adding(self, destination: str, source: str | Text | tuple[Files, str] | None) -> Files:
        return self._replace(copies=(*self.copies, (destination, source)))

    def read(self, path: str) -> Text:
        """Raises `FileNotFoundError` for a file that was never copied, and `OSError` for one that cannot be read."""
        for destination, source in reversed(self.copies):
            if source is None and fnmatchcase(path, destination):
                raise OSError(errno.ESTALE, "a command writes or changes it")
            if source is None or not is_within(path, destination):
                continue
            if isinstance(source, Text):
                return source
            read, start = (self.context.read, source) if isinstance(source, str) else (source[0].read, source[1])
            try:
                return read(posixpath.normpath(posixpath.join(start, posixpath.relpath(path, destination))))
            except (FileNotFoundError, NotADirectoryError):
                if path == destination and isinstance(source, str):
                    raise OSError(errno.ENXIO, f"{source.lstrip('/')} is not in the build context") from None
        raise FileNotFoundError(errno.ENOENT, "no COPY brings it from the build context")

    def find(self, path: str) -> Text | None:
        try:
            return self.read(path)
        except OSError:
            return None
