"""Finds a project's files by their names."""

from __future__ import annotations

import posixpath
import re

from envdoctor.model.files import FileView, entries, kind_of
from envdoctor.model.project import ProjectFormat, ProjectTool
from envdoctor.model.system import Interpreter
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen

_NAMES: dict[str, tuple[ProjectFormat, ProjectTool]] = {
    "uv.lock": ("lock", "uv"),
    "poetry.lock": ("lock", "poetry"),
    "pdm.lock": ("lock", "pdm"),
    "Pipfile.lock": ("lock", "pipenv"),
    "pixi.lock": ("lock", "pixi"),
    "conda-lock.yml": ("lock", "conda"),
    "pylock.toml": ("lock", "pip"),
    "environment.yml": ("environment.yml", "conda"),
    "environment.yaml": ("environment.yml", "conda"),
    "pyproject.toml": ("pyproject", "pip"),
    "Pipfile": ("Pipfile", "pipenv"),
    "setup.cfg": ("setup.cfg", "pip"),
    "setup.py": ("setup.py", "pip"),
}
# requirements.txt, requirements-dev.txt, dev_requirements.in, requirements/test.txt
_REQUIREMENTS = re.compile(r"(?:([\w.-]+)[-_.])?requirements(?:[-_./]([\w.-]+))?\.(?:txt|in)", re.IGNORECASE)
_MAIN = ("", "base", "common", "core", "main", "prod", "production", "requirements", "runtime")
_ENVIRONMENT_FOLDERS = (".venv", "venv", "env", ".env")


@frozen
class Candidate:
    path: str
    format: ProjectFormat
    tool: ProjectTool = "pip"
    group: str | None = None  # "dev" for requirements-dev.txt
    constraints: bool = False


def environment_home(interpreter: Interpreter) -> str | None:
    """Return the project folder that the environment belongs to, by its place or by its manager."""
    folder, name = posixpath.split(interpreter.prefix or "")
    inside = interpreter.kind == "venv" and name in _ENVIRONMENT_FOLDERS and folder != "/"
    return interpreter.managed_project or (folder if inside else None)


def project_folder(view: FileView, start: str, interpreter: Interpreter) -> str | None:
    """Return `start` if it has project files, or else the nearest such folder above it in its Git repository."""
    folders = [start]
    while kind_of(view, f"{folders[-1]}/.git") is None:
        parent = posixpath.dirname(folders[-1])
        if parent in (folders[-1], ""):
            folders = [start]
            break
        folders.append(parent)
    return next((folder for folder in folders if find_candidates(view, folder, interpreter)), None)


def find_candidates(view: FileView, folder: str, interpreter: Interpreter) -> list[Candidate]:
    """Return the project files in a folder, with paths relative to it: locks first, and optional groups last."""
    found = entries(view, folder)
    names = [name for name, kind in found.items() if kind == "file"]
    if found.get("requirements") == "dir":
        names += [
            f"requirements/{name}" for name, kind in entries(view, f"{folder}/requirements").items() if kind == "file"
        ]
    candidates = [Candidate(name, *_NAMES[name]) for name in _NAMES if name in names]
    # Their versions are of conda's packages, and say nothing of another kind of environment.
    candidates = [c for c in candidates if c.format != "lock" or c.tool not in {"pixi", "conda"} - {interpreter.kind}]
    for name in sorted(names, key=lambda name: (not name.endswith(".txt"), len(name), name)):
        if parts := _REQUIREMENTS.fullmatch(name):
            group = normalize(parts[1] or parts[2] or "")
            constraints = group == "constraints"
            candidates.append(
                Candidate(name, "requirements", "pip", None if constraints or group in _MAIN else group, constraints)
            )
    if "constraints.txt" in names:
        candidates.append(Candidate("constraints.txt", "requirements", constraints=True))
    return sorted(candidates, key=lambda candidate: (candidate.group is not None, candidate.constraints))
