"""Finds modules that shadow others of the same name."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from envdoctor.model.files import entries, is_within
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFault, Shadow
from envdoctor.model.packages import Place
from envdoctor.pyanalysis.finder import Finder
from envdoctor.pyanalysis.outcome import Importer
from envdoctor.pyanalysis.resolver import ModuleResolver
from envdoctor.pyanalysis.scan.search import may_define


def find_shadows(finder: Finder, places: Mapping[str, Place], everyone: Collection[Importer]) -> Iterator[Shadow]:
    """Yield the shadowing modules in `places`, the entries of `sys.path` that come from outside the environment."""
    runtime = finder.runtime
    for index, entry in enumerate(runtime.path):
        names = {name.partition(".")[0] for name in entries(runtime.view, entry)} if entry in places else ()
        for name in sorted(filter(str.isidentifier, names)):
            hidden = finder.find(name, runtime.path[index + 1 :])
            if hidden is None or hidden.kind == "namespace" or name.startswith("__"):
                continue
            winner = finder.find_top(name)
            if winner is None or not is_within(winner.path, entry) or winner.path == hidden.path:
                continue
            if runtime.view.realpath(winner.path) != runtime.view.realpath(hidden.path):
                importers = [one for one in everyone if one.module == name]
                owner = runtime.owner_of(winner.path)
                yield Shadow(
                    module=name,
                    hidden=runtime.owner_of(hidden.path) or name,
                    place=places[entry],
                    entry=entry,
                    path=winner.folders[0] if winner.folders else winner.path,
                    winner=owner,
                    affected_importers=tuple(
                        sorted({one.owner for one in importers if one.owner and one.owner not in (owner, PROJECT)})
                    ),
                    used_by_project=any(one.owner == PROJECT and not one.fails for one in importers),
                )


def shadowed_copy_has_name(resolver: ModuleResolver, fault: ImportFault) -> bool:
    """Whether a copy of the module further down the path has what the winning one lacks."""
    runtime, finder = resolver.runtime, resolver.finder
    top, *rest = fault.module.split(".")
    copies = [spec for entry in runtime.path if (spec := finder.find(top, [entry])) and spec.kind != "namespace"]
    if len(copies) < 2:
        return False
    hidden = copies[1]
    for part in rest:
        found = finder.find(part, hidden.folders)
        if found is None:
            return False
        hidden = found
    if fault.name is None or hidden.kind != "source" or finder.find(fault.name, hidden.folders):
        return True
    return may_define(runtime.read(hidden.path) or b"", fault.name)
