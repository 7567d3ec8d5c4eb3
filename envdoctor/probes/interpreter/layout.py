"""Where a Python keeps its things, however that was learned."""

from __future__ import annotations

import posixpath
from dataclasses import field

from envdoctor.model.files import FileView, read_text
from envdoctor.util.records import frozen


@frozen
class Layout:
    prefix: str
    base_prefix: str | None
    version: str | None  # "3.11.7", or only "3.11"
    platform: str | None  # as in `sys.platform`
    machine: str | None
    path: tuple[str, ...]  # without the site folders, until `after_startup` has added them
    user_site: str | None
    suffixes: tuple[str, ...]
    site_folders: tuple[str, ...] = ()
    implementation: str = "cpython"
    implementation_version: str | None = None
    kernel: str | None = None
    builtins: frozenset[str] | None = None
    executable: str | None = None  # what really ran, and its variables: a wrapper may have changed both
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)


def prefix_of(python: str) -> str:
    folder = posixpath.dirname(python)
    return posixpath.dirname(folder) if posixpath.basename(folder) in ("bin", "Scripts", "libexec") else folder


def venv_config(view: FileView, prefix: str) -> dict[str, str] | None:
    text = read_text(view, posixpath.join(prefix, "pyvenv.cfg"))
    if text is None:
        return None
    pairs = (line.partition("=") for line in text.splitlines())
    return {key.strip().lower(): value.strip() for key, found, value in pairs if found}


def python_path(variable: str | None, project: str | None, platform: str | None) -> list[str]:
    """The folders of PYTHONPATH. An empty entry is the working folder."""
    parts = variable.replace("\\", "/").split(";" if platform == "win32" else ":") if variable else []
    return [posixpath.normpath(p if p[1:3] == ":/" else posixpath.join(project or "/", p)) for p in parts]
