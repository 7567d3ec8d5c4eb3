"""One variable as one installed package will see it, and the reason why it is refused."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Mapping
from functools import cached_property

from envdoctor.data.variables import VariableRow
from envdoctor.model.files import entries, kind_of, read_text
from envdoctor.model.machine import Machine
from envdoctor.model.needs import Need
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.program_variables import Assignment
from envdoctor.util.records import frozen
from envdoctor.util.text import listed

MAX_CHOICES_SHOWN = 8


@frozen
class Refusal:
    problem: str  # a clause
    error: str | None = None
    instead: str | None = None
    install: str | None = None
    when: str | None = None
    on_import: str | None = None  # this module's import fails already, whatever the row says
    local: bool = False


@frozen
class Setting:
    name: str
    value: str
    row: VariableRow
    package: str
    snapshot: Snapshot
    machine: Machine
    variables: Mapping[str, str]  # with those that the program sets
    own: Assignment | None = None  # the program's line that sets it
    need: Need | None = None

    @property
    def reader(self) -> str:
        return "Python" if self.package == "python" else self.snapshot.label(self.package)

    @property
    def has_gpu(self) -> bool | None:
        devices = self.snapshot.gpu.devices
        return None if devices is None else any(not one.hidden for one in devices)

    @cached_property
    def text(self) -> str:
        """The source of the row's file."""
        return self.read(self.row.file or "")

    @cached_property
    def folders(self) -> list[str]:
        return [entry.path for entry in self.snapshot.interpreter.path]

    def takes(self, expected: str, error: str | None = None, instead: str | None = None) -> Refusal:
        return Refusal(f"{self.reader} takes only {expected}", error, instead)

    def one_of(self, choices: list[str]) -> Refusal | None:
        """Return a refusal unless the value is among the choices. With none, they could not be read."""
        if not choices or self.value in choices:
            return None
        alike = next((one for one in choices if one.lower() == self.value.strip().lower()), None)
        return self.takes(f"one of {listed(choices, MAX_CHOICES_SHOWN)}", instead=alike)

    def find(self, relative: str) -> str | None:
        """Return the first file or folder of that name on `sys.path`."""
        paths = (f"{folder}/{relative}" for folder in self.folders)
        return next((path for path in paths if kind_of(self.machine.view, path)), None)

    def read(self, relative: str) -> str:
        path = self.find(relative)
        return (path and read_text(self.machine.view, path)) or ""

    def listing(self, relative: str) -> list[str]:
        return [name for folder in self.folders for name in entries(self.machine.view, f"{folder}/{relative}")]

    def contains(self, relative: str, text: str | re.Pattern[bytes]) -> bool | None:
        """Whether a file, which may be a large binary, holds the text. `None` if it cannot be read."""
        try:
            with self.machine.view.map(self.find(relative) or "/") as data:
                return data.find(text.encode()) >= 0 if isinstance(text, str) else bool(text.search(data))
        except (OSError, ValueError):
            return None

    def has_module(self, module: str) -> bool:
        """Whether an import may find it. An editable install and the project may hold anything below their names."""
        if not module:
            return False
        top, (parent, _, last) = module.partition(".")[0], module.replace(".", "/").rpartition("/")
        if any(one.editable and top in one.modules for one in self.snapshot.active.values()):
            return True
        scripts = (posixpath.dirname(step.path) for step in (self.need.chain[:1] if self.need else ()))
        folders = (f"{one}/{parent}" for one in (self.machine.project or "/", *scripts))
        own = (name for folder in folders for name in entries(self.machine.view, folder))
        names = [*self.listing(parent), *own]
        built_in = top in sys.stdlib_module_names and not top.startswith("_")
        return built_in or any(name.partition(".")[0] == last for name in names)

    def entry_points(self, group: str) -> set[str]:
        paths = (f"{name}/entry_points.txt" for name in self.listing("") if name.endswith("-info"))
        sections = (re.search(rf"(?ms)^\[{re.escape(group)}\]$(.*?)(^\[|\Z)", self.read(path)) for path in paths)
        return {name.lower() for one in sections if one for name in re.findall(r"(?m)^(\S+?)\s*=", one[1])}

    def path_of(self, value: str) -> str:
        """Return a path as the program will understand it, from its working folder."""
        return (os.path.join if self.machine.live else posixpath.join)(self.machine.project or "/", value)
