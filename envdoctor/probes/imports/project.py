"""The packages and scripts in the working folder, which a check without `--for` follows."""

from __future__ import annotations

from typing import NamedTuple

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFault
from envdoctor.probes.imports.scripts import read_script
from envdoctor.pyanalysis.analysis import ImportAnalysis
from envdoctor.skips import skip


class Project(NamedTuple):
    packages: list[str]
    scripts: list[str]
    known: list[ImportFault]  # the installed packages' own faults


def add_project(analysis: ImportAnalysis, project: Project) -> None:
    for name in project.packages:
        if name not in analysis.imports.modules:
            analysis.add_package(name, PROJECT, "side")
    for name in project.scripts:
        try:
            script = read_script(analysis, name, f"{analysis.imports.runtime.project}/{name}", essential=False)
        except ValueError as error:
            skip(f"{name} was not examined: {error}")
        else:
            analysis.add_script(script)
    analysis.add_conditional_imports(project.known)
