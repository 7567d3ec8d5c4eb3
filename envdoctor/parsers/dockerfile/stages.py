"""Applies a Dockerfile's instructions to its stages. As in BuildKit, only the stages that the target uses count."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from envdoctor.model.files import is_within
from envdoctor.model.location import Location
from envdoctor.parsers.dockerfile.files import Context, Files, Text
from envdoctor.parsers.dockerfile.run import run_program, run_script, touches_system
from envdoctor.parsers.dockerfile.stage import NOT_FOLLOWED, Stage, Step, Variables, stage_from
from envdoctor.parsers.dockerfile.syntax import Instruction, instructions
from envdoctor.parsers.listings.platforms import machine_name
from envdoctor.parsers.shell import UNKNOWN, expand_value
from envdoctor.skips import skip
from envdoctor.util.errors import InputError
from envdoctor.util.text import listed

MAX_STAGES = 200

_PACKAGES_FOLDER = re.compile(r"/lib/python[^/]*(/(site|dist)-packages)?$")


class _Declared(Variables):
    """Outside RUN and without a base image, a variable that is not declared is empty."""

    def get(self, name: str, default: object = None) -> str | None:  # type: ignore[override]
        return dict.get(self, name)


class Builder:
    def __init__(self, path: str, text: str, context: Context, given: Mapping[str, str], architecture: str) -> None:
        self.built: dict[int, Stage] = {}
        self._path, self._files, self._given = path, Files(context), given
        self._globals = _Declared(TARGETOS="linux", TARGETARCH=architecture, TARGETPLATFORM=f"linux/{architecture}")
        self._stages: list[list[Instruction]] = []
        declared = set[str]()
        for instruction in instructions(text):
            if instruction.keyword == "ARG":
                declared.update(word.partition("=")[0] for word in instruction.words())
            if instruction.keyword == "FROM" and instruction.text:
                self._stages.append([instruction])
            elif self._stages:
                self._stages[-1].append(instruction)
            elif instruction.keyword == "ARG":
                self._globals.update(self._arguments(instruction, self._globals))
        if not 0 < len(self._stages) <= MAX_STAGES:
            raise InputError(f"it has more than {MAX_STAGES} stages" if self._stages else "it has no FROM")
        if unused := sorted(given.keys() - declared):
            skip(f"--build-arg {listed(unused)}: no ARG has that name, so it changes nothing")
        self._names = ["".join(stage[0].words()[2:3]).lower() for stage in self._stages]

    def build(self, target: str | None) -> Stage:
        if target is not None and target.lower() not in self._names:
            names = listed(list(filter(None, self._names)), 12)
            raise InputError(f"it has no stage {target!r}" + (f", only {names}" if names else ""))
        return self._stage(self._names.index(target.lower()) if target else len(self._stages) - 1)

    def _earlier(self, name: str, before: int) -> Stage | None:
        names = [*self._names[:before], *map(str, range(before))]
        return self._stage(names.index(name.lower()) % before) if name and name.lower() in names else None

    def _stage(self, number: int) -> Stage:
        if number not in self.built:
            first, *rest = self._stages[number]
            image, location = expand_value(first.words()[0], self._globals, ()), Location(self._path, first.line)
            parent = self._earlier(image, number)
            stage = parent.child() if parent else stage_from(image.replace(UNKNOWN, "$…"), location, self._files)
            platform = expand_value(first.flag("platform") or "", self._globals, ()) or self._globals["TARGETPLATFORM"]
            stage.machine = parent.machine if parent else machine_name((*platform.split("/"), "")[1], "linux")
            for instruction in rest:
                self._apply(Step(stage, self._path, instruction, Variables(stage.variables), stage.folder), number)
            self.built[number] = stage
        return self.built[number]

    def _arguments(self, instruction: Instruction, variables: Variables) -> dict[str, str]:
        values = {}
        for name, has_default, default in (word.partition("=") for word in instruction.words()):
            own = expand_value(default, variables, (), glob="*") if has_default else self._globals.get(name) or ""
            values[name] = self._given.get(name, own)
        return values

    def _apply(self, step: Step, number: int) -> None:
        stage, instruction = step.stage, step.instruction
        keyword, words = instruction.keyword, instruction.words()

        def value(word: str) -> str:
            return expand_value(word, step.variables, (), glob="*")

        if keyword == "ARG":  # an ENV of the same name wins
            values = self._arguments(instruction, stage.variables)
            names = {name for name in values if name not in stage.variables or name in stage.arguments}
            stage.variables.update((name, values[name]) for name in names)
            stage.arguments |= names
        elif keyword == "ENV" and words:
            pairs = (
                [word.partition("=")[::2] for word in words] if "=" in words[0] else [(words[0], " ".join(words[1:]))]
            )
            stage.variables.update((name, value(text)) for name, text in pairs)
            stage.arguments -= {name for name, _ in pairs}
        elif keyword == "WORKDIR":
            stage.folder = step.absolute(value(instruction.text))
        elif keyword == "USER":
            user = value(instruction.text)
            stage.user = None if user.partition(":")[0] in ("root", "0") or UNKNOWN in user else user
        elif keyword == "SHELL":
            stage.shell = tuple(words)
        elif keyword == "ENTRYPOINT":
            stage.entry_point = tuple(words)
        elif keyword == "CMD":
            stage.command = tuple(words)
        elif keyword in ("COPY", "ADD") and len(words) > 1:
            self._copy(step, [value(word) for word in words], number)
        elif keyword == "RUN":
            self._run(step, number)

    def _run(self, step: Step, number: int) -> None:
        stage, instruction = step.stage, step.instruction
        before, lent = len(stage.files.copies), set[str]()
        for text in (expand_value(text, step.variables, ()) for name, text in instruction.flags if name == "mount"):
            mount = dict(part.partition("=")[::2] for part in text.split(","))
            place = mount.get("target") or mount.get("dst") or mount.get("destination")
            if place and mount.get("type", "bind") == "bind":
                source = posixpath.normpath(f"/{mount.get('source') or mount.get('src') or ''}".replace("//", "/"))
                other = self._earlier(mount.get("from", ""), number)
                origin = (other.files, source) if other else None if "from" in mount else source
                stage.files = stage.files.adding(step.absolute(place), origin)
                if other and (wheels := other.environments.get(source)) and wheels.is_wheelhouse:
                    stage.environments[step.absolute(place)] = wheels.copy()
                    lent.add(step.absolute(place))
                elif "from" in mount and touches_system(step.absolute(place)) and not source.endswith(("/uv", "/uvx")):
                    stage.lacks &= other.lacks if other else frozenset()
        mounted = len(stage.files.copies)
        script = instruction.text + "\n" + "".join(f"{one.text}{one.name}\n" for one in instruction.documents)
        if instruction.documents and re.fullmatch(
            r"((\S*/)?(ba)?sh( -\S+| pipefail)* )?<<\S+( (ba)?sh)?", instruction.text
        ):
            script = instruction.documents[0].text
        if argv := instruction.exec_form():
            run_program(step, argv)
        elif script.startswith("#!") and "sh" not in script.partition("\n")[0]:
            step.cannot_follow(NOT_FOLLOWED, "a script that is not for a shell")
        elif stage.shell == ("/bin/sh", "-c"):
            run_script(step, script)
        else:
            run_program(step, [*stage.shell, script])
        copies = stage.files.copies
        stage.files = stage.files._replace(copies=copies[:before] + copies[mounted:])
        stage.environments = {prefix: one for prefix, one in stage.environments.items() if prefix not in lent}

    def _copy(self, step: Step, words: list[str], number: int) -> None:
        stage, context, (*sources, last) = step.stage, self._files.context, words
        destination = step.absolute(last)
        origin = step.instruction.flag("from")
        other = self._earlier(expand_value(origin, step.variables, ()), number) if origin else None
        is_folder = last.endswith(("/", ".")) or len(sources) > 1 or _is_folder(stage, destination)

        def add(name: str, source: str | Text | tuple[Files, str] | None) -> None:
            stage.files = stage.files.adding(posixpath.join(destination, name) if is_folder else destination, source)

        for document in step.instruction.documents:
            lines = document.text.split("\n")
            if document.expands:
                lines = [
                    re.sub(r"\$\{[^}]*\}|\$\w+", lambda m: expand_value(m[0], step.variables, ()), n) for n in lines
                ]
            add(document.name, Text("\n".join(lines), Location(self._path, document.line)))
        for source in (posixpath.normpath("/" + word.lstrip("/")) for word in sources if not word.startswith("<<")):
            name = posixpath.basename(source)
            if other:
                stage.files = stage.files.adding(destination, (other.files, source))
                add(name, (other.files, source))
                _copy_environments(other, source, stage, destination)
            elif origin or UNKNOWN in source or ":/" in source:
                add(name.replace(UNKNOWN, "*"), None)
            else:
                for path in context.glob(source) if re.search(r"[*?\[]", source) else [source]:
                    if context.is_folder(path):
                        stage.files = stage.files.adding(destination, path)
                    else:
                        add(
                            path[1:] if step.instruction.flag("parents") is not None else posixpath.basename(path), path
                        )
            is_python_only = source in ("/uv", "/uvx") or _PACKAGES_FOLDER.search(source) or source == "/usr/local/bin"
            if (origin and touches_system(source) and not is_python_only) or re.search(r"\.so\b|\.tar\b", source):
                stage.lacks &= other.lacks if other else frozenset()


def _is_folder(stage: Stage, path: str) -> bool:
    """Return whether a COPY without a final slash would find a folder there."""
    return path in ("/", "/tmp", "/opt", "/root", "/home", "/usr/local/bin", "/usr/bin", stage.folder)


def _copy_environments(origin: Stage, source: str, stage: Stage, destination: str) -> None:
    """Carry over the environments that lie in the copied folder, or whose packages it holds."""
    for prefix, environment in origin.environments.items():
        is_default = prefix == origin.default_prefix
        own = _PACKAGES_FOLDER.sub("", source)
        if (
            is_default
            and prefix in ("", "/usr/local")
            and (own in ("/", "/usr", "/usr/local") or own.endswith("/.local"))
        ):
            place = stage.default_prefix
        elif prefix and (is_within(prefix, source) or own == prefix):
            below = posixpath.relpath(prefix, source) if own == source else "."
            place = posixpath.normpath(posixpath.join(_PACKAGES_FOLDER.sub("", destination), below))
            place = stage.default_prefix if place in ("/usr", "/usr/local") else place
        else:
            continue
        there = stage.environments.get(place)
        entries = {**(there.entries if there else {}), **environment.entries}
        python = environment.python or (there.python if there else None)
        stage.environments[place] = replace(environment, entries=entries, python=python, system_headers=False)
        stage.gaps += origin.gaps
        if prefix == origin.conda or is_within(prefix, origin.conda):  # it may bring any library or compiler
            stage.lacks &= origin.lacks
