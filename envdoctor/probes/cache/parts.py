"""Keeps the result of one part of the analysis, for every environment and folder that gives it the same inputs.

A part gets all its inputs in one record: a `view`, `variables`, functions of one text, and plain data. The data is the
entry's key. What the part asks of the others is recorded, and an entry is used only if asking again gives the same.
"""

from __future__ import annotations

import contextlib
import dataclasses
import marshal
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from envdoctor.model.findings import Skipped
from envdoctor.probes.cache import pickles
from envdoctor.probes.cache.fingerprints import Fingerprint, Fingerprints
from envdoctor.probes.cache.folder import digest, evict, own_code, read_entry, write_entry
from envdoctor.probes.cache.inputs import Inputs, Question, questions_of
from envdoctor.probes.cache.relocation import Relocation
from envdoctor.probes.cache.tracking import TrackingVariables, TrackingView
from envdoctor.skips import copying, repeat
from envdoctor.util.records import frozen

MAX_BYTES = 128 * 1024 * 1024
MAX_ENTRIES = 512
MAX_HASHED = 100  # files; if an entry needed more hashing, it takes their new stamps

Given = TypeVar("Given")
T = TypeVar("T")


class _Entry(NamedTuple):
    """Its texts are relative, and each list of them is joined, so that relocating it is one call."""

    asked: dict[str, str]  # by question
    answers: str  # their digest
    paths: str
    fingerprints: list[Fingerprint]
    result: bytes  # with its skips


@frozen
class PartCache:
    folder: str
    view: TrackingView
    fingerprints: Fingerprints
    relocation: Relocation
    shared: Collection[str]  # the entries of `sys.path`, and the working folder

    def reuse(self, work: Callable[[Given], T], given: Given, key: object) -> T:
        """Return `work(given)`. `key` is all else that it depends on, and whatever keeps unlike entries apart."""
        fields = dict(sorted(vars(given).items()))
        questions = questions_of(fields.pop("view"), variables := fields.pop("variables"))
        functions = {name: fields.pop(name) for name, value in list(fields.items()) if callable(value)}
        data = [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in fields.values()]
        path = os.path.join(self.folder, self._digest((own_code(), data, key)))
        unreadable = dict(self.view.unreadable)
        if found := self._load(path, questions | functions):
            result: T = found[0]
            repeat(found[1])
            return result
        self.view.unreadable = unreadable  # the entry may have named files that no longer matter
        inputs = Inputs(self.view, self.fingerprints, self.relocation, self.shared)
        watched: dict[str, Any] = {name: inputs.watched(name, function) for name, function in functions.items()}
        watched |= {"view": inputs, "variables": TrackingVariables(variables, inputs.asked["variable"])}
        skipped: list[Skipped] = []
        with copying(skipped):
            result = work(dataclasses.replace(given, **watched))  # type: ignore[type-var]
        if not any(item.crashed for item in skipped):
            with contextlib.suppress(OSError):  # a question that cannot be asked again
                self._store(path, questions | functions, inputs, (result, skipped))
        return result

    def _load(self, path: str, questions: Mapping[str, Question]) -> Any:
        body = read_entry(path, MAX_BYTES)
        if body is None:
            return None
        entry = _Entry._make(marshal.loads(body))
        try:
            asked = {how: self._split(text) for how, text in entry.asked.items()}
            paths = self._split(entry.paths)
            stats = list(map(self.view.stat, paths))
            if self._answers(questions, asked, paths) != entry.answers:
                return None
        except (OSError, ValueError):
            return None
        files, hashed = list(zip(paths, stats, entry.fingerprints, strict=True)), len(self.fingerprints.contents)
        if not all(found and self.fingerprints.holds(name, found, known) for name, found, known in files):
            return None
        if len(self.fingerprints.contents) > hashed + MAX_HASHED:
            renewed = [(found and self.fingerprints.stamp(found), content) for _, found, (_, content) in files]
            write_entry(path, marshal.dumps(tuple(entry._replace(fingerprints=renewed))))
        return pickles.loads(entry.result, self.relocation)

    def _store(self, path: str, questions: Mapping[str, Question], inputs: Inputs, result: object) -> None:
        if self.view.unreadable or (None, None) in inputs.files.values():
            return
        asked = {how: sorted(what) for how, what in inputs.asked.items()}
        entry = _Entry(
            {how: self._joined(what) for how, what in asked.items()},
            self._answers(questions, asked, inputs.files),
            self._joined(inputs.files),
            list(inputs.files.values()),
            pickles.dumps(result, self.relocation),
        )
        write_entry(path, marshal.dumps(tuple(entry)))
        evict(self.folder, MAX_BYTES, MAX_ENTRIES)

    def _answers(self, questions: Mapping[str, Question], asked: Mapping[str, list[str]], paths: Iterable[str]) -> str:
        first: dict[object, int] = {}  # the loader cares which paths lead to one file
        stats = filter(None, map(self.view.stat, (*paths, *asked["kind"])))
        same = [first.setdefault(found.identity, len(first)) for found in stats]
        return self._digest([same, *(list(map(questions[how], what)) for how, what in asked.items())])

    def _digest(self, value: object) -> str:
        return digest(self.relocation.relative(repr(value)).encode())

    def _joined(self, texts: Iterable[str]) -> str:
        return self.relocation.relative("\0".join([*texts, ""]))

    def _split(self, relative: str) -> list[str]:
        if self.relocation.relative(relative) != relative:
            raise ValueError("what lay outside the environment and the project now lies inside")
        return self.relocation.absolute(relative).split("\0")[:-1]
