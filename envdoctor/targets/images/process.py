"""The state of a process that an image would start, and what activating an environment does to it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field, replace

from envdoctor.model.files import FileView, kind_of, read_text
from envdoctor.parsers.shell import UNKNOWN

DECISIVE = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")  # the variables that findings depend on


@dataclass
class Process:
    """A value that holds `UNKNOWN` is uncertain. In a search path, the entries before that one are not."""

    view: FileView
    variables: dict[str, str]
    folder: str
    private: set[str] = field(default_factory=set)  # the shell's own variables, which are not exported
    python: str | None = None  # a path, or a name to look up in PATH
    uncertain_from: str = ""  # the script or program that first made a variable uncertain

    def child(self) -> Process:
        exported = {name: value for name, value in self.variables.items() if name not in self.private}
        return replace(self, variables=exported, private=set())

    def assign(self, name: str, value: str, certain: bool = True) -> None:
        """Set a variable. An assignment that may not run is assumed to, and the value is marked uncertain."""
        if not certain and not value.startswith(UNKNOWN):
            value = f"{UNKNOWN}:{value}" if value else UNKNOWN
        self.variables[name] = value

    def mark_uncertain(self, *names: str) -> None:
        for name in names or DECISIVE:
            self.assign(name, self.variables.get(name, ""), certain=False)
            self.private.discard(name)

    def uncertain_variables(self) -> list[str]:
        return [n for n in DECISIVE if n not in self.private and UNKNOWN in self.variables.get(n, "")]

    def absolute(self, path: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.folder, path)).lstrip("/")

    def which(self, program: str) -> tuple[str | None, bool]:
        """The file that the name would run, and whether that is certain."""
        if "/" in program:
            path = self.absolute(program)
            return path if self.exists(path) else None, True
        certain = True
        for folder in self.variables.get("PATH", "").split(":"):
            certain = certain and UNKNOWN not in folder
            if self.exists(path := self.absolute(posixpath.join(folder, program))):
                return path, certain
        return None, certain

    def exists(self, program: str) -> bool:
        """Whether the program is there. A venv's dead link counts, since it is the Python that was meant."""
        if kind_of(self.view, program) == "file":
            return True
        return bool(self.view.readlink(program)) and is_venv(self.view, prefix_of(program))

    def activate(self, prefix: str, certain: bool = True) -> None:
        self.assign("PATH", f"{prefix}/bin:{self.variables.get('PATH', '')}", certain)
        self.variables["VIRTUAL_ENV" if is_venv(self.view, prefix) else "CONDA_PREFIX"] = prefix

    def conda_prefix(self, name: str, tool: str) -> str | None:
        """The environment that `conda activate NAME` means."""
        roots = [self.variables.get("MAMBA_ROOT_PREFIX", "")]
        for program in (tool, self.variables.get("CONDA_EXE", "conda")):
            if path := self.which(program)[0]:
                roots.append(prefix_of(self.view.realpath(path)))
        home = self.variables.get("HOME", "")
        places = [root if name == "base" else f"{root}/envs/{name}" for root in filter(None, roots)]
        places = [self.absolute(name)] if "/" in name else [*places, f"{home}/.conda/envs/{name}"]
        return next((place for place in places if kind_of(self.view, f"{place}/conda-meta")), None)

    def behind_shim(self, python: str) -> str:
        """Return the Python that a pyenv shim runs: the version that a variable or a file names."""
        root, _, name = python.rpartition("/shims/")
        if not root:
            return python
        choices = (
            self.variables.get("PYENV_VERSION"),
            read_text(self.view, self.absolute(".python-version"), 4096),
            read_text(self.view, f"{root}/version", 4096),
        )
        versions = next(filter(None, choices), "").replace(":", " ").split()
        paths = (f"{root}/versions/{version}/bin/{name}" for version in versions)
        return next(filter(self.exists, paths), python)


def prefix_of(program: str) -> str:
    return posixpath.dirname(posixpath.dirname(program))


def is_venv(view: FileView, prefix: str) -> bool:
    return kind_of(view, f"{prefix}/pyvenv.cfg") == "file"
