"""Finds the nearest release that has a name, by reading single modules of the index's wheels."""

from __future__ import annotations

import ast
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import cache

from packaging.version import Version

from envdoctor.fix.resolve.index import Release
from envdoctor.fix.resolve.releases import Releases, last_of_each_series
from envdoctor.pyanalysis.finder import absolute_name
from envdoctor.pyanalysis.syntax import bindings, parse

MAX_MODULES = 12  # that star imports may lead to, in one wheel
MAX_SOURCE = 8 << 20


def nearest_with(releases: Releases, package: str, installed: Version, module: str, name: str | None) -> Release | None:
    """Return the nearest release whose `module` has `name`, an earlier one if there is one.

    Only what the source shows counts, so a name that a module makes at run time is not found.
    """

    @cache
    def has(release: Release) -> bool:
        wheel = releases.wheel(release)
        if wheel is None:
            return False
        with releases.index.open_wheel(wheel) as archive:
            return has_name(archive, module, name)

    usable = releases.usable(package)
    earlier = last_of_each_series(release for release in usable if release.version < installed)[::-1]
    later = last_of_each_series(release for release in usable if release.version > installed)
    return _first(earlier, has) or _first(later, has)


def has_name(archive: zipfile.ZipFile, module: str, name: str | None) -> bool:
    members = set(archive.namelist())

    def exists(dotted: str) -> bool:
        stem = dotted.replace(".", "/")
        return any(member.startswith((f"{stem}/", f"{stem}.")) for member in members)

    if name is None or exists(f"{module}.{name}"):
        return exists(module)
    modules = [module]
    for current in modules:
        stem = current.replace(".", "/")
        path = next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in members), None)
        try:
            small = path and archive.getinfo(path).file_size <= MAX_SOURCE
            tree = parse(archive.read(path)) if path and small else None
        except (zipfile.BadZipFile, zlib.error):
            return False
        if tree is None or path is None:
            continue
        if _defines(tree, name):
            return True
        package = current if path.endswith("/__init__.py") else current.rpartition(".")[0]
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


def _first(releases: Sequence[Release], has: Callable[[Release], bool]) -> Release | None:
    """Take doubling steps until one has it, then bisect."""
    without = -1
    for found in doubling(-1, len(releases)):
        if has(releases[found]):
            while found - without > 1:
                middle = (found + without) // 2
                without, found = (without, middle) if has(releases[middle]) else (middle, found)
            return releases[found]
        without = found
    return None


def doubling(after: int, count: int) -> list[int]:
    """Return the positions 1, 2, 4, 8… after `after`, and the last of `count`."""
    steps = (after + 2**power for power in range(count.bit_length() + 1))
    return sorted({min(step, count - 1) for step in steps}) if after < count - 1 else []
