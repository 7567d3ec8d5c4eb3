"""The lock of what was verified, which a new environment keeps, and the commands that install it again."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Sequence
from pathlib import Path

from envdoctor.fix.resolve.installers import local_path
from envdoctor.model.fixing import FixResult, PackageChange
from envdoctor.plans.commands.shell import Shell
from envdoctor.specs.versions import dotted, numbers
from envdoctor.util.credentials import hide_url_credentials

LOCK, CONDA_LOCK = "requirements-lock.txt", "conda-lock.txt"


def write_lock(prefix: str, result: FixResult, lines: Sequence[str], conda: str | None) -> tuple[str, tuple[str, ...]]:
    """Return the lock's path and the commands. What has no hash is installed apart, or pip would refuse the file."""
    shell, lock, python = Shell(windows=os.name == "nt"), os.path.join(prefix, LOCK), dotted(numbers(result.python)[:2])
    records = [json.loads(Path(path).read_bytes()) for path in glob.glob(f"{glob.escape(prefix)}/conda-meta/*.json")]
    make = [*(("py", f"-{python}") if shell.windows else (f"python{python}",)), "-m", "venv", "NEW"]
    if records:
        urls = sorted(hide_url_credentials(record["url"]) for record in records)
        Path(prefix, CONDA_LOCK).write_text("".join(f"{line}\n" for line in ("@EXPLICIT", *urls)), "utf-8")
        make = [Path(conda or "conda").stem, "create", "-y", "-p", "./NEW", "--file", os.path.join(prefix, CONDA_LOCK)]
    inside = "NEW/bin/python" if not shell.windows else "NEW/python.exe" if records else "NEW/Scripts/python.exe"
    install = [inside, "-m", "pip", "install", "--no-deps"]
    apart = [change for change in result.changes if change.url]
    words = [word for change in apart for word in _words(change)]
    commands = tuple(
        map(shell.run, [make, *([[*install, "-r", lock]] if lines else ()), *([[*install, *words]] if words else ())])
    )
    head = [f"Verified by envdoctor with Python {result.python}. To install it again, into the folder NEW:", *commands]
    Path(lock).write_text("".join(f"{line}\n" for line in (*(f"# {text}" for text in head), *lines)), "utf-8")
    return lock, commands


def _words(change: PackageChange) -> tuple[str, ...]:
    path = local_path(change.url or "")
    return ("-e", path) if path and os.path.isdir(path) else (change.requirement,)
