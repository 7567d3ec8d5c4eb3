"""Follows an image's ENTRYPOINT and CMD, through scripts and launchers, to the Python that they start."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from envdoctor.model.files import entries, kind_of, read_text
from envdoctor.parsers.shell import (
    CONDAS,
    PYTHON,
    SHELLS,
    UNKNOWN,
    Command,
    assignment,
    commands,
    conda_run,
    expand,
    shell_call,
    unwrap,
)
from envdoctor.targets.images.process import Process, is_venv, prefix_of

MAX_SCRIPT = 256 * 1024
MAX_DEPTH = 16
MAX_STEPS = 5000

_PROJECT_TOOLS = ("uv", "poetry", "pipenv", "pdm", "pixi", "hatch")
_CONDA_HOOK = re.compile(r"shell[. ](\w+ )?hook|/profile\.d/(conda|mamba)\.sh")  # these only define `conda`


def follow(process: Process, argv: Sequence[str]) -> Process:
    """Return the process in which the image's main program runs."""
    return _Follower().launch(process.child(), list(argv), 0)


class _Follower:
    def __init__(self) -> None:
        self._steps = 0

    def launch(self, process: Process, argv: list[str], depth: int) -> Process:
        if not argv or self._over_limit(process, depth):
            return process
        name, rest = posixpath.basename(argv[0]), argv[1:]
        if PYTHON.fullmatch(name):
            process.python = process.absolute(argv[0]) if "/" in argv[0] else name
        elif wrapped := unwrap(argv):
            process.variables.update(wrapped[0])
            process = self.launch(process, wrapped[1], depth + 1)
        elif name in SHELLS:
            process = self._shell(process, argv, depth)
        elif name in CONDAS and rest[:1] == ["run"]:
            environment, rest = conda_run(rest[1:])
            self._activate_conda(process, environment, argv[0], True, depth)
            process = self.launch(process, rest, depth + 1)
        elif name in _PROJECT_TOOLS and "run" in rest:
            _activate_project(process)
        elif path := process.which(argv[0])[0]:
            first_line = (read_text(process.view, path, 256) or "").partition("\n")[0]
            if first_line.startswith("#!"):
                process = self.launch(process, [*first_line[2:].split(), path, *rest], depth + 1)
        return _note_uncertainty(process, argv[0])

    def _shell(self, process: Process, argv: list[str], depth: int) -> Process:
        call = shell_call(argv[1:])
        rest = call.operands
        if not rest:  # an interactive shell: whoever runs the image names the program
            return process
        if call.reads_profile:
            process.mark_uncertain()
            _note_uncertainty(process, " ".join([argv[0], *call.options]))
        if "BASH_ENV" in process.variables and argv[0].endswith("bash"):
            self._source(process, [process.variables["BASH_ENV"]], False, depth)
        if call.has("c"):
            return self._script(process, rest[0], rest[1:] or argv[:1], True, depth, f"{argv[0]} -c")
        script = read_text(process.view, process.absolute(rest[0]), MAX_SCRIPT)
        return self._script(process, script, rest, True, depth, rest[0]) if script else process

    def _script(self, shell: Process, text: str, arguments: list[str], certain: bool, depth: int, name: str) -> Process:
        """Changes `shell`, and gives the process of the main program: the one exec'd, or the last Python."""
        main = shell
        if len(text) >= MAX_SCRIPT:  # the rest was not read
            shell.mark_uncertain()
        for command in commands(text):
            if self._over_limit(shell, depth):
                break
            first = command.words[0]
            sure = certain and command.certain
            if first in ("return", "exit") and command.certain:
                break
            certain = certain and first != "return"
            started = self._command(shell, Command(command.words, sure), arguments, depth)
            _note_uncertainty(shell, name)
            if started and first == "exec" and command.certain:
                return started
            if started and (started.python or any("$@" in word for word in command.words)):
                main = started
        return main

    def _command(self, shell: Process, command: Command, arguments: list[str], depth: int) -> Process | None:
        """Run one command, and return the process that it starts; `None` for a builtin or an assignment."""
        assignments, words = command.split()
        if not words:
            exported = "export" in command.words or "-x" in command.words
            _assign(shell, Command(assignments, command.certain), arguments, exported)
            return None
        argv = [value for word in words for value in expand(word, shell.variables, arguments)]
        if not argv or argv == ["exec"] or self._builtin(shell, argv, command, depth):
            return None
        if argv[0] == "shift" or argv[:2] == ["set", "--"]:
            if command.certain:
                arguments[1:] = argv[2:] if argv[0] == "set" else arguments[2:]
            return None
        child = shell.child()
        _assign(child, Command(assignments, True), arguments, exported=True)
        return self.launch(child, argv, depth + 1)

    def _builtin(self, shell: Process, argv: list[str], command: Command, depth: int) -> bool:
        name, operands = argv[0], [word for word in argv[1:] if not word.startswith("-")]
        if name in (".", "source") and operands:
            self._source(shell, operands, command.certain, depth)
        elif name in CONDAS and operands[:1] == ["activate"]:
            self._activate_conda(shell, "".join(operands[1:2]), name, command.certain, depth)
        elif name == "eval":
            if not _CONDA_HOOK.search(" ".join(command.words).replace("'", "")):
                shell.mark_uncertain()
        elif name == "unset":
            for variable in operands:
                if command.certain:
                    shell.variables.pop(variable, None)
                elif variable in shell.variables:
                    shell.mark_uncertain(variable)
        elif name == "cd":
            if operands and command.certain and kind_of(shell.view, shell.absolute(operands[0])) == "dir":
                shell.folder = shell.variables["PWD"] = shell.absolute(operands[0])
        else:
            return False
        return True

    def _source(self, shell: Process, argv: list[str], certain: bool, depth: int) -> None:
        path = shell.which(argv[0])[0] or shell.absolute(argv[0])
        prefix = prefix_of(path)
        if path.endswith("/bin/activate") and is_venv(shell.view, prefix):
            shell.activate(prefix, certain)
        elif path.endswith("/bin/activate") and kind_of(shell.view, f"{prefix}/conda-meta"):
            self._activate_conda(shell, "".join(argv[1:2]), path, certain, depth)
        elif _CONDA_HOOK.search(path):
            shell.variables["CONDA_EXE"] = f"{prefix_of(posixpath.dirname(path))}/bin/conda"
        elif (text := read_text(shell.view, path, MAX_SCRIPT)) is not None:
            self._script(shell, text, argv, certain, depth + 1, path)
        elif certain or UNKNOWN in path:  # it may be mounted when the container starts
            shell.mark_uncertain()

    def _activate_conda(self, process: Process, name: str, tool: str, certain: bool, depth: int) -> None:
        prefix = process.conda_prefix(name or "base", tool)
        if prefix is None:
            process.mark_uncertain()
            return
        process.activate(prefix, certain)
        hooks = f"{prefix}/etc/conda/activate.d"
        for hook in sorted(entries(process.view, hooks)):
            if hook.endswith(".sh"):
                self._source(process, [f"{hooks}/{hook}"], certain, depth)
        stored = read_text(process.view, f"{prefix}/conda-meta/state", MAX_SCRIPT) or ""
        for variable, value in re.findall(r'"(\w+)": *"([^"\\]*)"', stored):  # `conda env config vars`
            process.assign(variable, value, certain)

    def _over_limit(self, process: Process, depth: int) -> bool:
        self._steps += 1
        if depth <= MAX_DEPTH and self._steps <= MAX_STEPS:
            return False
        process.mark_uncertain()
        return True


def _assign(shell: Process, command: Command, arguments: list[str], exported: bool) -> None:
    for word in command.words:
        name, value = assignment(word, shell.variables, arguments) or (word, None)
        if value is not None:
            if name not in shell.variables:
                shell.private.add(name)
            shell.assign(name, value, command.certain)
        elif "$" in word or "`" in word:  # export $(cat .env)
            shell.mark_uncertain()
        if exported:
            shell.private.discard(name)


def _activate_project(process: Process) -> None:
    places = (process.variables.get("UV_PROJECT_ENVIRONMENT", ".venv"), ".pixi/envs/default")
    for prefix in map(process.absolute, places):
        if process.exists(f"{prefix}/bin/python"):
            process.activate(prefix)
            break
    else:
        process.mark_uncertain("PATH")
    process.python = "python"


def _note_uncertainty(process: Process, name: str) -> Process:
    if not process.uncertain_from and process.uncertain_variables():
        process.uncertain_from = name
    return process
