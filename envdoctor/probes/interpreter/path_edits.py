"""Applies the edits that a few lines of Python make to `sys.path`, as far as constants and paths decide them."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar

from envdoctor.model.files import kind_of
from envdoctor.model.machine import Machine
from envdoctor.probes.interpreter.layout import Layout
from envdoctor.pyanalysis.containers import ListValue, exactly
from envdoctor.pyanalysis.evaluator.functions import Known
from envdoctor.pyanalysis.evaluator.interpreter import BudgetExceeded
from envdoctor.pyanalysis.evaluator.paths import of_paths, system_constants, text_of
from envdoctor.pyanalysis.evaluator.standalone import Standalone
from envdoctor.pyanalysis.syntax import dotted_name, parse
from envdoctor.pyanalysis.values import HOLE, UNKNOWN, Arguments, Builtin, Value, now
from envdoctor.specs.versions import numbers


def _add_site_folder(frame: PathEditor, arguments: Arguments) -> Value:
    frame.settle()
    if HOLE in (folder := text_of(arguments.at(0))) or not frame.is_sure:
        frame.doubts.append(frame.line)
    else:
        frame.add_site_folder(frame.absolute(folder))
        frame.renew()
    return None


def _expand_user(frame: PathEditor, path: str) -> Value:
    return frame.machine.variables.get("HOME", "~") + path[1:] if path.startswith("~/") else path


def _real_path(frame: PathEditor, path: str) -> Value:
    return UNKNOWN if HOLE in path else frame.machine.view.realpath(frame.absolute(path))


class PathEditor(Standalone):
    """Edits `path` in place."""

    functions: ClassVar[Mapping[str, Known]] = {
        **Standalone.functions,
        ".addsitedir": _add_site_folder,
        "os.path.expanduser": of_paths(_expand_user),
        "os.path.realpath": of_paths(_real_path),
    }

    def __init__(
        self, path: list[str], add_site_folder: Callable[[str], None], file: str, layout: Layout, machine: Machine
    ) -> None:
        constants = system_constants(layout.platform, numbers(layout.version), layout.machine)
        constants["sitedir"] = posixpath.dirname(file)  # a .pth line sees this local of `site.addpackage`
        constants["sys.prefix"] = layout.prefix
        super().__init__(
            file, constants, lambda name, default: UNKNOWN if HOLE in name else machine.variables.get(name, default)
        )
        self.path, self.add_site_folder, self.machine = path, add_site_folder, machine
        self.working_folder = machine.project or "/"
        self.doubts: list[int] = []  # the lines that may edit the path in an unknown way
        self._current = [ListValue(path)]  # `sys.path`, for this frame and its children

    @property
    def is_sure(self) -> bool:
        """The body of a `try` is taken to succeed."""
        return not (self.route.conditions or self.route.quiet)

    def apply(self, source: str) -> bool:
        """Return whether every statement that may edit the path was understood."""
        complete = False
        with suppress(BudgetExceeded, RecursionError):
            if tree := parse(source):
                self.read(tree.body)
                names = (dotted_name(one) or "" for node in self.unread_functions(tree) for one in ast.walk(node))
                complete = not any(name.endswith(("sys.path", "addsitedir")) for name in names)
        self.path[:] = map(self.absolute, self.path)
        return complete and not self.doubts

    def absolute(self, entry: str) -> str:
        return posixpath.normpath(posixpath.join(self.working_folder or "/", entry))

    def kind_of(self, path: str) -> Value:
        return kind_of(self.machine.view, self.absolute(path))

    def named(self, dotted: str) -> Value:
        module, _, name = dotted.partition(".")
        if name in ("__path__", "__file__"):  # of a package beside which the folder to add lies
            folders = (f"{entry}/{module}" for entry in self.path)
            if folder := next((one for one in folders if self.kind_of(f"{one}/__init__.py")), None):
                return (folder,) if name == "__path__" else f"{folder}/__init__.py"
            portions = tuple(f"{entry}/{module}" for entry in self.path if self.kind_of(f"{entry}/{module}") == "dir")
            return portions if portions and name == "__path__" else UNKNOWN
        return self._current[0] if dotted == "sys.path" else super().named(dotted)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        if (owner, name) == (Builtin("sys"), "path"):
            self._current[0] = ListValue(open=not self.is_sure).extend(value)
        else:
            super().set_attribute(owner, name, value)

    def read(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            self._current[0].made = now() if self.is_sure else 0
            super().read([node])
            self.settle()

    def settle(self) -> None:
        """Take over what the code has done to the path so far."""
        entries = exactly(self._current[0])
        texts = list(map(text_of, (UNKNOWN,) if entries is None else entries))
        if HOLE in "".join(texts):
            self.doubts.append(self.line)
            self.renew()
        else:
            self.path[:] = texts

    def renew(self) -> None:
        self._current[0] = ListValue(self.path)
