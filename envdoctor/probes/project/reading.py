"""Reads the project files that were found."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from envdoctor.model.location import Location
from envdoctor.model.machine import Machine
from envdoctor.model.project import ProjectFile, ProjectRequirement, Unread
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.project import read_project_file, read_project_text
from envdoctor.parsers.project.locks import read_project_lock, target_of
from envdoctor.probes.project.discovery import Candidate
from envdoctor.util.errors import InputError


def read_candidates(machine: Machine, candidates: list[Candidate], snapshot: Snapshot) -> tuple[ProjectFile, ...]:
    """Return each file that declares something. A line that two of them include is listed only in the first."""
    files: list[ProjectFile] = []
    seen: set[str] = set()
    for candidate in candidates:
        file = _read(machine, candidate, snapshot)
        lines = [_adjusted(line, candidate) for line in file.requirements if line.location.path not in seen]
        unread = () if candidate.group else tuple(one for one in file.unread if one.location.path not in seen)
        seen.update(line.location.path for line in lines if not line.group)
        if lines or file.python or unread:
            files.append(replace(file, requirements=tuple(lines), unread=unread))
    return tuple(files)


def _read(machine: Machine, candidate: Candidate, snapshot: Snapshot) -> ProjectFile:
    def read(path: str) -> str:
        return read_project_text(machine.view, posixpath.join(machine.project or "/", path))

    try:
        if candidate.format == "lock":
            return read_project_lock(
                candidate.path, candidate.tool, read(candidate.path), target_of(snapshot.interpreter)
            )
        return read_project_file(candidate.path, candidate.format, read(candidate.path), read)
    except (OSError, InputError) as error:
        reason = f"cannot be read: {error.strerror if isinstance(error, OSError) else error}"
        return ProjectFile(candidate.path, candidate.format, unread=(Unread(Location(candidate.path), reason),))


def _adjusted(line: ProjectRequirement, candidate: Candidate) -> ProjectRequirement:
    return replace(line, group=line.group or candidate.group, kind="constraint" if candidate.constraints else line.kind)
