"""Follows the program that `--for` names: a script, a notebook, a folder, a module or a console script."""

from __future__ import annotations

import posixpath
import re

from envdoctor.model.files import kind_of
from envdoctor.model.imports import AS_MODULE, ProgramKind
from envdoctor.probes.context import Context
from envdoctor.probes.imports.folders import add_folder, has_programs
from envdoctor.probes.imports.scripts import is_notebook, read_script
from envdoctor.probes.packages.inventory import ConsoleScript
from envdoctor.pyanalysis.analysis import ImportAnalysis, Script
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_COMMAND = re.compile(r"\w[\w.+-]*")


@frozen
class Program:
    label: str  # as the user gave it
    kind: ProgramKind
    path: str
    folder: str | None  # what Python puts first on `sys.path`


def locate_program(context: Context, label: str) -> Program:
    view, project = context.machine.view, context.machine.project
    if label.startswith(AS_MODULE):
        return Program(label.removeprefix(AS_MODULE).strip(), "module", "", project)
    portable = label.replace("\\", "/") if context.system.os == "windows" else label
    path = posixpath.normpath(portable if portable[1:3] == ":/" else posixpath.join(project or "/", portable))
    kind, is_name = kind_of(view, path), bool(_COMMAND.fullmatch(label))
    if kind == "file":
        return Program(label, "file", path, posixpath.dirname(view.realpath(path)))
    if kind == "dir" and not (is_name and kind_of(view, f"{path}/__main__.py")):
        if has_programs(view, path):
            return Program(label, "folder", path, project if kind_of(view, f"{path}/__init__.py") else path)
        if not is_name:
            raise InputError(f"--for {label}: this folder has no Python script or notebook")
    if is_name and not label.endswith(".py") and not is_notebook(label):
        is_command = _entry_point(context, label) is not None
        return Program(label, "command", "", None) if is_command else Program(label, "module", path, project)
    raise InputError(f"--for {label}: no such script or notebook")


def add_program(analysis: ImportAnalysis, context: Context, program: Program) -> None:
    """Raises `InputError` if it cannot be examined at all."""
    if program.kind == "folder":
        add_folder(analysis, context, program.label, program.path)
    elif program.kind == "file":
        try:
            script = read_script(analysis, program.label, program.path, essential=True)
        except ValueError as error:
            raise InputError(f"--for {program.label}: {error}") from None
        analysis.add_script(script)
    elif program.kind == "command" and (found := _entry_point(context, program.label)):
        owner, entry = found
        first = entry.attribute.partition(".")[0]
        source = f"from {entry.module} import {first}\n{entry.attribute}()\n" if first else f"import {entry.module}\n"
        path = tuple(entry.path for entry in context.interpreter.path)  # a command does not import from the project
        analysis.add_script(Script(program.label, "", source.encode(), path, owner=owner, essential=True))
    elif not (all(part.isidentifier() for part in program.label.split(".")) and analysis.add_module(program.label)):
        raise InputError(f"--for {program.label}: no such script, notebook, module or command in this environment")


def _entry_point(context: Context, name: str) -> tuple[str, ConsoleScript] | None:
    """Return the console script of this name, with its package."""
    active = (one for one in context.inventory.installations if one.package.active)
    return next(
        ((one.package.key, entry) for one in active for entry in one.console_scripts if entry.name == name), None
    )
