"""Which of an image's Pythons to examine, with which variables, and how sure that is."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.model.files import FileView, entries, kind_of, read_text
from envdoctor.model.image import Assumption, ImageFacts
from envdoctor.model.machine import Machine
from envdoctor.parsers.shell import UNKNOWN
from envdoctor.skips import skip
from envdoctor.specs.versions import normalize
from envdoctor.targets.images.entry_point import follow
from envdoctor.targets.images.manifests import Settings
from envdoctor.targets.images.process import DECISIVE, Process, is_venv, prefix_of
from envdoctor.util.errors import InputError
from envdoctor.util.text import listed

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # what engines set
MAX_SEARCH_DEPTH = 6  # /home/user/.local/share/virtualenvs/app
MAX_SEARCHED = 20_000

_NAMES = ("python", "python3")
_NOT_SEARCHED = ("proc", "sys", "dev", "etc", "node_modules", ".git", "site-packages", "archive-v0", "pipx")
# An environment holds no other environment in these.
_OWN_FOLDERS = ("bin", "lib", "lib64", "share", "include", "pkgs")
_ROOT = ("", "0", "root")
_SEEDS = ("pip", "setuptools", "wheel", "packaging", "uv")


def start_machine(view: FileView, settings: Settings | None, wanted: str | None, facts: ImageFacts) -> Machine:
    """Choose the Python and its variables. `settings` is `None` for a bare root file system."""
    start = settings or Settings()
    variables = {"PATH": DEFAULT_PATH, "HOME": _home(view, start.user), **dict(start.variables)}
    process = follow(Process(view, {"PWD": start.workdir, **variables}, start.workdir), start.command).child()
    with_packages = {identity: python for identity, python in _environments(process) if _has_packages(view, identity)}
    assumptions = []
    if wanted:
        python = _named(process, wanted, list(with_packages.values()))
    else:
        python, certain = _default(process, with_packages, trust_path=settings is not None)
        if not certain and (len(with_packages) > 1 or settings):
            cause = f"the entry point {process.uncertain_from}" if process.uncertain_from else "the image"
            ambiguous = any(identity != _identity(view, python) for identity in with_packages)
            # Nothing says which Python of a root file system is meant, so no choice is a wrong one.
            assumptions.append(Assumption(f"{cause} runs {python}", ("PATH",) if ambiguous and settings else ()))
    if uncertain := tuple(name for name in process.uncertain_variables() if name != "PATH"):
        statement = f"the entry point {process.uncertain_from} adds nothing else to {listed(uncertain)}"
        assumptions.append(Assumption(statement, uncertain))
    others = tuple(sorted(path for identity, path in with_packages.items() if identity != _identity(view, python)))
    # "/" is where an image works when it has no folder of its own.
    project = process.folder if process.folder != "/" and kind_of(view, process.folder) == "dir" else None
    known = _known(process.variables)
    image = replace(
        facts,
        user=None if start.user.partition(":")[0] in _ROOT else start.user,
        set_at_start=tuple(name for name in DECISIVE if known.get(name) != variables.get(name)),
        assumptions=tuple(assumptions),
        other_pythons=others,
    )
    return Machine(view, python, known, project, live=False, image=image)


def _named(process: Process, wanted: str, choices: list[str]) -> str:
    for program in (wanted, *(f"{wanted}/bin/{name}" for name in _NAMES)):
        if python := process.which(program)[0]:
            return process.behind_shim(python)
    there = f": it has {listed(sorted(choices), 6)}" if choices else ""
    raise InputError(f"--python {wanted} names nothing in the image{there}")


def _default(process: Process, with_packages: dict[str, str], trust_path: bool) -> tuple[str, bool]:
    """The Python, and whether it is certain to be the one that runs."""
    found = (process.which(name) for name in (process.python, *_NAMES) if name)
    python, certain = next((answer for answer in found if answer[0]), (None, False))
    if python:
        python = process.behind_shim(python)
        if certain and trust_path:
            return python, True
        if _identity(process.view, python) in with_packages or not with_packages:
            return python, False
    choices = sorted(with_packages.values()) or [path for _, path in _environments(process)]
    if not choices:
        raise InputError("it holds no Python")
    if len(choices) > 1:
        raise InputError(f"cannot tell which Python it runs: choose {listed(choices, 6)} with --python")
    return choices[0], False


def _environments(process: Process) -> Iterator[tuple[str, str]]:
    """Each installation or environment, and its Python."""
    view = process.view
    pending = deque([""])
    for _ in range(MAX_SEARCHED):
        if not pending:
            return
        folder = pending.popleft()
        names = entries(view, folder or "/")
        programs = (f"{folder}/bin/{name}" for name in _NAMES if "bin" in names)
        python = next(filter(process.exists, programs), None)
        if python and "uv-receipt.toml" not in names and not view.readlink(f"{folder}/bin"):
            yield _identity(view, python), python
        if folder.count("/") < MAX_SEARCH_DEPTH:
            skipped = _NOT_SEARCHED + _OWN_FOLDERS if python or folder == "/usr" else _NOT_SEARCHED
            inner = (f"{folder}/{n}" for n in sorted(names) if names[n] == "dir" and n not in skipped)
            pending.extend(path for path in inner if not view.readlink(path))
    if pending:
        skip(f"only {MAX_SEARCHED:,} folders were searched for other Pythons; name one with --python")


def _identity(view: FileView, python: str) -> str:
    """The prefix, which all the names of one Python share."""
    prefix = prefix_of(python)
    return view.realpath(prefix) if is_venv(view, prefix) else prefix_of(view.realpath(python))


def _has_packages(view: FileView, prefix: str) -> bool:
    """Whether anybody installed anything there, apart from the system's package manager."""
    for lib in (f"{prefix}/lib", f"{prefix}/local/lib"):
        for version in filter(re.compile(r"(python|pypy)\d\.\d+t?").fullmatch, entries(view, lib)):
            for site in ("site-packages", "dist-packages"):
                records = (n for n in entries(view, f"{lib}/{version}/{site}") if n.endswith("-info"))
                if any(normalize(name.partition("-")[0]) not in _SEEDS for name in records):
                    return True
    return False


def _home(view: FileView, user: str) -> str:
    name = user.partition(":")[0] or "0"
    for line in (read_text(view, "/etc/passwd", 1 << 20) or "").splitlines():
        fields = line.split(":")
        if len(fields) > 5 and name in (fields[0], fields[2]):
            return fields[5]
    return "/root" if name in _ROOT else "/"


def _known(variables: dict[str, str]) -> dict[str, str]:
    """Return the variables without the entries that could not be worked out."""
    kept = {
        name: ":".join(entry for entry in value.split(":") if UNKNOWN not in entry) for name, value in variables.items()
    }
    return {name: value for name, value in kept.items() if value or not variables[name]}
