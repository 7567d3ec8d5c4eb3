"""Follows the program that `--for` names: a script, a notebook, a folder, a module or a console script."""

from __future__ import annotations

import posixpath
import re
from typing import Literal

from envdoctor.model.files import kind_of
from envdoctor.probes.context import Context
from envdoctor.probes.imports.folders import add_folder, has_programs
from envdoctor.probes.imports.scripts import is_notebook, read_script
from envdoctor.pyanalysis.analysis import ImportAnalysis, Script
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_COMMAND = re.compile(r"\w[\w.+-]*")


@frozen
class Program:
    label: str  # as the user gave it
    kind: Literal["file", "folder", "name"]  # "name": of a module or a console script
    path: str
    folder: str | None  # what Python puts first on `sys.path`


def locate_program(context: Context, label: str) -> Program:
    view, project = context.machine.view, context.machine.project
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
        return Program(label, "name", path, project)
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
    else:
        _add_named(analysis, context, program.label)


def _add_named(analysis: ImportAnalysis, context: Context, name: str) -> None:
    """Follow the module of this name, and the console script, where both exist."""
    is_module = all(part.isidentifier() for part in name.split(".")) and analysis.add_module(name)
    commands = [
        (installation.package.key, entry)
        for installation in context.inventory.installations
        for entry in installation.console_scripts
        if entry.name == name and installation.package.active
    ]
    if not (is_module or commands):
        raise InputError(f"--for {name}: no such script, notebook, module or command in this environment")
    for owner, entry in commands[:1]:
        if is_module:  # the user may mean only the module, which works without the extras of its command
            analysis.add_package(entry.module, owner, "side")
            continue
        first = entry.attribute.partition(".")[0]
        source = f"from {entry.module} import {first}\n{entry.attribute}()\n" if first else f"import {entry.module}\n"
        path = tuple(entry.path for entry in context.interpreter.path)  # a command does not import from the project
        analysis.add_script(Script(name, "", source.encode(), path, owner=owner, essential=True))
