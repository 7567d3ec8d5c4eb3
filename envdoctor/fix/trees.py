"""Lists, links and removes the files of an environment."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable
from typing import Literal

Kind = Literal["file", "link", "folder"]

STATE_FOLDER = ".envdoctor"  # in an environment: the journal of the last fix
_INSTALLED_INTO = frozenset({"bin", "dlls", "etc", "include", "lib", "lib64", "library", "man", "scripts", "share"})
_NOT_OF_A_CONDA_ENVIRONMENT = frozenset({"envs", "pkgs", "conda-bld", STATE_FOLDER})


def top_entries(prefix: str) -> list[str]:
    """Return the names in `prefix` that installers write to. It may hold a project or other environments too."""
    names = os.listdir(prefix)
    if "conda-meta" in names:
        return [name for name in names if name not in _NOT_OF_A_CONDA_ENVIRONMENT]
    windows = (name for name in names if name.endswith((".exe", ".dll")))
    return [*(name for name in names if name.lower() in _INSTALLED_INTO or name == "pyvenv.cfg"), *windows]


def kind_of(entry: os.DirEntry[str]) -> Kind | None:
    """Return `None` for a socket, a pipe or a device."""
    return "link" if entry.is_symlink() else "folder" if entry.is_dir() else "file" if entry.is_file() else None


def list_tree(root: str, tops: Iterable[str] | None = None) -> dict[str, Kind]:
    """Return everything at and under `tops` by relative path, each folder before its content. No link is followed."""
    found: dict[str, Kind] = {}
    wanted = None if tops is None else set(tops)
    folders = [""]
    for folder in folders:
        with os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                if (folder or wanted is None or entry.name in wanted) and (kind := kind_of(entry)):
                    path = f"{folder}{os.sep}{entry.name}" if folder else entry.name
                    found[path] = kind
                    folders += [path] if kind == "folder" else []
    return found


def link_or_copy(source: str, target: str) -> None:
    """Give a file or a symbolic link a second name. Use it only where nothing will write into either."""
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
        return
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError:  # another file system, one without hard links, or another user's file
        shutil.copy2(source, target)


def is_edited_in_place(path: str) -> bool:
    """Return whether installers write into this file. Through a hard link, that would change both copies."""
    return path.startswith("conda-meta") or path.endswith(".pth")


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def bytecode_of(root: str, paths: Iterable[str]) -> set[str]:
    """Return the compiled forms of these files, which Python could take for those of a replacement."""
    modules: dict[str, set[str]] = {}
    for folder, name in (os.path.split(path) for path in paths if path.endswith(".py")):
        modules.setdefault(os.path.join(folder, "__pycache__"), set()).add(name[:-3])
    found: set[str] = set()
    for cache, names in modules.items():
        with contextlib.suppress(OSError):
            compiled = os.listdir(os.path.join(root, cache))
            found.update(os.path.join(cache, name) for name in compiled if name.partition(".")[0] in names)
    return found


def remove_tree(path: str) -> None:
    """Remove a folder, even where a program has taken away the right to write to parts of it."""
    shutil.rmtree(path, ignore_errors=True)
    if is_folder(path):
        for folder, folders, files in os.walk(path):
            # Only Windows refuses to remove a read-only file. Elsewhere a file may be a hard link to an original.
            for inside in (os.path.join(folder, name) for name in (".", *folders, *files * (os.name == "nt"))):
                with contextlib.suppress(OSError):
                    if not os.path.islink(inside):
                        os.chmod(inside, stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)


def parents(path: str) -> Iterable[str]:
    """Yield the folders above a path, the nearest first."""
    while (above := os.path.dirname(path)) not in ("", path):
        yield (path := above)


def real_path(path: str) -> str:
    """Resolve the links on the way to a path, but not the path itself."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))
