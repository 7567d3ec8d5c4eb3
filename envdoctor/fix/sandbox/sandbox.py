"""Runs commands in trials. Each starts from the real files, with a candidate's layer over them, and leaves nothing."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO

from envdoctor.data.compile_caches import fresh_compile_caches
from envdoctor.fix import trees
from envdoctor.fix.processes import running
from envdoctor.fix.sandbox.copy import Copy, bytes_to_copy
from envdoctor.fix.sandbox.launch import CannotIsolate, Isolation
from envdoctor.fix.sandbox.layers import Layer
from envdoctor.fix.sandbox.overlay import Overlay
from envdoctor.fix.sandbox.survey import MAX_ENTRIES, Survey, survey_environment, survey_project
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers
from envdoctor.util.child import run_child
from envdoctor.util.text import listed

MAX_PROJECT_BYTES = 4 * 10**9  # that are copied without reflinks


class NeedsConsent(Exception):
    """A trial could change real files. The message says which, and why."""


class Sandbox:
    def __init__(self, snapshot: Snapshot, folder: str, named: Sequence[str], in_place: bool) -> None:
        """`named` are more folders of the project. Raises `NeedsConsent` unless `in_place`, and `CannotIsolate`."""
        self._snapshot, self._folder = snapshot, folder
        self._prefix = os.path.normpath(snapshot.interpreter.prefix or "")
        self._bytecode = os.path.join(folder, "bytecode")
        self._last: Layer = {}
        self.at_risk: str | None = None  # what trials may change, with the user's consent
        environment = survey_environment(snapshot, folder)
        project = survey_project(snapshot, named, environment, folder)
        self._isolation: Isolation
        try:
            self._isolation = Overlay(os.path.join(folder, "overlay"), (environment, project))
        except CannotIsolate:
            self._isolation = self._copy(environment, project, [self._prefix, os.environ.get("PWD", ""), *named])
            if self.at_risk and not in_place:
                raise NeedsConsent(self.at_risk) from None
            self._require_python_to_run()

    def notice(self) -> list[str]:
        """Return what the user must know before the first run."""
        where = (
            f"Each trial runs in {self._isolation.isolation} of the environment and the project, which is thrown away."
        )
        return [
            self.at_risk or where,
            "Other folders and the network are not isolated: what a trial does there is real.",
        ]

    def as_real(self, output: bytes) -> bytes:
        """Return a trial's output with the real paths in place of the copy's."""
        return output.replace(os.fsencode(os.path.join(self._folder, "copy")), b"")

    def activated(self) -> dict[str, str]:
        """Return this process's variables, with the environment active."""
        interpreter, variables = self._snapshot.interpreter, dict(os.environ)
        scripts = [os.path.dirname(interpreter.executable or ""), *glob.glob(f"{glob.escape(self._prefix)}/Scripts")]
        variables["PATH"] = os.pathsep.join([*map(os.path.normpath, scripts), variables.get("PATH", os.defpath)])
        if kind := {"venv": "VIRTUAL_ENV", "conda": "CONDA_PREFIX"}.get(interpreter.kind or ""):
            variables.pop("VIRTUAL_ENV", None)
            variables[kind] = self._prefix
        return variables | {"UV_PROJECT_ENVIRONMENT": self._prefix, "UV_NO_SYNC": "1"}  # or `uv run` undoes the layer

    @contextlib.contextmanager
    def run(
        self,
        layer: Layer,
        argv: Sequence[str],
        variables: Mapping[str, str],
        output: IO[bytes],
        chosen: Collection[str] = (),
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start a command in a new trial, and end it on leaving. Raises `OSError` and `CannotIsolate`.

        It gets compile caches of its own, unless the variable of one is among those `chosen` to be tried.
        """
        caches = os.path.join(self._folder, "caches")
        trees.remove_tree(caches)
        own = {**fresh_compile_caches(caches), **self._keep_bytecode(layer)}
        launch = self._isolation.enter(layer, argv, {**variables, **{n: own[n] for n in own if n not in chosen}})
        with running(output, launch.argv, launch.variables, cwd=launch.cwd) as child:
            yield child
        if launch.ready and not os.path.exists(launch.ready):
            output.seek(0)
            raise CannotIsolate(f"the overlay could not be mounted: {output.read().decode('utf-8', 'replace')}")

    def _copy(self, environment: Survey, project: Survey, spellings: Iterable[str]) -> Copy:
        room = shutil.disk_usage(self._folder).free * 0.8  # the rest is for the candidates
        own, data = bytes_to_copy(environment, self._folder), bytes_to_copy(project, self._folder)
        linked = own > room
        risks = [f"{self._prefix} ({own / 1e9:.1f} GB)"] * linked
        fits = project.complete and data <= min(MAX_PROJECT_BYTES, room - (0 if linked else own))
        if not fits:
            size = f"{data / 1e9:.1f} GB" if project.complete else f"over {MAX_ENTRIES:,} files"
            risks.append(f"{listed(list(project.roots))} ({size})")
        if risks:
            self.at_risk = (
                f"No overlay can be mounted here, and there is too much to copy in {' and '.join(risks)}. "
                "Every trial could overwrite the real files there, such as a checkpoint."
            )
        surveys = (environment, project) if fits else (environment,)
        return Copy(os.path.join(self._folder, "copy"), surveys, filter(None, spellings), linked)

    def _require_python_to_run(self) -> None:
        argv = [self._snapshot.interpreter.executable or "", "-B", "-c", "import sys; print(sys.prefix)"]
        launch = self._isolation.enter({}, argv, self.activated())
        said = run_child(launch.argv, 120, launch.variables, launch.cwd).stdout.splitlines()
        if not any(trees.is_inside(os.path.normpath(line), self._folder) for line in said):
            raise CannotIsolate("its Python does not run from a copy in another folder")

    def _keep_bytecode(self, layer: Layer) -> dict[str, str]:
        """Share compiled modules between trials where the installer wrote none: compiling would be most of each run."""
        snapshot, last, self._last = self._snapshot, self._last, layer
        is_compiled = not any(package.installer == "uv" for package in snapshot.packages)
        is_moved = "PYTHONPYCACHEPREFIX" in os.environ
        if numbers(snapshot.interpreter.version) < (3, 8) or (is_compiled and not is_moved):
            return {}
        stale = {path for path in (*last, *layer) if last.get(path, "") != layer.get(path, "")}
        folders = {os.path.basename(os.path.dirname(path)) for path in stale if path.endswith(".py")}
        for folder, _, names in os.walk(self._bytecode) if folders else ():  # Python may know a folder by any link
            for name in names if os.path.basename(folder) in folders else ():
                os.unlink(os.path.join(folder, name))
        return {"PYTHONPYCACHEPREFIX": self._bytecode, "PYTHONDONTWRITEBYTECODE": ""}
