"""Which modules each version of Python has. The data is in `rules/tables/stdlib.toml`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache

from envdoctor.data.tables import table
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen


@frozen
class StandardLibrary:
    added: Mapping[str, str]  # a module, and the first Python with it, as "3.9"
    removed: Mapping[str, str]  # a module, and the first Python without it; "3.0" for those of Python 2
    backports: Mapping[str, str]  # a removed module, and the distribution that brings it back
    parts: Mapping[str, Mapping[str, str]]  # an optional module, and what installs it on each system
    optional: frozenset[str]  # missing from a Python that was built without a library, or packaged in pieces
    changing: frozenset[str]  # they gain or lose names from release to release
    growing: frozenset[str]  # they gain names and hardly lose one
    posix_only: frozenset[str]
    windows_only: frozenset[str]
    built_in: frozenset[str]  # compiled into every interpreter
    preloaded: frozenset[str]  # imported before `sys.path` is searched

    def ever_had(self, name: str) -> bool:
        """Whether any version of Python has this top-level module."""
        return name in sys.stdlib_module_names or name in self.removed or name in self.added

    def has(self, name: str, version: tuple[int, ...], platform: str | None) -> bool:
        """Whether a complete Python of this version, with this `sys.platform`, has the top-level module."""
        if not self.ever_had(name) or name in (self.posix_only if platform == "win32" else self.windows_only):
            return False
        return not version or numbers(self.added.get(name, "0")) <= version[:2] < numbers(self.removed.get(name, "99"))


@cache
def standard_library() -> StandardLibrary:
    data = table("stdlib")

    def by_module(key: str) -> dict[str, str]:
        return {name: version for version, names in data[key].items() for name in names.split()}

    sets = ("optional", "changing", "growing", "posix-only", "windows-only", "built-in", "preloaded")
    return StandardLibrary(
        by_module("added"),
        by_module("removed"),
        data["backports"],
        data["parts"],
        **{key.replace("-", "_"): frozenset(data[key].split()) for key in sets},
    )
