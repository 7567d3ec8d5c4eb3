"""What the user's project declares. It has a cache entry of its own, so editing a pin does not cost a whole check."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from functools import partial

from envdoctor.model.files import is_within, kind_of
from envdoctor.model.installed import Installed
from envdoctor.model.machine import Machine
from envdoctor.model.project import ProjectFile
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.cache.store import cached
from envdoctor.probes.cache.tracking import TrackingView
from envdoctor.probes.project.discovery import Candidate, environment_home, find_candidates, project_folder
from envdoctor.probes.project.relevance import relevant_files
from envdoctor.util.text import unique


def probe_project(machine: Machine, snapshot: Snapshot, program: str | None, cache: bool) -> tuple[ProjectFile, ...]:
    """Return the project files that concern the environment of `snapshot`.

    They are sought from the working folder, from that of the program, and in the one that holds the environment.
    """
    interpreter, working = snapshot.interpreter, machine.project
    home = environment_home(interpreter)
    starts = filter(None, (working, _program_folder(machine, program)))
    nearest = [folder for start in starts if (folder := project_folder(machine.view, start, interpreter))]
    files: list[ProjectFile] = []
    for folder in unique(filter(None, (*nearest, home))):
        if candidates := find_candidates(machine.view, folder, interpreter):
            # Paths in the working folder are relative, as the user would type them.
            shown = folder[len(working) :].lstrip("/") if working and is_within(folder, working) else folder
            candidates = [replace(one, path=posixpath.join(shown, one.path)) for one in candidates]
            view = TrackingView(machine.view)
            read = partial(_read, replace(machine, view=view), candidates, snapshot)
            key = (working, candidates, interpreter.prefix, interpreter.markers)
            found = cached(machine, key, view, read) if cache and machine.live else read()
            certain = folder == home or (program is not None and folder in nearest[-1:])
            files += relevant_files(found.snapshot.project_files, snapshot, certain=certain)
    return tuple(files)


def _program_folder(machine: Machine, program: str | None) -> str | None:
    """Return `None` for a module or a console script."""
    path = posixpath.normpath(posixpath.join(machine.project or "/", program.replace("\\", "/"))) if program else None
    kind = kind_of(machine.view, path) if path else None
    return posixpath.dirname(path) if path and kind == "file" else path if kind == "dir" else None


def _read(machine: Machine, candidates: list[Candidate], snapshot: Snapshot) -> Installed:
    from envdoctor.probes.project.reading import read_candidates  # a cached run never needs the parsers

    return Installed(Snapshot(project_files=read_candidates(machine, candidates, snapshot)))
