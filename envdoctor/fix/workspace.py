"""Puts together what trying changes to one environment takes: resolver, layers, checks and sandbox."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from envdoctor.fix.apply.apply import Application, Step, listing_of
from envdoctor.fix.resolve.conda import Conda
from envdoctor.fix.resolve.index import Index
from envdoctor.fix.resolve.installers import Installer, own_installer, resolving_installer
from envdoctor.fix.resolve.limits import limits_of
from envdoctor.fix.resolve.releases import Releases
from envdoctor.fix.resolve.resolver import Changes, Resolver
from envdoctor.fix.resolve.skeleton import Skeleton
from envdoctor.fix.resolve.sources import Sources, read_sources
from envdoctor.fix.sandbox.layers import Layers
from envdoctor.fix.sandbox.sandbox import Sandbox
from envdoctor.fix.search.trials import Trials
from envdoctor.fix.search.verifiers import Checks, Doctor
from envdoctor.model.findings import Severity
from envdoctor.model.project import PackageIndex
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.shell import Shell
from envdoctor.util.records import frozen
from envdoctor.util.text import unique

DEFAULT_ATTEMPTS = 60


def _silent(text: str) -> None:
    """Progress that nobody watches."""


@frozen
class Options:
    program: str | None = None
    fail_on: Severity = "error"
    move_pins: bool = False
    build: tuple[str, ...] = ()  # the packages that may be built from source
    attempts: int = DEFAULT_ATTEMPTS
    indexes: tuple[PackageIndex, ...] = ()  # of the files that are to be installed
    progress: Callable[[str], None] = _silent
    folders: tuple[str, ...] = ()  # of the project, beside the working folder
    in_place: bool = False  # trials may change the real files, where they cannot be kept apart


class Workspace:
    def __init__(self, doctor: Doctor, report: Report, folder: str, options: Options) -> None:
        """`report` is the check of the environment for `options.program`. `folder` is for scratch files."""
        self.report, self.snapshot, self.options = report, report.snapshot, options
        self._folder = folder
        interpreter = self.snapshot.interpreter
        self.python = interpreter.executable or ""
        self._listing = listing_of(entry.path for entry in interpreter.path if entry.place == "environment")
        self.installer = resolving_installer(interpreter, _sources(self.snapshot, options.indexes))
        self.conda = Conda(self.snapshot)
        self.limits = limits_of(self.snapshot, move_pins=options.move_pins)
        self.releases = Releases(self.snapshot, Index(self.installer.sources), options.build)
        self.prefix = os.path.normpath(interpreter.prefix or "")
        unpack, change = partial(self.installer.unpack, self.python), self.conda.change
        self.layers = Layers(self.prefix, folder, unpack, lambda changes, clone: change(clone, changes))
        self.checks = Checks(doctor, self.layers, self.python, options.fail_on)
        self.checks.remember(report, options.program)

    @cached_property
    def trials(self) -> Trials:
        skeleton = Skeleton(self.snapshot, os.path.join(self._folder, "skeleton"), self.installer)
        resolver = Resolver(self.snapshot, skeleton, self.installer, self.limits, self.releases)
        return Trials(resolver, self.options.attempts, self.options.progress)

    @cached_property
    def sandbox(self) -> Sandbox:
        """Where commands run. It is made, and announced, only if one does."""
        sandbox = Sandbox(self.snapshot, self._folder, self.options.folders, self.options.in_place)
        for line in sandbox.notice():
            self.options.progress(line)
        return sandbox

    def application(self, changes: Changes) -> Application:
        """Return how the environment's own managers make these changes."""
        own, layer = self._own_installer, self.layers.relative(changes)
        steps = []
        for argv in self._commands(changes):
            by_conda = argv[0] != own.program[0]
            program = (by_conda and self.conda.executable()) or argv[0]
            steps.append(Step((program, *argv[1:]), dict(os.environ) if by_conda else own.variables()))
        written = frozenset(path for path, source in layer.items() if source)
        replaced = self.layers.replaced(changes) | {path for path in layer if path not in written}
        return Application(changes, tuple(steps), written, replaced, self._listing)

    def command_lines(self, changes: Changes) -> tuple[str, ...]:
        return tuple(map(self._line, self._commands(changes)))

    def unverified_install(self, requirements: Sequence[str], index: str | None) -> str:
        own = self._own_installer
        return self._line([*own.aimed("install", self.python), *own.index_options([index]), *requirements])

    def _line(self, argv: Sequence[str]) -> str:
        on_path = self.installer.program == (argv[0],) and "uv" in self.snapshot.interpreter.tools
        return Shell.of(self.snapshot).run(["uv" if on_path else argv[0], *argv[1:]])

    @property
    def _own_installer(self) -> Installer:
        return own_installer(self.snapshot.interpreter, self.installer)

    def _commands(self, changes: Changes) -> list[list[str]]:
        """pip's removals come first, since they may take conda's files along. pip's installs come after conda's."""
        own = self._own_installer
        removed = [change for change in changes if not change.conda and not change.new]
        added = [change for change in changes if not change.conda and change.new]
        # pip removes one copy at a time of a package that was installed over itself.
        doubled = [
            replace(c, new=None) for c in (*removed, *added) if not own.is_uv for _ in self._spare_copies(c.name)
        ]
        return [
            *(argv for change in doubled for argv in own.commands(self.python, [change])),
            *own.commands(self.python, removed),
            *self.conda.commands(self.prefix, changes),
            *own.commands(self.python, added),
        ]

    def _spare_copies(self, name: str) -> Sequence[object]:
        return [p for p in self.snapshot.packages if (p.key, p.place, p.manager) == (name, "environment", "pip")][1:]


def _sources(snapshot: Snapshot, indexes: Sequence[PackageIndex]) -> Sources:
    """Return the user's configuration, with the index lines of the files that the user named on top."""
    interpreter = snapshot.interpreter
    sources = read_sources(interpreter.prefix, interpreter.executable or "", prefer_uv=interpreter.manager == "uv")

    def urls(kind: str) -> list[str]:
        return [index.url for index in indexes if index.kind == kind]

    return replace(
        sources,
        index=sources.index and next(iter(urls("index-url")), sources.index),
        extra_indexes=unique([*sources.extra_indexes, *urls("extra-index-url")]),
        find_links=unique([*sources.find_links, *urls("find-links")]),
        merged_indexes=sources.merged_indexes or bool(urls("extra-index-url")),
    )
