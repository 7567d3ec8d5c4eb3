"""The user's folders for caches and for state, as the XDG specification and Windows place them, and the checkout."""

from __future__ import annotations

import os

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def cache_folder() -> str | None:
    """A zipapp is run in order to leave nothing behind, so it uses the folder only if it is there already."""
    folder = _folder("XDG_CACHE_HOME", "~/.cache", "")
    return folder if folder and (os.path.isdir(PACKAGE) or os.path.isdir(folder)) else None


def state_folder() -> str | None:
    return _folder("XDG_STATE_HOME", "~/.local/state", "-state") if os.path.isdir(PACKAGE) else None


def _folder(variable: str, default: str, windows_suffix: str) -> str | None:
    """Return `None` without a home."""
    base, name = os.environ.get(variable, ""), "envdoctor"
    if not os.path.isabs(base):
        base = os.environ.get("LOCALAPPDATA", "") if os.name == "nt" else os.path.expanduser(default)
        name += windows_suffix if os.name == "nt" else ""
    return os.path.join(base, name) if os.path.isabs(base) else None


def repository_root(folder: str) -> str | None:
    """Return the top of the git checkout that holds this folder."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)
    return folder


def nearest_existing(path: str) -> str:
    """Return the path, or else the ancestor in which it would be made."""
    while not os.path.lexists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path
