"""Turn a fix's actions into steps for the copies that are installed, and for the tool that installed them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from envdoctor.data.frameworks import is_core
from envdoctor.data.project import applicable, is_met
from envdoctor.model.fixes import Action, Change, Command, Reinstall, Remove, Run, Step, Upgrade, changes_in
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectFile
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.copies import conda_record, shadowed_copy, shadows_environment, unshadow
from envdoctor.plans.errors import Refused
from envdoctor.plans.limits import Limits
from envdoctor.plans.moves import Move, PackageAction, companions, move_of
from envdoctor.plans.releases import history_of, is_uninstallable
from envdoctor.plans.sources import origin_of, private_source
from envdoctor.plans.torch_builds import COMPANIONS, index_for, index_of_version, irreplaceable_torch
from envdoctor.specs import ranges
from envdoctor.specs.conda import parse_spec
from envdoctor.specs.versions import normalize, parse_version, satisfies


def steps_of(actions: Sequence[Action], limits: Limits) -> list[Step]:
    """Return the steps that carry out the actions. Raise `Refused` if they would do harm."""
    steps: list[Step] = []
    for action in actions:
        if isinstance(action, Run):
            steps.append(Command(action.argv, _position(steps)))
        elif isinstance(action, PackageAction):
            steps += _package_steps(action, limits)
        else:
            steps.append(action)
    return [*steps, *_companions(changes_in(steps), limits.snapshot)]


def _declared_in(move: Move, name: str, limits: Limits) -> ProjectFile | None:
    """Return the project's file whose own install would make this change."""
    snapshot = limits.snapshot
    has_just_failed = snapshot.log is not None and snapshot.log.install is not None
    if snapshot.origin != "live" or has_just_failed or move.index or move.extras:
        return None
    lines = [line for line in limits.declared.get(name, ()) if ranges.is_valid(line.specifier)]
    for file in sorted(snapshot.project_files, key=lambda file: file.format != "lock"):
        own = [line for line in lines if line in file.requirements]
        wanted = ranges.intersect(*(line.specifier for line in own))
        installs = any(line.kind != "constraint" and not line.conda for line in own)
        is_unmet = not snapshot.has(name) or satisfies(snapshot.version(name), wanted) is False
        if installs and is_unmet and ranges.includes(move.specifier, wanted):
            others = (line for line in applicable(file, snapshot) if not is_met(line, snapshot) and not line.url)
            return None if any(is_uninstallable(one.name, one.specifier, snapshot) for one in others) else file
    return None


def _position(steps: list[Step]) -> Literal["nothing", "removals", "installs"]:
    verbs = {change.verb for change in changes_in(steps)}
    return "installs" if verbs - {"remove"} else "removals" if verbs else "nothing"


def _package_steps(action: PackageAction, limits: Limits) -> list[Step]:
    snapshot = limits.snapshot
    move, package = move_of(action, snapshot)
    name = move.name
    torch = irreplaceable_torch(snapshot)
    if torch and (package is torch or (name in COMPANIONS and not isinstance(action, Remove))):
        raise Refused(
            f"{torch.label} is a vendor's or a source build that pip cannot reinstall. "
            "Get the matching package from the same vendor, or build it from source"
        )
    if isinstance(action, Remove):
        return _removal(name, package, limits)
    if isinstance(action, Reinstall):
        return [_reinstallation(name, package, action.rebuild, snapshot)]
    upgrade = isinstance(action, Upgrade) and not move.specifier
    return [replace(s, upgrade=upgrade) if isinstance(s, Change) else s for s in _installation(move, package, limits)]


def _removal(name: str, package: Package | None, limits: Limits) -> list[Step]:
    if package and package.manager == "system":
        raise Refused(f"{name} belongs to the operating system, whose own package manager must remove it")
    if package and package.place in ("PYTHONPATH", "user-site"):
        return unshadow(package, limits)
    if package and package.place == "base":
        raise Refused(f"{name} belongs to the Python that this environment inherits packages from")
    return [Change("remove", name, package, conda=_conda_name(package))]


def _reinstallation(name: str, package: Package | None, rebuild: bool, snapshot: Snapshot) -> Change:
    version = package.python_version if package else None
    if package and package.manager == "system":
        raise Refused(f"{name} belongs to the operating system, whose own package manager must reinstall it")
    if package and package.place == "PYTHONPATH":
        raise Refused(f"{name} is in a folder on PYTHONPATH, which no installer manages")
    if not (package and package.url) and (source := private_source(name, snapshot)):
        raise Refused(f"{source}, so install it again from there")
    if not parse_version(version) and is_core(name, or_part=True) and not _conda_name(package):
        raise Refused(f"the version of {name} is not known, and installing another could replace its GPU build")
    index = index_of_version(version) if name in ("torch", *COMPANIONS) else None
    if package and package.manager == "pip" and "+" in (version or "") and not (index or package.url):
        raise Refused(f"{package.label} is not on the default index, so install it from where it came")
    if rebuild and package and package.manager == "pip" and not package.url and _lacks_source(package):
        raise Refused(f"the index has no source archive of {package.label}, so build it from its repository")
    specifier = f"=={version}" if parse_version(version) else ""
    return Change("reinstall", name, package, specifier, index=index, conda=_conda_name(package), rebuild=rebuild)


def _lacks_source(package: Package) -> bool:
    """Frameworks publish only wheels, and a development version was never published."""
    version, history = parse_version(package.python_version), history_of(package)
    unlisted = history and version and version < history.latest.parsed and not history.release(package.python_version)
    is_framework = is_core(package.key, or_part=True) or package.key in COMPANIONS
    return is_framework or bool(version and (version.is_devrelease or (unlisted and not version.is_prerelease)))


def _installation(move: Move, package: Package | None, limits: Limits) -> list[Step]:
    snapshot, name = limits.snapshot, move.name
    if move.url and not (package and (package.manager != "pip" or package.place != "environment" or package.editable)):
        return [Change("install", name, package, move.specifier, url=move.url)]
    if move.url:
        raise Refused(f"the installed {name} is not one that a wheel may replace")
    steps: list[Step] = []
    if package and shadows_environment(package, snapshot):
        steps, package = unshadow(package, limits), shadowed_copy(package, snapshot)
        if package and satisfies(package.python_version, move.specifier) and not move.index:
            return steps
    declared_in = _declared_in(move, name, limits)
    # Behind a copy from outside the environment, the environment's own says where the package comes from.
    source = origin_of(package) if steps and package else private_source(name, snapshot)
    stays = package and satisfies(package.python_version, move.specifier) and not move.index
    if source and not stays:
        raise Refused(f"{source}, so change its version there")
    change = Change("install", name, package, move.specifier, move.extras, move.index, declared_in=declared_in)
    spec = parse_spec(move.conda or "")
    record = conda_record(name, snapshot)
    restores = record is not None and not record.active and satisfies(record.python_version, move.specifier)
    conda = spec.name if spec else _conda_name(record if restores else package) or _conda_need(name, package, snapshot)
    if conda is None or move.extras or (move.index and not (package and package.conda)):
        return [*steps, replace(change, index=move.index or index_for(name, snapshot))]
    if move.index:  # only that index has the build, and pip must not write over conda's files
        return [*steps, Change("remove", name, package, conda=conda), replace(change, package=None)]
    if package and package.manager == "pip":
        steps.append(Change("remove", name, package))
        if record and restores and (spec is None or spec.matches(record.version)):
            return [*steps, Change("reinstall", name, record, f"=={record.python_version}", conda=conda)]
    return [*steps, replace(change, package=record, conda=conda, conda_spec=move.conda)]


def _conda_name(package: Package | None) -> str | None:
    return package.name if package and package.manager == "conda" else None


def _conda_need(name: str, package: Package | None, snapshot: Snapshot) -> str | None:
    """Return conda's name for a missing package, if one of conda's packages depends on it."""
    lines = (line for p in snapshot.packages if p.conda and package is None for line in p.conda.depends or ())
    return next((spec.name for spec in map(parse_spec, lines) if spec and normalize(spec.name) == name), None)


def _companions(changes: list[Change], snapshot: Snapshot) -> Iterator[Change]:
    torch = next((c for c in changes if (c.name, c.verb) == ("torch", "install")), None)
    if torch and torch.index and torch.index != index_for("torch", snapshot):
        for move in companions(torch.specifier, torch.index, (change.name for change in changes), snapshot):
            yield Change("install", move.name, snapshot.package(move.name), move.specifier, index=move.index)
