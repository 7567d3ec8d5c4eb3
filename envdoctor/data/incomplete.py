"""Packages that can be installed without the part that does the work: see `tables/incomplete-packages.toml`."""

from __future__ import annotations

from envdoctor.data.tables import table
from envdoctor.model.codec import decode
from envdoctor.model.packages import Package
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen


@frozen
class Placeholder:
    user: str
    module: str
    supplies: str


@frozen
class CompiledPart:
    packages: tuple[str, ...]
    module: str
    extension: str
    instead: tuple[tuple[str, str], ...]  # a range of releases, and the distribution of those that has the part


@frozen
class MetaPackage:
    package: str
    releases: str
    cores: tuple[str, ...]
    others: tuple[str, ...]
    advice: str


@frozen
class IncompletePackages:
    gpu_kernels: tuple[str, ...]
    compiled: tuple[CompiledPart, ...]
    meta: tuple[MetaPackage, ...]


def incomplete_packages() -> IncompletePackages:
    rows = table("incomplete-packages")
    return decode(IncompletePackages, {key: rows[key] for key in ("gpu_kernels", "compiled", "meta")})


def known_placeholder(name: str) -> Placeholder | None:
    row = table("incomplete-packages")["placeholders"].get(name)
    return Placeholder(**row) if row else None


def is_placeholder(package: Package) -> bool:
    """Return whether an installed distribution only holds a name on the index."""
    is_empty = bool(package.tags) and package.requires == () and not (package.modules or package.editable)
    return is_empty and package.manager == "pip" and numbers(package.version)[:2] == (0, 0)
