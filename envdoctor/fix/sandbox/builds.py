"""Builds the user's own folders in a trial: a build writes into its source, and may overwrite what is there."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from envdoctor.fix import trees
from envdoctor.fix.records import records_in
from envdoctor.fix.resolve.releases import site_under
from envdoctor.fix.sandbox.isolation import isolate
from envdoctor.fix.sandbox.launch import Isolation
from envdoctor.fix.sandbox.layers import Layer
from envdoctor.fix.sandbox.survey import Survey, survey_sources
from envdoctor.probes.project.own_code import BUILD_FILES
from envdoctor.util.child import Finished, run_child

_IMPORTED = (".py", ".so", ".pyd", ".dylib", ".dll")
_INTERMEDIATE = {"build", ".eggs", ".git", "target"}


def as_if_built_in_place(prefix: str, folder: str) -> Layer:
    """Return the extensions that were installed under `prefix`, at their places in the source, which may hide them."""
    site = site_under(prefix)
    built = (path for path in site.rglob("*") if path.suffix in (".so", ".pyd"))
    places = {Path(folder).resolve() / path.relative_to(site): path for path in built}
    return {str(place): str(path) for place, path in places.items() if place.parent.is_dir() and not place.exists()}


class Builds:
    def __init__(self, prefix: str, scratch: str, seconds: float, in_place: bool) -> None:
        self._prefix, self._scratch, self._seconds, self._in_place = prefix, scratch, seconds, in_place
        self._isolation = cache(self._isolate)
        self._last: Isolation | None = None
        self._folders: Sequence[str] = ()  # that were built in it
        self._collecting = False

    def launch(self, argv: Sequence[str], variables: Mapping[str, str], folders: Sequence[str]) -> Finished:
        """Run an installer that will build these folders. Raises `NeedsConsent` and `CannotIsolate`."""
        if not folders:
            return run_child(argv, self._seconds, variables)
        self._folders = tuple(sorted(map(os.path.realpath, folders)))
        self._last = isolation = self._isolation(tuple(sorted(folders)))
        layer = self._renewed() if self._collecting else {}
        launch = isolation.enter(layer, [self._named_for(isolation, word) for word in argv], variables)
        done = run_child(launch.argv, self._seconds, launch.variables, launch.cwd)
        return replace(
            done, stdout=isolation.outward.of_text(done.stdout), stderr=isolation.outward.of_text(done.stderr)
        )

    def collect(self, install: Callable[[], None], prefix: str) -> Layer:
        """Run an install under `prefix`, and return the new modules that an editable build has put into its source."""
        self._last, self._collecting = None, True
        try:
            install()
        finally:
            self._collecting = False
        if self._last is None:
            return {}
        paths = [os.path.join(prefix, path) for record in records_in(prefix) for path in record.files()]
        for path in paths:
            self._last.outward.rewrite(path)
        origins = (Path(path).read_text("utf-8") for path in paths if path.endswith("direct_url.json"))
        if not any('"editable":true' in origin.replace(" ", "") for origin in origins):
            return {}
        kept, built = tempfile.mkdtemp(prefix="built-", dir=self._scratch), {}
        for number, (path, file) in enumerate(sorted(self._last.new_files().items())):
            inside = min((os.path.relpath(path, folder) for folder in self._folders), key=len)
            if path.endswith(_IMPORTED) and _INTERMEDIATE.isdisjoint(inside.split(os.sep)):
                built[path] = os.path.join(kept, str(number), os.path.basename(path))
                os.mkdir(os.path.dirname(built[path]))
                trees.link_or_copy(file, built[path])
        return built

    def _renewed(self) -> Layer:
        """Return new copies of the build files, by whose dates uv knows a cached build.

        A cached build would write no extension into the source: not in this trial, nor in the user's next install.
        """
        paths = (os.path.join(folder, name) for folder in self._folders for name in BUILD_FILES)
        return {path: shutil.copy(path, tempfile.mkdtemp(dir=self._scratch)) for path in filter(os.path.isfile, paths)}

    def _isolate(self, folders: tuple[str, ...]) -> Isolation:
        sources = survey_sources(folders, (self._scratch, self._prefix))
        folder = tempfile.mkdtemp(prefix="build-", dir=self._scratch)
        return isolate(folder, Survey((), (), {}, True), sources, folders, self._in_place)[0]

    def _named_for(self, isolation: Isolation, word: str) -> str:
        """The installer finds the folders in our requirements files, so those must name the trial's."""
        is_ours = trees.is_inside(word, self._scratch) and os.path.isfile(word)
        if not is_ours or (text := isolation.inward.of_file(word)) is None:
            return word
        other = Path(tempfile.mkdtemp(dir=self._scratch), os.path.basename(word))
        other.write_bytes(text)
        return str(other)
