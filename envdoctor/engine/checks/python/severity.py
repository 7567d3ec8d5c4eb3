"""Decides how severe an import fault is, from who needs the modules that it stops."""

from __future__ import annotations

from collections.abc import Iterable

from envdoctor.data.distributions import is_known, withdrawn_module
from envdoctor.data.requirements import installed_dependencies, marker_values
from envdoctor.model.findings import PROJECT, Severity
from envdoctor.model.imports import STDLIB, BrokenRoot, ImportFacts, ImportFault
from envdoctor.model.snapshot import Snapshot


def mismatch_severity(snapshot: Snapshot, fault: ImportFault) -> Severity:
    """Rate code that does not fit an installed package, or this Python."""
    roles = {root.role for root in fault.roots}
    parties = [snapshot.package(name) for name in (fault.importer, fault.provider) if name and name != STDLIB]
    if "script" in roles:
        return "error"
    if parties and all(party and party.manager == "system" for party in parties):
        return "note"  # a Linux distribution splits its packages, and has tested what it ships together
    if fault.provider == fault.importer and is_as_published(snapshot, fault):
        return "error" if "main" in roles else "note"
    if roles == {"part"} and not (parties[0] and fault.provider in parties[0].dependencies):
        return "warning" if parties[0] and fault.provider in parties[0].all_dependencies else "note"  # optional
    if fault.provider == STDLIB:  # packages keep modules for other Pythons and systems, which nobody imports
        is_needed = _is_top_level_install(snapshot, fault.roots) or _is_imported(fault)
        return "error" if is_needed else "warning" if "main" in roles else "note"
    return "warning" if roles == {"submodule"} else "error"


def absence_severity(snapshot: Snapshot, fault: ImportFault, distribution: str) -> Severity:
    """Rate an import of something that is not installed."""
    roles, importer = {root.role for root in fault.roots}, snapshot.package(fault.importer)
    if "script" in roles and _stops_the_project(snapshot, fault):
        return "error"
    if importer and any(root.owner == PROJECT for root in fault.roots):
        return "error"  # the project imports a package that cannot be imported
    if importer is None or importer.manager == "system":
        return "warning" if "script" in roles else "note"
    values = marker_values(snapshot)
    lines = (one for one in installed_dependencies(snapshot) if one.required_by.key == importer.key)
    if any(line.name == distribution and line.applies(values) for line in lines):
        return "error" if roles & {"main", "lazy", "part"} else "warning"
    is_withdrawn = withdrawn_module(fault.module) is not None
    if distribution in importer.all_dependencies and not is_withdrawn:
        # Only an extra is absent. That is the fault of those who import the package without it.
        others = [root for root in fault.roots if root.owner != importer.key]
        return "error" if _is_top_level_install(snapshot, others) else "note"
    if _is_top_level_install(snapshot, fault.roots) or _is_imported(fault):
        return "error"
    return "warning" if "main" in roles and is_withdrawn else "note"


def own_bug_severity(snapshot: Snapshot, fault: ImportFault) -> Severity:
    """Rate a mistake within the project. It is no fault of the environment, unless `--for` asks about the program."""
    asked = snapshot.imports is not None and snapshot.imports.program is not None
    return "error" if asked and any(root.role == "script" for root in fault.roots) else "note"


def is_as_published(snapshot: Snapshot, fault: ImportFault) -> bool:
    """Whether the importer's files are those that were installed."""
    return not fault.altered and not any(fault.importer in (one.package, one.other) for one in snapshot.files or ())


def _is_top_level_install(snapshot: Snapshot, roots: Iterable[BrokenRoot]) -> bool:
    """Whether one of the roots is the main module of a distribution that no other requires."""
    owners = {root.owner for root in roots if root.role == "main" and "." not in root.module}
    for package in snapshot.active.values() if owners else ():
        owners.difference_update(package.dependencies - {package.key})
    return any(package.manager != "system" for package in filter(None, map(snapshot.package, owners)))


def _is_imported(fault: ImportFault) -> bool:
    """Whether the fault stops a main module that the project or another package imports."""
    return any(root.imported and root.role == "main" for root in fault.roots)


def _stops_the_project(snapshot: Snapshot, fault: ImportFault) -> bool:
    """Whether all scripts fail, or the one that was asked about. Some scripts may be meant for another environment."""
    facts = snapshot.imports or ImportFacts()
    broken = {root.module for one in facts.faults for root in one.roots if root.role == "script"}
    is_package = fault.importer != PROJECT or is_known(fault.module)
    return facts.program is not None or (is_package and len(broken) >= facts.scripts)
