"""Targets that are text: snapshots, report blocks, listings and lock files."""

from __future__ import annotations

import sys

from envdoctor.model.encoding import decode_text
from envdoctor.model.errors import InputError
from envdoctor.model.snapshot import Snapshot
from envdoctor.text.listings import read_listing
from envdoctor.text.stored import read_stored

MAX_DOCUMENT = 64 * 1024 * 1024


def open_document(target: str) -> Snapshot:
    name = "standard input" if target == "-" else target
    data = _read(target, name)
    if len(data) > MAX_DOCUMENT:
        raise InputError(f"{name}: larger than the {MAX_DOCUMENT >> 20} MB allowed for a snapshot or listing")
    text = decode_text(data)
    if text is None:
        raise InputError(f"{name}: a binary file that is neither a Python nor an image")
    if not text.strip():
        raise InputError(f"{name}: empty, so there is nothing to examine")
    try:
        snapshot = read_stored(text) or read_listing(text)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if snapshot is None:
        raise InputError(f"{name}: holds no snapshot, listing or lock file (for a crash log, use 'explain')")
    return snapshot


def _read(target: str, name: str) -> bytes:
    try:
        if target == "-":
            return sys.stdin.buffer.read(MAX_DOCUMENT + 1) if sys.stdin else b""
        with open(target, "rb") as file:
            return file.read(MAX_DOCUMENT + 1)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
