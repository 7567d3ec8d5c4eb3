"""Shared libraries: their families, and the packages that supply them (rules/tables/libraries.toml)."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal

from envdoctor.data.tables import table
from envdoctor.util.records import frozen

Trait = Literal["driver", "runtime", "backward-compatible", "interchangeable", "all-gpus"]


@frozen
class Family:
    """Libraries that are released together. The table's header explains the fields."""

    name: str
    files: str
    title: str
    subject: str | None = None
    owner: str | None = None
    main: str | None = None
    package: str | None = None
    symbols: str | None = None
    traits: tuple[Trait, ...] = ()


@frozen
class Supplier:
    """The packages that install one library."""

    debian: str | None = None
    conda: str | None = None
    brew: str | None = None
    wheel: str | None = None  # how the names of its wheels start


@frozen
class RemovedSymbols:
    symbols: str  # a pattern
    package: str
    since: str  # the releases without them
    keep: str  # the releases with them
    source: str


@cache
def families() -> dict[str, Family]:
    rows = table("libraries")["families"].items()
    return {name: Family(name, **{"title": name, **row, "traits": tuple(row.get("traits", ()))}) for name, row in rows}


@cache
def family_of(library: str) -> Family | None:
    """Return the family of a library, given its soname, file name or path."""
    name = library.rpartition("/")[2].removeprefix("lib")
    name = name.lower() if name.lower().endswith(".dll") else name
    found = _matcher("files").match(name)
    return list(families().values())[int(found.lastgroup[1:])] if found and found.lastgroup else None


@cache
def family_of_main_library(stem: str) -> Family | None:
    """Return the family whose main library has this stem: `libcudnn` is one, and `libcudnn_ops` is not."""
    found = _matcher("main").fullmatch(stem.removeprefix("lib"))
    return list(families().values())[int(found.lastgroup[1:])] if found and found.lastgroup else None


def has_trait(library: str, trait: Trait) -> bool:
    family = family_of(library)
    return family is not None and trait in family.traits


def general_subject(library: str | None) -> str | None:
    """Return the subject that stands for a library, whichever package supplies it: "libstdc++", "cudnn"."""
    family = family_of(library or "")
    return family.subject if family else None


def library_owner(library: str) -> str | None:
    """Return the subject or package that a library's name alone points to, as for a line of a log."""
    family = family_of(library)
    return family.subject or family.owner if family else None


def supplier_of(library: str) -> Supplier:
    rows, name = table("libraries")["libraries"], library.rpartition("/")[2]
    return Supplier(**rows.get(name) or rows.get(name.partition(".so")[0], {}))


def known_soname(library: str) -> str | None:
    """Return the table's soname for a library that is named without its version: libsndfile.so.1 for libsndfile.so."""
    start = library.partition(".so")[0] + ".so"
    return next((name for name in table("libraries")["libraries"] if name.startswith(start)), None)


def removed_symbols() -> list[RemovedSymbols]:
    return [RemovedSymbols(**row) for row in table("libraries")["removed"]]


def lxml_releases(libxml2_series: str) -> str | None:
    """Return the range of lxml releases whose Linux wheels contain this series of libxml2."""
    releases: str | None = table("libraries")["lxml"].get(libxml2_series)
    return releases


@cache
def _matcher(column: Literal["files", "main"]) -> re.Pattern[str]:
    """One pattern for all families, which compiles many times faster than one each. Group `fN` is family N."""
    patterns = enumerate(getattr(family, column) for family in families().values())
    return re.compile("|".join(f"(?P<f{number}>{pattern})" for number, pattern in patterns if pattern))


@cache
def _windows_dlls() -> frozenset[str]:
    return frozenset(table("libraries")["windows"]["system"].split())


def is_windows_dll(name: str) -> bool:
    """Whether every Windows has this DLL. An API set is a name that the loader redirects, and need not be a file."""
    name = name.lower().removesuffix(".dll")
    return name.startswith(("api-ms-", "ext-ms-")) or name in _windows_dlls()


def is_visual_cpp(name: str) -> bool:
    """Whether the Visual C++ Redistributable installs this DLL."""
    return re.fullmatch(table("libraries")["windows"]["redistributable"], name.lower()) is not None


def locks_mutex_on_load(name: str) -> bool:
    return re.fullmatch(table("libraries")["windows"]["lock-on-load"], name.lower()) is not None


def is_mkl(name: str) -> bool:
    """Whether it is MKL's single DLL, which loads the rest of MKL by itself."""
    return name.lower().startswith("mkl_rt")
