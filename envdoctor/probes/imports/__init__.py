"""Runs the import analysis over the environment, or over one program."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from envdoctor.model.calls import CallFault
from envdoctor.model.files import entries
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFacts, Root
from envdoctor.model.integrity import FileFault
from envdoctor.model.packages import Place
from envdoctor.probes.cache.summaries import summaries
from envdoctor.probes.calls import probe_calls
from envdoctor.probes.context import Context
from envdoctor.probes.imports.ownership import Ownership
from envdoctor.probes.imports.pins import unmet_requirements
from envdoctor.probes.imports.programs import add_program, locate_program
from envdoctor.probes.imports.roots import package_roots, project_packages, project_scripts, public_parts
from envdoctor.probes.imports.scripts import read_script
from envdoctor.probes.packages.editables import pointers_of
from envdoctor.probes.packages.inventory import Installation
from envdoctor.pyanalysis.analysis import ImportAnalysis
from envdoctor.pyanalysis.finder import Runtime
from envdoctor.pyanalysis.shadows import find_shadows
from envdoctor.skips import guarded, skip
from envdoctor.specs.versions import numbers
from envdoctor.util.cpus import usable_cpus

RECURSION_LIMIT = 6000  # each level of imports takes us up to twenty frames


def probe_imports(
    context: Context, program: str | None, damage: Sequence[FileFault]
) -> tuple[ImportFacts, tuple[Root, ...], tuple[CallFault, ...] | None]:
    located = locate_program(context, program) if program else None
    first = located.folder if located else context.machine.project
    runtime, ownership = _runtime(context, first, damage)
    places: dict[str, Place] = {first: "project"} if first and ownership.owner_of(f"{first}/-") == PROJECT else {}
    for entry in context.interpreter.path:
        if entry.place in ("PYTHONPATH", "user-site"):
            places.setdefault(entry.path, "PYTHONPATH" if entry.place == "PYTHONPATH" else "user-site")
    packages = [] if program else _package_roots(context, ownership.editable_modules)
    cpus = usable_cpus() if context.machine.live else 1
    scanned = summaries(runtime.view, context.inventory, context.interpreter, cache=context.cache, cpus=cpus)
    with _deep(), scanned as found:
        found.expect(_first_files(context, packages))
        analysis = ImportAnalysis(replace(runtime, summary_of=found.get))
        if located:
            add_program(analysis, context, located)
        else:
            for name, owner, role in packages:
                analysis.add_package(name, owner, role)
            _add_submodules(analysis, context)
            _add_generated(analysis, context)
            if first and places.get(first) == "project":
                _add_project(analysis, context, first)
        analysis.add_conditional_imports()
        used = tuple(sorted(analysis.owners_reached())) if program else None
        shadows = find_shadows(analysis.imports, places, analysis.scripts)
        facts = ImportFacts(
            analysis.faults(),
            tuple(s for s in shadows if not program or s.module in analysis.imports.modules),
            len(analysis.scripts),
            program,
            used,
        )
        roots = analysis.roots()
        calls = guarded("calls", lambda: probe_calls(context, analysis), None, context.skipped)
    analysis.imports.release()
    return facts, roots, calls


@contextmanager
def _deep() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _runtime(context: Context, first: str | None, damage: Sequence[FileFault]) -> tuple[Runtime, Ownership]:
    machine, interpreter = context.machine, context.interpreter
    pointers = {
        one.package.key: pointers_of(machine.view, one) for one in context.inventory.installations if one.package.active
    }
    path = [entry.path for entry in interpreter.path]
    if first and interpreter.kind != "embedded" and not machine.variables.get("PYTHONSAFEPATH"):
        path.insert(0, first)
    sites = {entry.path for entry in interpreter.path if entry.path.endswith("-packages")}
    ownership = Ownership(context, pointers, [one for one in (first, machine.project) if one and one not in sites])
    hooked = {name for found in pointers.values() for name in found.hooked}
    if machine.variables.get("SETUPTOOLS_USE_DISTUTILS", "local") == "local":
        hooked.update("distutils" for entry in path if "distutils-precedence.pth" in entries(machine.view, entry))
    runtime = Runtime(
        view=machine.view,
        path=tuple(dict.fromkeys(path)),
        suffixes=interpreter.extension_suffixes,
        version=numbers(interpreter.version),
        markers=dict(interpreter.markers),
        variables=machine.variables,
        owner_of=ownership.owner_of,
        recorded_size=ownership.recorded_size,
        files_of=ownership.files_of,
        project=machine.project,
        builtins=context.builtins,
        redirects={module: path for found in pointers.values() for module, path in found.modules.items()},
        hooked=frozenset(hooked),
        version_of=lambda key: found.package.python_version if (found := context.inventory.get(key)) else None,
        broken_pins=unmet_requirements(context.inventory),
        damaged=frozenset(name for fault in damage for name in (fault.package, fault.other) if name),
    )
    return runtime, ownership


def _active(context: Context) -> list[Installation]:
    return [one for one in context.inventory.installations if one.package.active and one.package.key != "python"]


def _package_roots(
    context: Context, elsewhere: Mapping[str, Sequence[str]]
) -> list[tuple[str, str, Literal["main", "side"]]]:
    return [
        (name, one.package.key, role)
        for one in _active(context)
        for name, role in package_roots(one, elsewhere.get(one.package.key, ()))
    ]


def _first_files(context: Context, packages: Sequence[tuple[str, str, object]]) -> Iterator[str]:
    for name, owner, _ in packages:
        if installation := context.inventory.get(owner):
            start = f"{installation.package.location}/{name.replace('.', '/')}"
            yield from (f"{start}/__init__.py", f"{start}.py")


def _add_submodules(analysis: ImportAnalysis, context: Context) -> None:
    """Sample the submodules of packages that nothing requires. Those of the others are imported by their users."""
    required = {name for one in _active(context) for name in one.package.dependencies}
    for installation in (one for one in _active(context) if one.package.key not in required):
        ran = len(analysis.imports.imported_from(installation.package.key))
        for name, role in package_roots(installation, ()):
            module = analysis.imports.modules.get(name)
            if role == "main" and module and not module.failure and (parts := public_parts(installation, name, ran)):
                analysis.add_submodules(module, parts)


def _add_generated(analysis: ImportAnalysis, context: Context) -> None:
    for installation in _active(context) if analysis.imports.protobuf else ():
        generated = sorted(
            path
            for path in installation.files
            if "_pb2" in path and path.endswith(".py") and not path.endswith("_grpc.py")
        )
        generated = [path for path in generated if "/test" not in path[len(installation.package.location or "") :]]
        if generated and installation.package.location:
            mostly = 2 * len(generated) > sum(p.endswith(".py") and "__init__" not in p for p in installation.files)
            analysis.add_generated(installation.package.key, installation.package.location, generated, mostly=mostly)


def _add_project(analysis: ImportAnalysis, context: Context, project: str) -> None:
    view = context.machine.view
    for name in project_packages(view, project):
        if name not in analysis.imports.modules:
            analysis.add_package(name, PROJECT, "side")
    for name in project_scripts(view, project):
        try:
            script = read_script(analysis, context, name, f"{project}/{name}", essential=False)
        except ValueError as error:
            skip(f"{name} was not examined: {error}")
        else:
            analysis.add_script(script)
