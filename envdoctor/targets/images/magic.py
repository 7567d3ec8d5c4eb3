"""File formats, by their first bytes."""

from __future__ import annotations

HEAD = 512

_SIGNATURES = (
    ("tar", 257, b"ustar\0"),
    ("tar", 257, b"ustar  \0"),
    ("gzip", 0, b"\x1f\x8b\x08"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("zstd", 1, b"\x2a\x4d\x18"),  # a skippable frame comes first
    ("xz", 0, b"\xfd7zXZ\0"),
    ("bzip2", 4, b"1AY&SY"),
    ("sif", 32, b"SIF_MAGIC"),  # after the line that makes the file executable
)


def format_of(head: bytes) -> str | None:
    return next((name for name, offset, magic in _SIGNATURES if head.startswith(magic, offset)), None)
