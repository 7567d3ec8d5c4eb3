"""A log file, or standard input, read as a stream."""

from __future__ import annotations

import os
import re
import sys
from typing import BinaryIO

from envdoctor.parsers.logs.excerpt import Excerpt
from envdoctor.util.encoding import sniff_encoding
from envdoctor.util.errors import InputError

CHUNK = 1024 * 1024
_HEAD = 4096
_PACKED = {b"\x1f\x8b": "gzip", b"PK\x03\x04": "zip", b"BZh9": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


def open_log(target: str) -> Excerpt:
    name = "standard input" if target == "-" else target
    try:
        if target == "-":
            if sys.stdin is None:
                raise InputError("standard input is closed: name the log's file")
            return _read(sys.stdin.buffer, name)
        if os.path.isdir(target):
            raise InputError(f"{name}: a folder, not a log (for an environment, use 'check' or --env)")
        with open(target, "rb") as file:
            return _read(file, name)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def _read(stream: BinaryIO, name: str) -> Excerpt:
    chunk = stream.read(CHUNK)
    if packed := next((kind for magic, kind in _PACKED.items() if chunk.startswith(magic)), None):
        raise InputError(f"{name}: a binary file ({packed}), not a log: unpack it first")
    # A log that was truncated while open, or that several processes wrote to, has runs of zeros among its lines.
    if sniff_encoding(chunk) is None and not _is_text(chunk.replace(b"\0", b"")[:_HEAD]):
        raise InputError(f"{name}: a binary file, not a log")
    excerpt = Excerpt()
    while chunk:
        excerpt.feed(chunk)
        chunk = stream.read(CHUNK)
    if not excerpt.text().strip("\ufeff \t\r\n"):
        raise InputError(f"{name}: empty, so there is nothing to explain")
    return excerpt


def _is_text(head: bytes) -> bool:
    """Return whether there are lines, and none of the control characters that no terminal output has."""
    return b"\n" in head and not re.search(rb"[\x01-\x06\x10-\x1a]", head)
