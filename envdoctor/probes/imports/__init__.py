"""Runs the import analysis over the environment, or over one program."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from envdoctor.model.calls import CallFault
from envdoctor.model.files import entries, kind_of
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFacts, ImportFault, Root
from envdoctor.model.integrity import FileFault
from envdoctor.model.packages import Place
from envdoctor.probes.cache.summaries import Summaries
from envdoctor.probes.calls import probe_calls
from envdoctor.probes.context import Context
from envdoctor.probes.imports.groups import Member, add_group, package_groups
from envdoctor.probes.imports.ownership import Ownership
from envdoctor.probes.imports.pins import unmet_requirements
from envdoctor.probes.imports.programs import Program, add_program, locate_program
from envdoctor.probes.imports.roots import project_packages, project_scripts
from envdoctor.probes.imports.scripts import read_script
from envdoctor.probes.packages.editables import pointers_of
from envdoctor.pyanalysis.analysis import ImportAnalysis
from envdoctor.pyanalysis.finder import Finder, Runtime
from envdoctor.pyanalysis.outcome import Outcome, joined
from envdoctor.pyanalysis.shadows import find_shadows
from envdoctor.pyanalysis.summary import ModuleSummary
from envdoctor.skips import guarded, skip
from envdoctor.specs.versions import numbers

RECURSION_LIMIT = 6000  # each level of imports takes us up to twenty frames


def probe_imports(
    context: Context, scanned: Summaries, program: str | None, damage: Sequence[FileFault]
) -> tuple[ImportFacts, tuple[Root, ...], tuple[CallFault, ...] | None]:
    located = locate_program(context, program) if program else None
    first = located.folder if located else context.machine.project
    runtime, ownership = _runtime(context, first, damage)
    places: dict[str, Place] = {first: "project"} if first and ownership.owner_of(f"{first}/-") == PROJECT else {}
    for entry in context.interpreter.path:
        if entry.place in ("PYTHONPATH", "user-site"):
            places.setdefault(entry.path, "PYTHONPATH" if entry.place == "PYTHONPATH" else "user-site")
    with _deep():
        if located:
            return _follow_program(context, _analysis(runtime, scanned), located, places)
        outcome = _follow_all(
            context, runtime, scanned, package_groups(context.inventory, ownership.editable_modules), places
        )
    shadows = tuple(find_shadows(Finder(runtime), places, outcome.importers))
    return ImportFacts(outcome.reported_faults(), shadows, outcome.scripts), outcome.roots, None


def _follow_program(
    context: Context, analysis: ImportAnalysis, program: Program, places: Mapping[str, Place]
) -> tuple[ImportFacts, tuple[Root, ...], tuple[CallFault, ...] | None]:
    add_program(analysis, context, program)
    analysis.add_conditional_imports()
    used, outcome = tuple(sorted(analysis.owners_reached())), analysis.outcome(places)
    shadows = find_shadows(analysis.imports.finder, places, outcome.importers)
    imported = tuple(shadow for shadow in shadows if shadow.module in analysis.imports.modules)
    calls = guarded("calls", lambda: probe_calls(context, analysis), None, context.skipped)
    analysis.imports.release()
    return ImportFacts(outcome.reported_faults(), imported, outcome.scripts, program.label, used), outcome.roots, calls


def _follow_all(
    context: Context, runtime: Runtime, scanned: Summaries, groups: list[list[Member]], places: Mapping[str, Place]
) -> Outcome:
    """Import each group of packages, and then the project's scripts, in a simulated Python of its own."""

    def follow(add: Callable[..., None], *what: object) -> Outcome:
        def work(given: Runtime) -> Outcome:
            analysis = _analysis(given, scanned)
            add(analysis, *what)
            outcome = analysis.outcome(places)
            analysis.imports.release()
            return outcome

        return context.reuse(work, runtime, (add.__name__, what, places))

    outcome = joined([follow(add_group, group) for group in groups], by_owner=True)
    if runtime.project and places.get(runtime.project) == "project":
        packages = [name for name in project_packages(runtime.view, runtime.project) if name not in outcome.outside]
        scripts = project_scripts(runtime.view, runtime.project)
        if packages or scripts:
            outcome = joined([outcome, follow(_add_project, packages, scripts, list(outcome.faults))], by_owner=False)
    return outcome


def _analysis(runtime: Runtime, scanned: Summaries) -> ImportAnalysis:
    def summary_of(path: str, package: str) -> ModuleSummary | None:
        summary = scanned.get(path, package)
        kind_of(runtime.view, path)  # the result depends on the file, though it may not have been read
        return summary

    return ImportAnalysis(replace(runtime, summary_of=summary_of))


def _add_project(analysis: ImportAnalysis, packages: list[str], scripts: list[str], known: list[ImportFault]) -> None:
    for name in packages:
        if name not in analysis.imports.modules:
            analysis.add_package(name, PROJECT, "side")
    for name in scripts:
        try:
            script = read_script(analysis, name, f"{analysis.imports.runtime.project}/{name}", essential=False)
        except ValueError as error:
            skip(f"{name} was not examined: {error}")
        else:
            analysis.add_script(script)
    analysis.add_conditional_imports(known)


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
        compiled_in=lambda folder: sorted(n for n in entries(machine.view, folder) if n.endswith((".so", ".pyd"))),
        project=machine.project,
        builtins=context.builtins,
        redirects={module: path for found in pointers.values() for module, path in found.modules.items()},
        hooked=frozenset(hooked),
        version_of=lambda key: found.package.python_version if (found := context.inventory.get(key)) else None,
        broken_pins=unmet_requirements(context.inventory),
        damaged=frozenset(name for fault in damage for name in (fault.package, fault.other) if name),
    )
    return runtime, ownership
