"""The installed packages, pip's and conda's."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.model.files import FileView
from envdoctor.model.findings import Skipped
from envdoctor.model.machine import Machine
from envdoctor.model.system import Interpreter
from envdoctor.probes.packages.conda import join_conda, read_conda_records
from envdoctor.probes.packages.distributions import read_distributions
from envdoctor.probes.packages.inventory import Installation, Inventory
from envdoctor.probes.packages.unlisted import with_found_files

SAMPLED_FILES = 40


def probe_packages(machine: Machine, interpreter: Interpreter, skipped: list[Skipped]) -> Inventory:
    view = machine.view
    found: list[Installation] = []
    for entry in interpreter.path:
        try:
            found += [] if entry.place == "stdlib" else list(read_distributions(view, entry.path, entry.place))
        except OSError as error:
            reason = f"{entry.path} cannot be read: {error.strerror}"
            skipped.append(Skipped("packages", reason, essential=entry.place == "environment"))
    try:
        if interpreter.kind in ("conda", "pixi") and interpreter.prefix:
            found = join_conda(view, list(read_conda_records(view, interpreter.prefix)), found)
    except OSError as error:
        skipped.append(Skipped("packages", f"conda-meta cannot be read: {error.strerror}", essential=True))
    found = with_found_files(view, found, skipped)
    return Inventory(sorted(_mark_shadowed(view, found), key=lambda one: (one.package.key, not one.package.active)))


def _mark_shadowed(view: FileView, installations: list[Installation]) -> list[Installation]:
    """Mark shadowed copies inactive. The first on `sys.path` wins; within a folder, the one whose files match."""
    copies: dict[str, list[Installation]] = {}
    for installation in installations:
        package = installation.package
        if package.active and (package.manager != "conda" or package.dist_name):
            copies.setdefault(package.key, []).append(installation)
    shadowed: set[str] = set()
    for first, *others in copies.values():
        if others:
            same_folder = [one for one in (first, *others) if one.package.location == first.package.location]
            winner = max(same_folder, key=lambda one: _freshness(view, one))
            shadowed.update(one.record for one in (first, *others) if one is not winner)
    return [replace(i, package=replace(i.package, active=False)) if i.record in shadowed else i for i in installations]


def _freshness(view: FileView, installation: Installation) -> tuple[bool, float, int]:
    sized = [(path, size) for path, size in installation.files.items() if size and "-info/" not in path]
    sample = sized[:: max(1, len(sized) // SAMPLED_FILES)]
    try:
        intact = sum((found := view.stat(path)) is not None and found.size == size for path, size in sample)
        record = view.stat(installation.record)
    except OSError:
        return False, 0, 0
    return installation.problem is None, intact / max(1, len(sample)), record.modified_ns if record else 0
