"""What the user's project declares: its requirements, constraints and locked versions."""

from __future__ import annotations

from typing import Literal

from envdoctor.model.location import Location
from envdoctor.util.records import frozen

ProjectFormat = Literal[
    "requirements", "pyproject", "setup.cfg", "setup.py", "environment.yml", "Pipfile", "lock", "script"
]
ProjectTool = Literal["pip", "uv", "poetry", "pdm", "pipenv", "pixi", "conda"]


@frozen
class ProjectRequirement:
    """One line of a project file."""

    name: str  # normalised, and as pip knows it: `torch` for conda's `pytorch`
    location: Location  # may be in an included file; relative to the project's folder where it lies inside
    specifier: str = ""  # PEP 440, whatever the file's syntax; empty for any version
    # A constraint limits a package without asking for it. A locked version was chosen by a tool, not by a person.
    kind: Literal["requirement", "constraint", "locked"] = "requirement"
    extras: tuple[str, ...] = ()
    marker: str = ""  # PEP 508
    group: str | None = None  # the extra or the development group that asks for it, if a plain install does not
    url: str | None = None  # a repository, archive or folder, without credentials: never to be sought on an index
    conda: str | None = None  # the match spec, where conda is to install it

    def __str__(self) -> str:
        return self.conda or self.name + self.specifier


@frozen
class PackageIndex:
    """An index line of a project file or a listing."""

    url: str  # without credentials
    kind: Literal["index-url", "extra-index-url", "find-links"] = "index-url"
    packages: tuple[str, ...] = ()  # the only ones that come from it; empty for any


@frozen
class Unread:
    """A line or a file that could not be read. Its text is not kept, since that may hold a password."""

    location: Location
    reason: str  # continues a sentence that starts with the location
    include: bool = False  # a whole file of requirements is missing

    def __str__(self) -> str:
        return f"{self.location} {self.reason}"


@frozen
class ProjectFile:
    """A file that somebody would install from, together with the files that it includes."""

    path: str
    format: ProjectFormat
    tool: ProjectTool = "pip"  # the one that installs from it
    requirements: tuple[ProjectRequirement, ...] = ()  # of a lock file, those that apply to this machine
    indexes: tuple[PackageIndex, ...] = ()
    name: str | None = None  # the project's own distribution, normalised
    python: ProjectRequirement | None = None
    advisory: bool = False  # the environment was evidently not installed from it, so an unmet line is only a note
    unread: tuple[Unread, ...] = ()


@frozen
class OwnModule:
    """A module that the program cannot import, although it is the project's own."""

    module: str
    state: Literal["not-installed", "not-built"]
    on_path: str  # the folder that holds its top-level package
    folder: str | None = None  # from which pip can install it
    source: str | None = None  # of an extension
