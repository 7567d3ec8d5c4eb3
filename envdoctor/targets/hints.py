"""What somebody may have meant by a TARGET that cannot be examined."""

from __future__ import annotations

import os

from envdoctor.model.files import read_text
from envdoctor.targets.local import LocalView, portable
from envdoctor.util.errors import InputError

_DEPTH = 3  # of lib/python3.11/site-packages


def refusal(target: str, problem: str, otherwise: str | None = None) -> InputError:
    """Return the error for a target, with a hint. `otherwise` is the hint if the target suggests none."""
    hint = _hint_for(target) or otherwise
    return InputError(f"{problem} ({hint})" if hint else problem)


def _hint_for(target: str) -> str | None:
    if not os.path.lexists(target):
        prefix = next((path for path in conda_environments() if os.path.basename(path) == target), None)
        return f"for conda's environment of that name, give its folder, {prefix}" if prefix else None
    if target.endswith((".py", ".ipynb")):
        return "to check what a program imports, use 'check --for'"
    above = (os.path.abspath(target + "/.." * depth) for depth in range(1, _DEPTH + 1))
    prefix = next(filter(is_environment, above), None)
    return f"for the environment around it, give {prefix}" if prefix else None


def conda_environments() -> list[str]:
    """Return the folders that conda, mamba and micromamba have registered for this user."""
    known = read_text(LocalView(), portable(os.path.expanduser("~/.conda/environments.txt"))) or ""
    return [path for path in known.splitlines() if os.path.isdir(path)]


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
