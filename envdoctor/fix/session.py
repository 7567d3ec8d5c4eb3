"""One run of `fix` on one environment, which stays locked against other runs from the search to the change."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from envdoctor.fix import advice
from envdoctor.fix.apply.apply import Application, apply, roll_back
from envdoctor.fix.apply.journal import Journal
from envdoctor.fix.goals import Outcome
from envdoctor.fix.locks import Busy, locked
from envdoctor.fix.processes import uninterrupted
from envdoctor.fix.resolve.index import Unreachable
from envdoctor.fix.resolve.installers import InstallerError
from envdoctor.fix.resolve.moves import Impossible
from envdoctor.fix.sandbox.scratch import CannotCopy, scratch_folder
from envdoctor.fix.search.verifiers import Doctor
from envdoctor.fix.trees import STATE_FOLDER
from envdoctor.fix.workspace import Options, Workspace
from envdoctor.model.findings import Finding
from envdoctor.model.fixing import FixResult, PackageChange
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import parse_version
from envdoctor.util.errors import InputError
from envdoctor.util.text import listed, unique

MAX_REASON = 400  # characters of an installer's explanation


@contextmanager
def open_session(prefix: str) -> Iterator[Session]:
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(locked(prefix))
        except Busy:
            raise InputError(f"another 'envdoctor fix', or its installer, is at work on {prefix}") from None
        yield Session(prefix, lock)


class Session:
    def __init__(self, prefix: str, lock: int) -> None:
        self.prefix, self._lock = prefix, lock
        self._journal = Journal(prefix)
        self._application: Application | None = None

    def changed_since(self, moment: float) -> bool:
        """Return whether a journal was written or removed since then."""
        paths = (self.prefix, os.path.join(self.prefix, STATE_FOLDER))
        return any(os.path.getmtime(path) >= moment for path in paths if os.path.exists(path))

    def unfinished(self) -> tuple[PackageChange, ...] | None:
        """Return the changes of an earlier run that was killed while it made them."""
        entry = self._journal.unfinished()
        return entry.changes if entry else None

    def roll_back(self) -> None:
        if entry := self._journal.unfinished():
            with uninterrupted():
                roll_back(self._journal, entry)

    def plan_undo(self, snapshot: Snapshot) -> FixResult:
        entry = self._journal.last()
        if entry is None:
            raise InputError(f"there is no fix to undo in {self.prefix}")
        versions = {(p.key, parse_version(v)) for p in snapshot.packages for v in (p.version, p.python_version)}
        since = [
            change.name
            for change in entry.changes
            if change.new and not change.url and (change.name, parse_version(change.new)) not in versions
        ]
        refusal = f"{listed(since)} changed again after the last fix" if since else None
        backwards = tuple(replace(change, old=change.new, new=change.old) for change in entry.changes)
        return FixResult(self.prefix, changes=backwards, refusal=refusal, undo=True)

    def plan(
        self,
        doctor: Doctor,
        report: Report,
        options: Options,
        faults: tuple[Finding, ...],
        goal: Callable[[Workspace], Outcome],
    ) -> FixResult:
        """Search in a scratch copy. `faults` are shown with their unverified commands if that is not possible."""
        started = time.monotonic()
        offline = FixResult(self.prefix, remaining=faults, complete=False, commands=report.plan if faults else ())
        if refusal := advice.refusal_of(report.snapshot):
            return replace(offline, refusal=refusal, notes=("The commands are not verified.",) * bool(offline.commands))
        try:
            with scratch_folder(self.prefix) as folder:
                space = Workspace(doctor, report, folder, options)
                result = self._completed(space, goal(space))
        except (Unreachable, CannotCopy, Impossible, InstallerError) as error:
            result = replace(offline, notes=(_not_verified(str(error)),))
        except OSError as error:
            raise InputError(f"cannot make the scratch copy, and nothing was changed: {error}") from None
        return replace(result, prefix=self.prefix, seconds=time.monotonic() - started)

    def apply(self, result: FixResult) -> FixResult:
        if result.undo and (entry := self._journal.last()):
            try:
                self._journal.undo(entry)
            except OSError as error:
                raise InputError(f"the fix could not be undone: {error}") from None
        elif self._application:
            apply(self._application, os.path.normpath(self.prefix), self._lock)
        return replace(result, applied=True)

    def _completed(self, space: Workspace, outcome: Outcome) -> FixResult:
        """Add the commands, the lines for the project, and the reasons for what is left."""
        result, snapshot = outcome.result, space.snapshot
        lines = advice.requirement_lines(outcome.moves, result.changes, space.releases)
        result = replace(
            result, attempts=len(space.trials.outcomes), commands=space.command_lines(result.changes) or result.commands
        )
        if result.changes and advice.leaves_the_lock(snapshot, result.changes, space.limits):
            tool = snapshot.interpreter.manager
            refusal = f"a lock file owns this environment, and only {tool} may change that file"
            result = replace(result, commands=advice.lock_command(snapshot, lines) or result.commands, refusal=refusal)
        elif result.changes:
            self._application = space.application(result.changes)
            result = replace(result, requirements=lines, requirements_file=advice.requirements_file(snapshot))
        if space.trials.cut_short:
            result = replace(
                result, notes=(*result.notes, "A smaller change may work too: the search for it was cut short.")
            )
        if result.complete or not (result.remaining or result.failure):
            return result
        if not result.changes and not result.commands:
            offline = (command for finding in result.remaining if finding.fix for command in finding.fix.commands)
            result = replace(result, commands=unique(offline))
        trials = space.trials
        notes = [f"Not tried: {_short(reason)}" for reason in unique(trials.refusals)[:2]]
        if trials.unreachable:
            notes.append(_not_verified(trials.unreachable))
        if trials.exhausted:
            notes.append(f"The search stopped after {len(trials.outcomes)} attempts; --attempts allows more.")
        return replace(result, notes=(*result.notes, *notes))


def _not_verified(reason: str) -> str:
    return f"The fix could not be tried, so it is not verified: {_short(reason)}"


def _short(text: str) -> str:
    return text if len(text) <= MAX_REASON else f"{text[:MAX_REASON]}..."
