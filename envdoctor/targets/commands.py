"""Which Python a command line runs, with which program and variables, behind wrappers such as env or srun."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace

from envdoctor.model.imports import AS_MODULE
from envdoctor.model.log import LogFacts
from envdoctor.model.system import Interpreter
from envdoctor.targets.live import is_python
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_PYTHON_OPTIONS_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_SHELLS = ("sh", "bash", "dash", "zsh")
# These choose the environment or the machine themselves, when they are given one of those words.
_CHOOSERS = ("uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "conda", "mamba", "micromamba")
_CONTAINERS = ("docker", "podman", "apptainer", "singularity", "enroot", "kubectl")
# These start the training script that their arguments name, with their own Python.
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "torch.distributed.run", "torch.distributed.launch")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[;&|<>$`(){}*?~\n]")
_LONG_SHEBANG = re.compile(r"#!/bin/sh\n'''exec' (.*?) \"\$0\"")  # pip and uv write it for a long or spaced path
_SHEBANG_BYTES = 1024
_SITE = re.compile(r".*?/(site|dist)-packages(?=/)")


@frozen
class Command:
    variables: dict[str, str]  # as Python will see them
    folder: str = "."  # its working folder
    python: str | None = None  # None where the command does not tell, as with a shell script
    program: str | None = None  # the script or module that it runs


def parse_command(argv: Sequence[str]) -> Command:
    """Find the first word that starts Python. Raises `InputError` if another tool will choose the environment."""
    return _parse(list(argv), Command(dict(os.environ)))


def foreign_site(log: LogFacts, interpreter: Interpreter) -> str | None:
    """Return the site-packages in the traceback if it is not this interpreter's: a job may activate another."""
    frames = [*(frame for failure in log.failures for frame in failure.frames), *(log.crash.stack if log.crash else ())]
    sites = [found[0] for frame in frames if os.path.isabs(frame.path) and (found := _SITE.match(frame.path))]
    own = {os.path.realpath(entry.path) for entry in interpreter.path}
    return sites[-1] if sites and own and own.isdisjoint(map(os.path.realpath, set(sites))) else None


def _parse(words: list[str], command: Command) -> Command:
    while words:
        word, *words = words
        name = os.path.basename(word).removesuffix(".exe")
        if name == "ssh" or (name in (*_CHOOSERS, *_CONTAINERS) and not {"run", "exec", "start"}.isdisjoint(words)):
            raise InputError(f"{name} chooses the environment, so let it start envdoctor, or name that with --env")
        if name == "env":
            words, command = _after_env(words, command)
        elif name in _SHELLS:
            simple = words[:1] == ["-c"] and len(words) > 1 and not _SHELL_SYNTAX.search(words[1])
            return _parse(["env", *_split(words[1])], command) if simple else command
        elif path := _find_program(word, command):
            if is_python(path):
                return replace(command, python=path, program=_program(words, command))
            if python := _python_of_launcher(path):
                found = replace(command, python=python)
                return replace(found, program=_launched(words, found) if name in _LAUNCHERS else None)
            if (shebang := _shebang(path)) is not None:
                found = _parse(shebang, command) if any(map(is_python, shebang)) else command
                if found.python:
                    # An installed tool such as pytest imports much more than its own script shows.
                    own = None if os.path.dirname(path) == os.path.dirname(found.python) else path
                    return replace(found, program=_launched(words, found) if name in _LAUNCHERS else own)
    return command


def _after_env(words: list[str], command: Command) -> tuple[list[str], Command]:
    """Apply the options and assignments of env(1), and return the words after them."""
    variables, folder = dict(command.variables), command.folder
    while words and (words[0].startswith("-") or _ASSIGNMENT.match(words[0])):
        word, *words = words
        if assigned := _ASSIGNMENT.match(word):
            variables[assigned[1]] = assigned[2]
        elif word in ("-", "-i", "--ignore-environment"):
            variables.clear()
        elif option := re.fullmatch(r"(?:-([uCS])|--(unset|chdir|split-string)=?)(.*)", word, re.DOTALL):
            value = option[3] or (words.pop(0) if words else "")
            if (option[1] or option[2]) in ("u", "unset"):
                variables.pop(value, None)
            elif (option[1] or option[2]) in ("C", "chdir"):
                folder = os.path.join(folder, value)
            else:
                words = [*_split(value), *words]
    return words, replace(command, variables=variables, folder=folder)


def _find_program(word: str, command: Command) -> str | None:
    if not os.path.dirname(word):
        return shutil.which(word, path=command.variables.get("PATH", os.defpath))
    path = os.path.join(command.folder, word)
    return shutil.which(path) or (path if os.path.islink(path) else None)  # a dead link is for the check to report


def _python_of_launcher(path: str) -> str | None:
    """On Windows an installed tool is an .exe in Scripts. Python is beside it in a venv, and above it elsewhere."""
    folder = os.path.dirname(path)
    if not path.lower().endswith(".exe") or os.path.basename(folder).lower() != "scripts":
        return None
    pythons = (os.path.join(parent, "python.exe") for parent in (folder, os.path.dirname(folder)))
    return next(filter(os.path.isfile, pythons), None)


def _shebang(path: str) -> list[str] | None:
    try:
        with open(path, "rb") as script:
            head = os.fsdecode(script.read(_SHEBANG_BYTES))
    except OSError:
        return None
    if long := _LONG_SHEBANG.match(head):
        return _split(long[1])
    return head.partition("\n")[0][2:].split() if head.startswith("#!") else None


def _program(arguments: list[str], command: Command) -> str | None:
    """The script or module of `python [options] script` and `python -m module`."""
    words = iter(arguments)
    for word in words:
        if word in _PYTHON_OPTIONS_WITH_VALUE:
            next(words, None)
        elif module := re.fullmatch(r"-[bBdEiIOPqsSuv]*m(.*)", word):
            name = module[1] or next(words, None)
            return _launched(list(words), command) if name in _LAUNCHERS else name and f"{AS_MODULE}{name}"
        elif not word.startswith("-"):
            return os.path.normpath(os.path.join(command.folder, word))
        elif re.match(r"-$|-[bBdEiIOPqsSuv]*c", word):
            return None
    return None


def _launched(arguments: list[str], command: Command) -> str | None:
    for index, word in enumerate(arguments):
        if word in ("-m", "--module"):
            return next((name for name in arguments[index + 1 : index + 2] if not name.startswith("-")), None)
        if word.endswith(".py") and not word.startswith("-"):
            return os.path.normpath(os.path.join(command.folder, word))
    return None


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:  # an unclosed quote, which the shell will refuse too
        return []
