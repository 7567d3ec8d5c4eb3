"""Commands for projects: installing from their own files, and the tools that keep a lock file."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from envdoctor.model.fixes import Change
from envdoctor.model.project import ProjectFile
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.conda import pixi_environment, pixi_feature, pixi_project
from envdoctor.plans.commands.pip import Installer, requirement_of
from envdoctor.plans.commands.shell import Shell, known
from envdoctor.plans.torch_builds import irreplaceable_torch

# Each tool's command that installs what the lock file has and removes nothing else, and the one that adds to it.
_VERBS = {
    "uv": (("sync", "--inexact"), "add"),
    "poetry": (("install",), "add"),
    "pdm": (("sync",), "add"),
    "pipenv": (("sync",), "install"),
    "pixi": (("install",), "add"),
}


def restore_command(file: ProjectFile, installer: Installer, snapshot: Snapshot, shell: Shell) -> str | None:
    """Return the command that installs what the file declares, or None if it has none for this environment."""
    if irreplaceable_torch(snapshot):
        return None  # installing the whole file could replace it
    if file.format == "requirements":
        path = posixpath.join(known(snapshot.project) or "", file.path)
        return shell.run(installer.command("install", "-r", shell.path(path)))
    if file.tool != snapshot.interpreter.manager or file.tool not in _VERBS or not _is_locked(snapshot):
        return None
    environment = ["-e", pixi_environment(snapshot)] if file.tool == "pixi" else []
    return _project_command(_VERBS[file.tool][0], environment, snapshot, shell)


def add_command(changes: Sequence[Change], snapshot: Snapshot, shell: Shell) -> str | None:
    """Return the command that records the changes in the lock file, whose next sync would otherwise undo them.

    Return None where there is no such file or its tool cannot do it: it has no one-line way to another
    index, and its sync would replace a torch that it did not install.
    """
    manager = snapshot.interpreter.manager or ""
    if manager not in _VERBS or not _is_locked(snapshot):
        return None
    if irreplaceable_torch(snapshot) or any(change.index for change in changes):
        return None
    options = [*pixi_feature(snapshot), "--pypi"] if manager == "pixi" else []
    return _project_command([_VERBS[manager][1]], [*options, *map(requirement_of, changes)], snapshot, shell)


def _is_locked(snapshot: Snapshot) -> bool:
    is_lock_file = snapshot.origin == "listing" and bool(snapshot.resolutions)
    return snapshot.interpreter.managed_project is not None or is_lock_file


def _project_command(verb: Sequence[str], arguments: Sequence[str], snapshot: Snapshot, shell: Shell) -> str:
    """Return a command of the environment's project tool that works from any folder."""
    interpreter = snapshot.interpreter
    tool, project = interpreter.manager or "", known(interpreter.managed_project)
    folder = shell.path(project) if project and snapshot.origin != "listing" else None
    option = {"uv": "--project", "poetry": "-C", "pdm": "-p"}.get(tool)
    options = pixi_project(snapshot, shell) if tool == "pixi" else [option, folder] if option and folder else []
    variables = []
    # Poetry and Pipenv prefer whichever environment is active to the project's own.
    active = snapshot.system.variable("VIRTUAL_ENV") or snapshot.system.variable("CONDA_PREFIX")
    if (
        tool in ("poetry", "pipenv")
        and interpreter.prefix
        and known(interpreter.prefix)
        and active not in (None, "", interpreter.prefix)
    ):
        variables.append(("VIRTUAL_ENV", shell.path(interpreter.prefix)))
    if tool == "pipenv" and folder:
        variables.append(("PIPENV_PIPFILE", shell.path(f"{project}/Pipfile")))
    return shell.run([tool, *verb, *options, *arguments], variables=variables)
