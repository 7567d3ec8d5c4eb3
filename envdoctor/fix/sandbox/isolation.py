"""Chooses how a trial is kept apart from the real files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable

from envdoctor.fix.sandbox.copy import Copy, bytes_to_copy
from envdoctor.fix.sandbox.launch import CannotIsolate, Isolation
from envdoctor.fix.sandbox.overlay import Overlay
from envdoctor.fix.sandbox.survey import MAX_ENTRIES, Survey
from envdoctor.util.text import listed

MAX_PROJECT_BYTES = 4 * 10**9  # that are copied without reflinks


class NeedsConsent(Exception):
    """A trial could change real files. The message says which, and why."""


def isolate(
    folder: str, environment: Survey, project: Survey, spellings: Iterable[str], in_place: bool
) -> tuple[Isolation, str | None]:
    """Return an overlay or else a copy, and what it leaves at risk. Unless `in_place`, a risk raises `NeedsConsent`."""
    os.makedirs(folder, exist_ok=True)
    try:
        return Overlay(os.path.join(folder, "overlay"), (environment, project)), None
    except CannotIsolate:
        room = shutil.disk_usage(folder).free * 0.8  # the rest is for the candidates
    own, data = bytes_to_copy(environment, folder), bytes_to_copy(project, folder)
    linked = own > room
    risks = [f"the environment ({own / 1e9:.1f} GB)"] * linked
    fits = project.complete and data <= min(MAX_PROJECT_BYTES, room - (0 if linked else own))
    if not fits:
        size = f"{data / 1e9:.1f} GB" if project.complete else f"over {MAX_ENTRIES:,} files"
        risks.append(f"{listed(list(project.roots))} ({size})")
    risk = (
        f"No overlay can be mounted here, and there is too much to copy in {' and '.join(risks)}. "
        "Every trial could overwrite the real files there, such as a checkpoint."
    )
    if risks and not in_place:
        raise NeedsConsent(risk)
    surveys = (environment, project) if fits else (environment,)
    return Copy(os.path.join(folder, "copy"), surveys, filter(None, spellings), linked), risk if risks else None
