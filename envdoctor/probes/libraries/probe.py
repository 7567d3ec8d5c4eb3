"""The probe's entry point: gathers what the model of the loader needs, and reuses its result if it can."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import NativeFacts
from envdoctor.model.system import System
from envdoctor.probes.context import Context
from envdoctor.probes.libraries.covering import covered_owners, suspect_owners
from envdoctor.probes.libraries.extensions import ExtensionFile, candidate_files
from envdoctor.probes.libraries.index import LibraryIndex
from envdoctor.probes.libraries.package_facts import PackageFacts, package_facts
from envdoctor.probes.packages.inventory import Inventory


def probe_libraries(context: Context, roots: Sequence[Root], *, roots_only: bool) -> NativeFacts | None:
    """Model the loads of every root. With `roots_only` (--for), binaries that no root reaches are ignored."""
    packages = package_facts(context)
    files = list(candidate_files(LibraryIndex(context, packages), roots))
    roots = [root for root in roots if root.steps]
    if roots_only:
        reached = {step.path for root in roots for step in root.steps}
        return _reused(context, packages, [file for file in files if file.path in reached], roots, roots_only=True)
    covered = covered_owners(roots, {PROJECT, *packages.libraries, *(file.owner for file in files)})

    def model_without(owners: set[str]) -> NativeFacts | None:
        return _reused(context, packages, files, [root for root in roots if root.owner not in owners], roots_only=False)

    facts = model_without(covered)
    if facts and (suspects := suspect_owners([root for root in roots if root.owner in covered], facts)):
        return model_without(covered - suspects)
    return facts


def _reused(
    context: Context, packages: PackageFacts, files: list[ExtensionFile], roots: list[Root], *, roots_only: bool
) -> NativeFacts | None:
    """The model sees only what it needs of the machine, so that its result can serve another environment."""
    machine = context.machine
    interpreter = replace(
        context.interpreter, manager=None, managed_project=None, has_pip=None, tools=(), unexamined=(), stale=()
    )
    system = System(context.system.os, context.system.machine)

    def work(given: PackageFacts) -> NativeFacts | None:
        from envdoctor.probes.libraries.modelling import model_loads  # not needed while the result is cached

        watched = replace(machine, view=given.view, variables=given.variables)
        inner = Context(watched, interpreter, system, Inventory(()), context.skipped, cache=context.cache)
        facts = model_loads(LibraryIndex(inner, given), files, roots, roots_only=roots_only)
        for text in inner.binaries.named_paths():
            given.spelling(text)
        return facts

    numbers: dict[NativeStep, int] = {}  # most roots have the same few hundred steps
    brief = [(replace(root, steps=()), [numbers.setdefault(s, len(numbers)) for s in root.steps]) for root in roots]
    key = (machine.python, machine.project, machine.live, interpreter, system, files, brief, numbers, roots_only)
    return context.reuse(work, packages, key)
