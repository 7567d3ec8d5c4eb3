"""All that the model of the loader may ask about the installed packages.

It gets no list of them: its cached result would then depend on every package, and not on the few that it meets.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from envdoctor.model.files import FileView, entries
from envdoctor.model.packages import Package
from envdoctor.probes.cache.inputs import spelling
from envdoctor.probes.context import Context
from envdoctor.probes.packages.inventory import Installation
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen

_SUFFIXES = {"windows": (".dll", ".pyd", ".DLL"), "macos": (".dylib", ".so")}
_ELF_NAME = re.compile(r"\.(so(\.\d[\w.]*)?|pyd)$")


@frozen
class PackageFacts:
    view: FileView
    variables: Mapping[str, str]
    libraries: Mapping[str, list[str]]  # by owner; as recorded, so some may be gone
    named: Callable[[str], Package | None]  # by its key, or by conda's name
    dependencies: Callable[[str], list[str]]  # extras included, but only those that may own a binary
    related: Callable[[str], list[str]]  # likewise, with their own dependencies
    claimants: Callable[[str], list[str]]  # the keys of the packages that record a path
    providers: Callable[[str], list[Package]]  # of a top-level module
    has_module: Callable[[str], bool]  # whether anything on `sys.path` has this top-level name
    is_required: Callable[[str], bool]  # by another package
    spelling: Callable[[str], object] = spelling  # to be told each path that a binary spells out


def package_facts(context: Context) -> PackageFacts:
    machine, inventory = context.machine, context.inventory
    active = [one for one in inventory.installations if one.package.active]
    libraries: dict[str, list[str]] = {}
    for one in active:
        if paths := _libraries(one, context.system.os):
            libraries.setdefault(one.package.key, []).extend(paths)
    packages = [replace(one.package, installer=None) for one in active]
    by_name = {normalize(p.name): p for p in packages} | {p.key: p for p in reversed(packages)}

    # Packages without a list of files may have binaries too. On Windows, any package may add a folder of DLLs.
    unlisted = (
        one.package.key for one in active if not one.code or one.package.editable or context.system.os == "windows"
    )
    may_own = {*libraries, *unlisted}

    @cache
    def declared(key: str) -> set[str]:
        names = by_name[key].all_dependencies if key in by_name else ()
        return {by_name[name].key for name in names if name in by_name}

    def has_module(name: str) -> bool:
        folders = (*(entry.path for entry in context.interpreter.path), *filter(None, [machine.project]))
        on_path = (entry.partition(".")[0] for folder in folders for entry in entries(machine.view, folder))
        return any(name in package.modules for package in inventory.packages) or name in on_path

    return PackageFacts(
        machine.view,
        machine.variables,
        libraries,
        named=by_name.get,
        dependencies=lambda key: sorted(declared(key) & may_own),
        related=cache(lambda key: sorted(declared(key).union(*map(declared, declared(key))) & may_own)),
        claimants=lambda path: [one.package.key for one in inventory.claimants(path)],
        providers=lambda module: [package for package in by_name.values() if module in package.modules],
        has_module=has_module,
        is_required=lambda key: any(key in package.dependencies for package in inventory.packages),
    )


def _libraries(installation: Installation, system: str | None) -> list[str]:
    if suffixes := _SUFFIXES.get(system or ""):
        return sorted(path for path in installation.code if path.endswith(suffixes))
    return sorted(path for path in installation.code if not path.endswith(".py") and _ELF_NAME.search(path))
