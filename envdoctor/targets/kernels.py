"""Jupyter's kernels: which Python a notebook runs in, which need not be the shell's."""

from __future__ import annotations

import json
import os
import string
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from envdoctor.targets.commands import Command, parse_command
from envdoctor.targets.live import shell_python
from envdoctor.util.errors import InputError

_MAX_PARENTS = 8  # between the kernel and us: a shell, and perhaps uvx or timeout


def installed_kernels() -> dict[str, Command]:
    """Return the Python kernels by name. As in Jupyter, the first folder that has a name wins."""
    kernels: dict[str, Command] = {}
    for data in _data_folders():
        folder = os.path.join(data, "kernels")
        for name in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) and os.path.isdir(folder) else ():
            if name.lower() not in kernels and (command := _command(os.path.join(folder, name), data)):
                kernels[name.lower()] = command
    return kernels


def kernel_name(notebook: str) -> str | None:
    match _read_json(notebook):
        case {"metadata": {"kernelspec": {"name": str(name)}}}:
            return name.lower()
    return None


def calling_kernel() -> str | None:
    """Return the Python of the kernel that started us, as `!envdoctor` in a cell does."""
    process = os.getppid()
    for _ in range(_MAX_PARENTS):
        words, process = _arguments_and_parent(process)
        if any(word.startswith(("ipykernel", "colab_kernel_launcher")) for word in words[1:]) and "-m" in words:
            return parse_command(words).python
    return None


def _arguments_and_parent(process: int) -> tuple[list[str], int]:
    try:
        if sys.platform == "linux":
            with open(f"/proc/{process}/cmdline", "rb") as arguments, open(f"/proc/{process}/stat", "rb") as status:
                return os.fsdecode(arguments.read()).split("\0"), int(status.read().rpartition(b")")[2].split()[1])
        from envdoctor.util.child import run_child

        parent, *words = run_child(["ps", "-ww", "-o", "ppid=,args=", "-p", str(process)], 5).stdout.split()
        return words, int(parent)
    except (OSError, ValueError, IndexError):
        return [], 0


def _data_folders() -> Iterator[str]:
    """The order of `jupyter --paths` for a user in a virtual environment."""
    home, variables = os.path.expanduser("~"), os.environ
    yield from filter(None, variables.get("JUPYTER_PATH", "").split(os.pathsep))
    try:
        scripts = os.path.dirname(shell_python())
        yield from (os.path.join(prefix, "share", "jupyter") for prefix in (os.path.dirname(scripts), scripts))
    except InputError:
        pass
    default = {
        "darwin": os.path.join(home, "Library", "Jupyter"),
        "win32": os.path.join(variables.get("APPDATA", home), "jupyter"),
    }.get(sys.platform, os.path.join(variables.get("XDG_DATA_HOME") or f"{home}/.local/share", "jupyter"))
    yield variables.get("JUPYTER_DATA_DIR") or default
    yield from ("/usr/local/share/jupyter", "/usr/share/jupyter")


def _command(folder: str, data: str) -> Command | None:
    spec = _read_json(os.path.join(folder, "kernel.json"))
    argv, variables = (spec.get("argv"), spec.get("env")) if isinstance(spec, dict) else (None, None)
    if not (isinstance(argv, list) and argv and all(isinstance(word, str) for word in argv)):
        return None
    # ipykernel's wheel ships a bare "python", which Jupyter replaces with the one that it runs in.
    beside = os.path.normpath(os.path.join(data, "..", "..", "bin", argv[0]))
    pairs = variables.items() if isinstance(variables, dict) else ()
    settings = [f"{name}={string.Template(str(value)).safe_substitute(os.environ)}" for name, value in pairs]
    try:
        command = parse_command(["env", *settings, beside if os.path.isfile(beside) else argv[0], *argv[1:]])
    except InputError:
        return None
    return replace(command, program=None) if command.python else None


def _read_json(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except (OSError, ValueError, RecursionError):  # Jupyter passes over such a kernel; --for reports such a notebook
        return None
