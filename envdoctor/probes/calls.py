"""Runs the call-time pass over the programs that the import analysis has followed."""

from __future__ import annotations

from typing import NamedTuple

from envdoctor.data.needs import NeedRow
from envdoctor.model.files import is_within
from envdoctor.model.findings import PROJECT, Skipped
from envdoctor.model.needs import CallFacts
from envdoctor.probes.context import Context
from envdoctor.probes.packages.inventory import Installation
from envdoctor.pyanalysis.analysis import ImportAnalysis
from envdoctor.pyanalysis.modules import Module
from envdoctor.skips import guarded, repeat


class CallSetting(NamedTuple):
    """What the pass needs to know of the environment."""

    editable: list[str]
    standalone: list[str]  # compiled packages that use no other
    needs: tuple[NeedRow, ...]


def call_setting(context: Context) -> CallSetting:
    installed = {one.package.key: one for one in context.inventory.installations if one.package.active}
    return CallSetting(
        [one.package.key for one in context.inventory.installations if one.package.editable],
        [
            key
            for key, one in installed.items()
            if installed.keys().isdisjoint(one.package.all_dependencies) and _is_compiled(context, one)
        ],
        context.needs,
    )


def probe_calls(analysis: ImportAnalysis, setting: CallSetting) -> CallFacts | None:
    """Return the faults and the needs that wait until a program runs, or None if there is no program."""
    if not analysis.programs:
        return None
    from envdoctor.pyanalysis.calls.analysis import find_call_faults  # most checks have no program

    imports, project = analysis.imports, analysis.imports.runtime.project

    def is_project(module: Module) -> bool:
        """The project's own package counts too, where it is installed in editable mode."""
        if module.owner == PROJECT:
            return True
        return module.owner in setting.editable and project is not None and is_within(module.spec.path, project)

    def find() -> CallFacts:
        return find_call_faults(imports, analysis.programs, is_project, set(setting.standalone), setting.needs)

    skipped: list[Skipped] = []
    faults = guarded("calls", find, None, skipped)
    repeat(skipped)
    return faults


def _is_compiled(context: Context, installation: Installation) -> bool:
    """A package with extension modules was built for this Python, so it fits the standard library too."""
    suffixes = context.interpreter.extension_suffixes[:1]
    return any(path.endswith(suffixes) for path in installation.code)
