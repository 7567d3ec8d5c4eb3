"""Installed or listed packages."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

from envdoctor.specs.conda import parse_spec
from envdoctor.specs.requirements import Requirement, parse_requirement
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen

Place = Literal["environment", "user-site", "PYTHONPATH", "project", "base"]


@frozen
class CondaRecord:
    build: str | None = None
    channel: str | None = None
    subdir: str | None = None
    depends: tuple[str, ...] | None = None
    constrains: tuple[str, ...] = ()


@frozen
class Package:
    """One package. A conda package that installs a Python distribution is one entry, under conda's name."""

    name: str
    version: str | None = None
    manager: Literal["pip", "conda", "system"] = "pip"  # "system": a Linux distribution's own
    dist_name: str | None = None  # conda only: the Python distribution in it (`torch` in `pytorch`)
    dist_version: str | None = None  # conda only: that distribution's version, where it differs
    installer: str | None = None
    location: str | None = None  # the folder on `sys.path` that holds it
    place: Place = "environment"  # "base": the Python that a venv inherits packages from
    active: bool = True  # False where another copy of the distribution wins
    modules: tuple[str, ...] = ()  # top-level import names
    requires: tuple[str, ...] | None = None  # PEP 508 lines
    requires_python: str | None = None
    tags: tuple[str, ...] = ()  # of the wheel that it came from
    url: str | None = None  # where it came from, when not from an index
    editable: bool = False
    conda: CondaRecord | None = None
    constraint: str | None = None  # listings: the range asked for, when no version is given
    extras: tuple[str, ...] = ()  # listings: the extras asked for, normalised
    index: str | None = None  # listings: the index that it is stated to come from, without credentials
    applies: tuple[str, ...] = ()  # lock files: names of the resolutions that hold it; empty for all

    @cached_property
    def key(self) -> str:
        """The normalised name that rules and subjects use."""
        return normalize(self.dist_name or self.name)

    @property
    def python_version(self) -> str | None:
        """The version that Python's tools see."""
        return self.dist_version or self.version

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """Its `Requires-Dist` lines, those of its extras included."""
        return tuple(filter(None, map(parse_requirement, self.requires or ())))

    @cached_property
    def dependencies(self) -> frozenset[str]:
        """The names that it requires without an extra, on any platform, by pip's metadata or by conda's."""
        specs = filter(None, map(parse_spec, (self.conda and self.conda.depends) or ()))
        return frozenset(
            [*(one.name for one in self.requirements if not one.optional), *(normalize(s.name) for s in specs)]
        )

    @cached_property
    def all_dependencies(self) -> frozenset[str]:
        """`dependencies`, and the names that its extras require."""
        return self.dependencies.union(one.name for one in self.requirements)

    @property
    def label(self) -> str:
        return f"{self.key} {self.python_version}" if self.python_version else self.key


@frozen
class Resolution:
    """One platform's view of a lock file."""

    name: str
    markers: tuple[tuple[str, str], ...] = ()
    python: str | None = None
    selection: str = ""  # what is installed on top of the default, such as "extra:gpu"
