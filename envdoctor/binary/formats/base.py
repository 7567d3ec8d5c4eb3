"""What the probes know of a binary, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from envdoctor.model.files import Buffer

MAX_NAME = 8192  # bytes in the name of a library or of a symbol version

Span = tuple[int, int]  # a start and an end in the file


class BinaryError(ValueError):
    """The file is damaged. The text completes "the file ..."."""


class Symbol(NamedTuple):
    name: bytes  # as C spells it, without Mach-O's leading underscore; b"#12" is a PE ordinal
    version: str | None = None  # ELF only


@dataclass(frozen=True, eq=False)
class Binary(ABC):
    """A shared library, an extension module or a program. One file, which several paths may lead to."""

    system: ClassVar[str]  # the operating system that loads this format

    path: str
    cpu: str
    name: str | None  # its soname or install name
    needed: tuple[str, ...]  # the libraries that are loaded with it
    constants: Span  # where its string constants are
    code: Span
    export_count: int  # roughly: enough to tell which of two builds has more

    @abstractmethod
    def defines(self, name: bytes, version: str | None = None) -> bool:
        """Whether it exports this symbol."""

    @abstractmethod
    def imports(self, name: bytes) -> bool:
        """Whether it needs this symbol from another file."""


def text_at(data: Buffer, start: int, limit: int = MAX_NAME) -> str:
    return bytes_at(data, start, limit).decode("utf-8", "surrogateescape")


def bytes_at(data: Buffer, start: int, limit: int = MAX_NAME) -> bytes:
    """Return the NUL-terminated string at this offset."""
    end = data.find(b"\0", start, start + limit) if start < len(data) else -1
    if end < 0:
        raise BinaryError("has a name without an end")
    return data[start:end]
