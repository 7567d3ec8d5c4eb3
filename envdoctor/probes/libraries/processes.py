"""Starts the model of the examined system's loader."""

from __future__ import annotations

import re

from envdoctor.binary.loaders.base import Process, UnknownLoader
from envdoctor.model.files import read_text
from envdoctor.probes.context import Context
from envdoctor.specs.versions import numbers


def start_process(context: Context) -> Process:
    """Return a process in which the interpreter has just started. Raises `UnknownLoader` or `OSError`."""
    start = {"linux": _linux, "windows": _windows, "macos": _macos}.get(context.system.os or "")
    if start is None:
        raise UnknownLoader("the dynamic loader is modelled only for Linux, Windows and macOS")
    return start(context)


def _linux(context: Context) -> Process:
    from envdoctor.binary.loaders.linux import LinuxProcess
    from envdoctor.binary.loaders.linux_search import open_loader

    machine = context.machine
    return LinuxProcess(open_loader(context.binaries, machine.python, machine.variables, machine.project))


def _windows(context: Context) -> Process:
    from envdoctor.binary.loaders.windows import WindowsProcess
    from envdoctor.binary.loaders.windows_setup import windows_setup

    if len(numbers(context.interpreter.version)) < 2:
        raise UnknownLoader("no DLL was checked, because the version of this Python is not known")
    machine = context.machine
    setup = windows_setup(context.binaries, context.interpreter, machine.variables, machine.project)
    return WindowsProcess(context.binaries, setup)


def _macos(context: Context) -> Process:
    from envdoctor.binary.loaders.dyld import DyldProcess, DyldSetup

    machine, interpreter = context.machine, context.interpreter
    own = [*filter(None, (interpreter.prefix, machine.project)), *(entry.path for entry in interpreter.path)]
    visible = None if machine.live else (*own, *map(machine.view.realpath, own))
    release = read_text(machine.view, "/System/Library/CoreServices/SystemVersion.plist") if machine.live else None
    stated = re.search(r"<key>ProductVersion</key>\s*<string>([\d.]+)", release or "")
    # A program that was built with an SDK older than macOS 11 is told "10.16" on all later ones.
    version = numbers(stated[1]) if stated and stated[1] != "10.16" else ()
    program = machine.view.realpath(machine.python)
    return DyldProcess(
        context.binaries,
        DyldSetup(program, context.system.machine, version, machine.variables, visible, machine.project),
    )
