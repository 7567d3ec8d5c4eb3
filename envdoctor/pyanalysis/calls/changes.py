"""Ask the release history about a name that the installed files lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from envdoctor.data.history import package_history
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.finder import Runtime
from envdoctor.pyanalysis.modules import Module
from envdoctor.specs.versions import dotted, parse_version


def path_in_history(places: Iterable[tuple[Module, str]], keyword: str | None = None) -> str | None:
    """Return the dotted path under which some release has had one of these names, or its keyword.

    A place is a module and a name within it, such as "DataFrame.append".
    """
    for module, name in places:
        if history := package_history(module.owner or ""):
            for path in _paths(module.name, name.removesuffix(".__init__").removesuffix(".__new__")):
                if history.lookup(path, keyword=keyword).present:
                    return path
    return None


def suggests_absence(runtime: Runtime, holder: Module, path: str, keyword: str | None = None) -> bool:
    """Whether the history speaks for a name or its keyword being gone, where the source cannot show it."""
    history = package_history(holder.owner or "")
    return history is None or history.lookup(path, keyword=keyword).suggests_absence(_installed(runtime, holder) or "")


def was_removed(runtime: Runtime, holder: Module, path: str, *, is_module: bool) -> bool:
    """Whether an earlier release had this module or name, and the installed one is known not to."""
    history = package_history(holder.owner or "")
    if history is None or (version := parse_version(_installed(runtime, holder))) is None:
        return False
    name = history.lookup(path, module=is_module)
    return name.has(str(version)) is False and any(release.parsed < version for release in name.present)


def _installed(runtime: Runtime, holder: Module) -> str | None:
    return dotted(runtime.version[:2]) if holder.owner == STDLIB else runtime.version_of(holder.owner or "")


def _paths(module: str, name: str) -> Iterator[str]:
    """A name is usually exported by the packages above its module, and stays there when the module moves."""
    parts = module.split(".")
    return (".".join([*parts[:size], name]) for size in range(1, len(parts) + 1))
