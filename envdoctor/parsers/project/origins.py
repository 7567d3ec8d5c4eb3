"""Where a project's files say that packages come from, as written.

This is for installers alone. It holds logins, so none of it goes into a snapshot or a message.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from envdoctor.model.location import Location
from envdoctor.parsers.listings.values import Table, text
from envdoctor.util.records import frozen


@frozen
class Address:
    """A repository, an archive or a folder."""

    url: str  # or a path
    location: Location
    name: str | None = None  # not every line says
    extras: tuple[str, ...] = ()
    marker: str = ""
    editable: bool = False
    hashes: tuple[str, ...] = ()


@frozen
class NamedIndex:
    """An index in a table of uv, Poetry or Pipenv, or in a lock."""

    url: str
    name: str = ""  # logins in variables go by it
    explicit: bool = False  # it serves only the packages that name it
    default: bool = False  # it takes the place of the main index
    flat: bool = False  # a folder or a page of files


@frozen
class Assignment:
    package: str
    index: NamedIndex
    marker: str = ""
    extra: str | None = None  # it holds only where this extra is installed


@dataclass
class Origins:
    options: list[tuple[str, str, Location]] = field(default_factory=list)  # of a requirements file, by long name
    indexes: list[NamedIndex] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)  # packages that come from one index alone
    addresses: list[Address] = field(default_factory=list)
    hashes: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # by name and version: "sha256:…"
    files: dict[str, list[str]] = field(default_factory=dict)  # by package: URLs and paths, where a lock names no index
    local: set[str] = field(default_factory=set)  # the packages that uv's sources take from no index
    builds_itself: bool = False  # only a build can tell all that the project requires


def url_of(source: Table) -> str | None:
    """Return a table such as `{git = …, tag = …}` as the URL or path that installers take."""
    if repository := text(source, "git"):
        if "://" not in repository and ":" in repository:  # git@host:owner/name
            repository = f"ssh://{repository.replace(':', '/', 1)}"
        revision = text(source, "rev", "tag", "branch", "ref")
        url = f"git+{repository.removeprefix('git+')}{f'@{revision}' if revision else ''}"
    else:
        url = text(source, "url", "path", "file") or ""
    inner = text(source, "subdirectory")
    return f"{url}#subdirectory={inner}" if url and inner else url or None
