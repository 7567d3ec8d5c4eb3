"""Write a plan as commands to paste, in an order in which none undoes another."""

from __future__ import annotations

from envdoctor.model.fixes import Change, Command, EditPath, InstallSystem, Plan, SetVariable
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.conda import conda_commands, pixi_install
from envdoctor.plans.commands.pip import (
    Installer,
    install_commands,
    installer_for,
    reinstall_commands,
    removal_commands,
)
from envdoctor.plans.commands.projects import add_command, restore_command
from envdoctor.plans.commands.shell import REDACTED, Shell
from envdoctor.plans.commands.system import system_commands, variable_commands
from envdoctor.plans.errors import Refused
from envdoctor.util.text import printable

OVERLAY = "~/.venvs/fixed"
OVERLAY_IN_IMAGE = "/opt/fixed"


def write_commands(plan: Plan, snapshot: Snapshot) -> tuple[str, ...]:
    """Return the lines that carry out the plan. Raise `Refused` if they cannot be written.

    Variables come first, since an installer takes what it finds on PYTHONPATH as installed. Removals come
    before installs, since variants of a package share files. conda comes before pip, whose work it cannot see.
    """
    shell, steps, changes = Shell.of(snapshot), plan.steps, plan.changes
    with_conda = [change for change in changes if change.conda]
    removals, installs, reinstalls = (
        [change for change in changes if change.verb == verb and not change.conda]
        for verb in ("remove", "install", "reinstall")
    )

    def commands(after: str) -> list[str]:
        return [shell.run(step.argv) for step in steps if isinstance(step, Command) and step.after == after]

    installer, opening, closing = _installer(removals, [*installs, *reinstalls], snapshot, shell)
    files = dict.fromkeys(change.declared_in for change in installs if change.declared_in)
    restoring = {file: line for file in files if (line := restore_command(file, installer, snapshot, shell))}
    restored = {change.name: change.specifier for change in installs if change.declared_in in restoring}
    installs = [change for change in installs if change.name not in restored]
    recorded = add_command(installs, snapshot, shell) if installs else None
    plain = [] if recorded else installs
    uses_installer = removals or plain or reinstalls or any(file.format == "requirements" for file in restoring)
    lines = [
        *system_commands([step for step in steps if isinstance(step, InstallSystem)], snapshot, shell),
        *variable_commands([s for s in steps if isinstance(s, SetVariable | EditPath)], snapshot, shell),
        *commands("nothing"),
        *(opening if uses_installer else ()),
        *map(shell.run, removal_commands(removals, installer)),
        *commands("removals"),
        *conda_commands(with_conda, dict(plan.conda_constraints), snapshot, shell),
        *restoring.values(),
        *([recorded] if recorded else ()),
        *(pixi_install(snapshot, shell) if recorded or any(c.verb != "reinstall" for c in with_conda) else ()),
        *map(shell.run, install_commands(plain, dict(plan.constraints) | restored, installer)),
        *map(shell.run, reinstall_commands(reinstalls, installer)),
        *closing,
        *commands("installs"),
    ]
    if any(printable(line) != line for line in lines):
        raise Refused("a name in it has a control character, which cannot be pasted safely")
    if any(map(REDACTED.search, lines)):
        raise Refused("it needs a path that the report has hidden")
    return tuple(lines)


def _installer(
    removals: list[Change], installs: list[Change], snapshot: Snapshot, shell: Shell
) -> tuple[Installer, list[str], list[str]]:
    """Return the tool to use, and the lines that must come before and after its own."""
    interpreter = snapshot.interpreter
    installer = installer_for(snapshot, shell)
    python = installer.python or "python"
    if interpreter.externally_managed and interpreter.manager != "pixi" and (removals or installs):
        if removals:
            raise Refused("this Python is externally managed, so make a virtual environment without it")
        folder = OVERLAY_IN_IMAGE if shell.dockerfile else OVERLAY
        create = shell.run([python, "-m", "venv", "--system-site-packages", folder])
        use = shell.set_variable("PATH", [f"{folder}/bin"], keep=True)
        return Installer(f"{folder}/bin/python"), [create], [use]
    if interpreter.has_pip is not False or installer.uv or not (removals or installs):
        return installer, [], []
    if interpreter.kind == "embedded":
        raise Refused("this embedded Python has no pip, so install uv first")
    return installer, [shell.run([python, "-m", "ensurepip"])], []
