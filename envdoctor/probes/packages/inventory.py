"""The installed packages, and which of them owns each file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from envdoctor.model.packages import Package
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen

_CODE = (".py", ".so", ".pyd", ".dll", ".dylib", ".DLL")


@frozen
class ConsoleScript:
    name: str
    module: str
    attribute: str  # the function to call; may be dotted, or empty


@frozen
class Installation:
    """A package with its installer's record of files."""

    package: Package
    record: str  # its dist-info folder or conda-meta file
    files: Mapping[str, int | None]  # absolute path to recorded size; byte code, and a wheel's C headers, left out
    console_scripts: tuple[ConsoleScript, ...] = ()
    problem: str | None = None  # what is wrong with its metadata

    @cached_property
    def code(self) -> list[str]:
        """Its modules and libraries."""
        return code_among(self.files)

    @cached_property
    def sources(self) -> list[str]:
        return [path for path in self.code if path.endswith(".py")]


def code_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.endswith(_CODE) or ".so." in path]


class Inventory:
    def __init__(self, installations: Sequence[Installation]) -> None:
        self.installations = tuple(installations)

    @property
    def packages(self) -> tuple[Package, ...]:
        return tuple(installation.package for installation in self.installations)

    def get(self, name: str) -> Installation | None:
        """Return the active copy of a package."""
        return self._active.get(normalize(name))

    def claimants(self, path: str) -> tuple[Installation, ...]:
        """Return every package whose record lists the path. Links in it are not resolved."""
        return self._claims.get(path, ())

    def owner(self, path: str) -> Package | None:
        claimants = self.claimants(path)
        return claimants[0].package if claimants else None

    def shared_paths(self) -> Iterator[tuple[str, tuple[Installation, ...]]]:
        return ((path, claimants) for path, claimants in self._claims.items() if len(claimants) > 1)

    @cached_property
    def _active(self) -> dict[str, Installation]:
        return {found.package.key: found for found in reversed(self.installations) if found.package.active}

    @cached_property
    def _claims(self) -> dict[str, tuple[Installation, ...]]:
        claims: dict[str, tuple[Installation, ...]] = {}
        for installation in sorted(self.installations, key=lambda found: not found.package.active):
            shared = {path: (*claims[path], installation) for path in installation.files.keys() & claims.keys()}
            claims.update(dict.fromkeys(installation.files, (installation,)))
            claims.update(shared)
        return claims
