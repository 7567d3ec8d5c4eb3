"""Finds and reads a project's settings, and a baseline."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from envdoctor.model.codec import DecodeError, decode
from envdoctor.model.findings import Finding, Severity
from envdoctor.util.encoding import decode_text
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

MAX_BYTES = 16 * 1024 * 1024
_NAMES = ("envdoctor.toml", "pyproject.toml")


@frozen
class _BaselineEntry:
    """The keys of a report's finding that a baseline needs."""

    rule: str
    severity: Severity
    subjects: tuple[str, ...]
    message: str
    affects: tuple[str, ...] = ()


class SettingsTable(NamedTuple):
    values: dict[str, Any]
    path: str
    key: str  # of the table within the file


def find_settings() -> SettingsTable | None:
    """Return the first settings from the working folder upwards, as far as the top of the repository."""
    try:
        folder = os.getcwd()
    except OSError:
        return None
    while True:
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in _NAMES)):
            if found := read_settings(os.path.relpath(path), named=False):
                return found
        if os.path.lexists(os.path.join(folder, ".git")) or os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)


def read_settings(path: str, *, named: bool = True) -> SettingsTable | None:
    """Read one file. A pyproject.toml that was not named and does not mention envdoctor is never an error."""
    shared = os.path.basename(path) == "pyproject.toml"
    try:
        text = _read(path)
    except InputError:
        if shared and not named:
            return None
        raise
    if shared and not named and "envdoctor" not in text:
        return None
    from envdoctor.util.toml import parse_toml

    try:
        document = parse_toml(text)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    tool = document.get("tool")
    if not isinstance(tool, dict) or "envdoctor" not in tool:
        if shared and named:
            raise InputError(f"{path}: it has no [tool.envdoctor] table")
        return None if shared else SettingsTable(document, path, "")
    if not isinstance(tool["envdoctor"], dict):
        raise InputError(f"{path}: tool.envdoctor: expected a table")
    return SettingsTable(tool["envdoctor"], path, "tool.envdoctor")


def read_baseline(path: str) -> tuple[Finding, ...]:
    """Return a report's findings, also the ignored ones, so that a baseline can be written while one is in use."""
    how = f"'envdoctor check --format json -o {path}' writes one"
    if not os.path.exists(path):
        raise InputError(f"the baseline {path} does not exist; {how}, when run without that baseline")
    try:
        report = json.loads(_read(path))
        items = [*report["findings"], *report.get("ignored", ())]
        entries = (decode(_BaselineEntry, item) for item in items)
        return tuple(Finding(one.rule, one.severity, one.subjects, one.message, affects=one.affects) for one in entries)
    except (DecodeError, json.JSONDecodeError) as error:
        raise InputError(f"the baseline {path} is damaged ({error}); {how}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"the baseline {path} is not a report; {how}") from None


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    text = decode_text(data) if len(data) <= MAX_BYTES else None
    if text is None:
        raise InputError(f"{path}: not text, or larger than {MAX_BYTES >> 20} MB")
    return text
