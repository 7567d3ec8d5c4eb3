"""Finds the nearest release that has a name, by reading the wheels that the installer fetches."""

from __future__ import annotations

import ast
from pathlib import Path

from packaging.version import Version

from envdoctor.data.frameworks import is_core
from envdoctor.data.history import Release
from envdoctor.fix.resolve.installers import InstallerError
from envdoctor.fix.resolve.releases import Releases, last_of_each_series
from envdoctor.fix.search.bisection import first_true
from envdoctor.pyanalysis.finder import absolute_name
from envdoctor.pyanalysis.syntax import bindings, parse

MAX_MODULES = 12  # that star imports may lead to, in one wheel
MAX_SOURCE = 8 << 20


def nearest_with(releases: Releases, package: str, installed: Version, module: str, name: str | None) -> Release | None:
    """Return the nearest release whose `module` has `name`, an earlier one if there is one.

    Only what the source shows counts, so a name that a module makes at run time is not found.
    """
    if is_core(package, or_part=True):  # each wheel is gigabytes, and the release history covers them
        return None
    usable = releases.usable(package)
    earlier = last_of_each_series(release for release in usable if release.parsed < installed)[::-1]
    later = last_of_each_series(release for release in usable if release.parsed > installed)

    def has(release: Release) -> bool:
        try:
            return has_name(releases.unpacked(package, release.version), module, name)
        except InstallerError:  # it has no wheel
            return False

    def first(series: list[Release]) -> Release | None:
        position = first_true(lambda at: has(series[at]), 0, len(series))
        return series[position] if position < len(series) else None

    return first(earlier) or first(later)


def has_name(site: Path, module: str, name: str | None) -> bool:
    def exists(dotted: str) -> bool:
        stem = site.joinpath(*dotted.split("."))
        return stem.is_dir() or any(stem.parent.glob(f"{stem.name}.*"))

    if name is None or exists(f"{module}.{name}"):
        return exists(module)
    modules = [module]
    for current in modules:
        stem = site.joinpath(*current.split("."))
        path = next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
        tree = parse(path.read_bytes()) if path and path.stat().st_size <= MAX_SOURCE else None
        if tree is None or path is None:
            continue
        if _defines(tree, name):
            return True
        package = current if path.name == "__init__.py" else current.rpartition(".")[0]
        stars = (one for one in ast.walk(tree) if isinstance(one, ast.ImportFrom) and one.names[0].name == "*")
        starred = (absolute_name(package, "." * one.level + (one.module or "")) for one in stars)
        modules += [one for one in starred if one not in modules][: MAX_MODULES - len(modules)]
    return False


def _defines(tree: ast.Module, name: str) -> bool:
    """Whether a statement binds the name, or lists it in `__all__`, and no later one deletes it."""
    found = False
    for node in tree.body:
        bound = dict(bindings([node]))
        listed = "__all__" in bound and any(getattr(one, "value", None) == name for one in ast.walk(node))
        if name in bound or listed:
            found = not isinstance(node, ast.Delete)
    return found
