"""The Pythons that a new environment can be made with: this machine's, or one that uv or conda gets."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property

from envdoctor.fix import trees
from envdoctor.fix.resolve.installers import MAX_SECONDS, InstallerError, complaint
from envdoctor.fix.resolve.uv import find_uv
from envdoctor.util.child import run_child

_NAME = re.compile(r"python(3(?:\.\d+)?)?(?:\.exe)?", re.IGNORECASE)
_SAY = "import platform as p, ssl, venv; print(p.python_implementation(), p.python_version())"


class Pythons:
    def __init__(self) -> None:
        self._versions: dict[str, str | None] = {}  # by path; None for one that cannot serve

    def on_this_machine(self, version: str) -> str | None:
        """Return the path of a CPython with this minor version, such as "3.8"."""
        paths = (path for path, named in self._programs if named in (version, None))
        return next((path for path in paths if self._version_of(path) == version), None)

    def make(self, version: str, prefix: str) -> None:
        """Make an environment that holds only pip and its companions. Raises `InstallerError`."""
        python, uv, conda = self.on_this_machine(version), find_uv(), find_conda()
        # uv downloads a Python only if its settings allow that. Its own seed is much quicker than ensurepip.
        ways = [[uv, "venv", "--no-project", "--seed", "--python", python or version, prefix]] if uv else []
        if python:
            ways.append([python, "-I", "-B", "-m", "venv", prefix])
        elif conda:
            ways.append([conda, "create", "-y", "-p", prefix, f"python={version}", "pip"])
        try:
            create(ways, prefix)
        except InstallerError as error:
            raise InstallerError(f"Python {version} is not to be had: {error}") from None

    @cached_property
    def _programs(self) -> list[tuple[str, str | None]]:
        """Return each program that may be a Python, with the version that its name or its folder tells."""
        programs: dict[str, str | None] = {}
        for folder in _folders():
            for name in sorted(os.listdir(folder), reverse=True) if os.path.isdir(folder) else ():
                if _NAME.fullmatch(name) and shutil.which(path := os.path.join(folder, name)):
                    real = os.path.realpath(path)  # a venv's link leads to the Python that it was made from
                    told = re.search(r"python(3\.\d+)$", real) or re.search(r"python(3\.\d+)$", path)
                    programs.setdefault(real if _NAME.fullmatch(os.path.basename(real)) else path, told and told[1])
        return list(programs.items())

    def _version_of(self, path: str) -> str | None:
        if path not in self._versions:
            try:
                said = re.fullmatch(r"CPython (3\.\d+)\.\d+\+?", run_child([path, "-IBSc", _SAY], 30).stdout.strip())
            except OSError:
                said = None
            self._versions[path] = said[1] if said else None
        return self._versions[path]


def find_conda() -> str | None:
    """Return conda's path, or that of one of its kind. It is often a shell function, known only by a variable."""
    exported = (os.environ.get(name) for name in ("MAMBA_EXE", "CONDA_EXE"))
    return next(filter(None, map(shutil.which, filter(None, (*exported, "mamba", "micromamba", "conda")))), None)


def create(commands: Sequence[Sequence[str]], prefix: str) -> None:
    """Run these ways of making an environment until one works. Raises `InstallerError` with the last one's words."""
    said = "neither uv nor conda is here to get it"
    for argv in commands:
        done = run_child(argv, MAX_SECONDS, {**os.environ, "CONDA_REGISTER_ENVS": "false"})
        if done.status == 0:
            return
        trees.remove_tree(prefix)
        said = complaint(f"{done.stdout}\n{done.stderr}")
    raise InstallerError(said)


def _folders() -> Iterator[str]:
    """Yield the folders of PATH, pyenv, uv and conda. pyenv's shims stand for its own folders, and are slow."""
    yield from (folder for folder in os.get_exec_path() if os.path.isabs(folder) and not folder.endswith("shims"))
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    shims = [os.path.dirname(folder) for folder in os.get_exec_path() if folder.endswith("shims")]
    stores = [os.path.join(root, "versions") for root in (pyenv, *shims)]
    stores += run_child([uv, "python", "dir"], 30).stdout.splitlines() if (uv := find_uv()) else []
    homes = [home for store in stores for home in sorted(glob.glob(f"{glob.escape(store)}/*"), reverse=True)]
    homes += [os.path.dirname(os.path.dirname(os.environ.get("CONDA_EXE", "")))] * ("CONDA_EXE" in os.environ)
    yield from (home if os.name == "nt" else os.path.join(home, "bin") for home in homes)
