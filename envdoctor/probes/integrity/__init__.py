"""Installed files against RECORD and conda-meta. Names and sizes are compared; nothing is hashed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from envdoctor.model.files import FileView, entries, kind_of, read_text
from envdoctor.model.integrity import FileFault
from envdoctor.probes.context import Context
from envdoctor.probes.packages.editables import pointers_of
from envdoctor.probes.packages.inventory import Installation, code_among
from envdoctor.specs.versions import normalize

EXAMPLES = 3
# Images are slimmed by deleting these, and several wheels ship them at the top level by mistake.
_DISPENSABLE = re.compile(
    r"/(tests?|testing|testdata|examples?|samples|docs?|benchmarks?|idlelib|turtledemo|(?<!Library/)bin|share)/"
)
_NAMESPACE_STUB_BYTES = 1000


def probe_integrity(context: Context) -> tuple[FileFault, ...]:
    view = context.machine.view
    # A Linux distribution's packages follow other conventions.
    installations = [found for found in context.inventory.installations if found.package.manager != "system"]
    faults = [*_overwritten(context), *_installed_twice(installations), *_dead_egg_links(context)]
    for installation in installations:
        package = installation.package
        if installation.problem:
            faults.append(
                FileFault("bad-metadata", package.key, examples=(installation.record,), detail=installation.problem)
            )
        elif package.active and package.editable:
            faults += _editable_gone(view, installation)
        elif package.active:
            faults += _against_record(context, installation)
    return tuple(faults)


def _matters(path: str, context: Context, installation: Installation) -> bool:
    location = installation.package.location
    top = location if location and path.startswith(location) else context.interpreter.prefix or ""
    return not _DISPENSABLE.search(path, len(top))


def _against_record(context: Context, installation: Installation) -> Iterator[FileFault]:
    """Yield the missing and leftover files. Each folder is listed once, instead of asking for each file."""
    view, package = context.machine.view, installation.package
    folders: dict[str, list[str]] = {}
    for path in installation.code:
        folder, _, name = path.rpartition("/")
        folders.setdefault(folder, []).append(name)
    missing: list[str] = []
    leftover: list[str] = []
    for folder, names in folders.items():
        if not _matters(f"{folder}/", context, installation):
            continue
        try:
            present = view.listdir(folder) or {}
        except OSError:  # the view records it
            return
        missing += [f"{folder}/{name}" for name in names if name not in present and f"{name}c" not in present]
        if len(present) > len(names):
            leftover += _shadowing_leftovers(context, installation, folder, set(present).difference(names))
    # Cython and the like replace a module's source with an extension on purpose.
    missing = [path for path in missing if not _compiled_in_place(context, path)]
    if missing:
        gone = tuple(module for module in package.modules if _is_gone(installation, module, set(missing)))
        missing.sort(key=lambda path: (path.count("/"), path))
        yield FileFault("missing", package.key, len(missing), tuple(missing[:EXAMPLES]), modules=gone)
    if leftover:
        yield FileFault("leftover", package.key, len(leftover), tuple(sorted(leftover)))


def _compiled_in_place(context: Context, path: str) -> bool:
    folder, _, name = path.removesuffix(".py").rpartition("/")
    present = entries(context.machine.view, folder)
    return path.endswith(".py") and any(name + suffix in present for suffix in context.interpreter.extension_suffixes)


def _is_gone(installation: Installation, module: str, missing: set[str]) -> bool:
    start = f"{installation.package.location}/{module}"
    return any(
        path == f"{start}/__init__.py" or (path.startswith(f"{start}.") and "/" not in path[len(start) :])
        for path in missing
    )


def _shadowing_leftovers(
    context: Context, installation: Installation, folder: str, unrecorded: set[str]
) -> Iterator[str]:
    """Files of no installed version that Python imports in preference to the recorded ones."""
    suffixes = context.interpreter.extension_suffixes
    for name in unrecorded:
        stem, path = name.partition(".")[0], f"{folder}/{name}"
        if f"{folder}/{stem}.py" not in installation.files:
            continue
        if name == stem:  # a package of an earlier version beside the module that replaced it
            path = f"{path}/__init__.py"
        elif name[len(stem) :] not in suffixes:
            continue
        claimed = any(one.package.active for one in context.inventory.claimants(path))
        if not claimed and kind_of(context.machine.view, path) == "file":
            yield path


def _overwritten(context: Context) -> Iterator[FileFault]:
    """Paths that two packages record with different sizes. The size on disk tells who wrote last."""
    lost: dict[tuple[str, str], list[str]] = {}
    for path, claimants in context.inventory.shared_paths():
        sizes = {
            one.package.key: size for one in claimants if one.package.active and (size := one.files[path]) is not None
        }
        if len(set(sizes.values())) < 2 or not code_among([path]) or not _matters(path, context, claimants[0]):
            continue
        if (
            path.endswith("/__init__.py")
            and max(sizes.values()) < _NAMESPACE_STUB_BYTES
            and _is_namespace(context, path)
        ):
            continue
        try:
            found = context.machine.view.stat(path)
        except OSError:
            continue
        winner = next((key for key, size in sizes.items() if found and size == found.size), None)
        for key, size in sizes.items():
            if winner and size != sizes[winner]:
                lost.setdefault((key, winner), []).append(path)
    for (package, winner), paths in sorted(lost.items()):
        yield FileFault("overwritten", package, len(paths), tuple(sorted(paths)[:EXAMPLES]), other=winner)


def _is_namespace(context: Context, path: str) -> bool:
    return bool(re.search("extend_path|declare_namespace", read_text(context.machine.view, path) or ""))


def _installed_twice(installations: list[Installation]) -> Iterator[FileFault]:
    active = {(one.package.key, one.package.location): one for one in installations if one.package.active}
    for stale in installations:
        winner = active.get((stale.package.key, stale.package.location))
        hidden = not stale.package.active and not stale.problem and stale.package.manager == "pip"
        if winner and hidden and stale.package.version != winner.package.python_version:
            yield FileFault("installed-twice", stale.package.key, examples=(stale.record,), other=stale.package.version)


def _editable_gone(view: FileView, installation: Installation) -> Iterator[FileFault]:
    pointers = pointers_of(view, installation)
    targets = [*pointers.folders, *pointers.modules.values()]
    source = urlsplit(installation.package.url or "")
    if not targets and source.scheme == "file":
        targets = [re.sub(r"^/(?=\w:)", "", unquote(source.path))]
    if targets and not any(_may_exist(view, path) or _may_exist(view, f"{path}.py") for path in targets):
        yield FileFault("editable-gone", installation.package.key, examples=tuple(targets[:EXAMPLES]))


def _dead_egg_links(context: Context) -> Iterator[FileFault]:
    """Yield the links of `setup.py develop` whose source is gone, and their metadata with it."""
    view = context.machine.view
    for entry in context.interpreter.path:
        for name in sorted(entries(view, entry.path)) if entry.place != "stdlib" else ():
            if name.endswith(".egg-link"):
                target = (read_text(view, f"{entry.path}/{name}") or "").partition("\n")[0].strip()
                if target and not _may_exist(view, posixpath.join(entry.path, target)):
                    yield FileFault("editable-gone", normalize(name.removesuffix(".egg-link")), examples=(target,))


def _may_exist(view: FileView, path: str) -> bool:
    try:
        return view.stat(path) is not None
    except OSError:
        return True
