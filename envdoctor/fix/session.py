"""One run of `fix` on one environment, which stays locked against other runs from the search to the change."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from envdoctor.fix import advice
from envdoctor.fix.apply.apply import Application, apply, take_back
from envdoctor.fix.apply.journal import Change, Journal
from envdoctor.fix.apply.undoing import plan_undo
from envdoctor.fix.goals import Outcome
from envdoctor.fix.locks import Busy, locked
from envdoctor.fix.resolve.installers import InstallerError
from envdoctor.fix.resolve.moves import Impossible, Unreachable
from envdoctor.fix.resolve.resolver import Changes
from envdoctor.fix.sandbox.isolation import NeedsConsent
from envdoctor.fix.sandbox.launch import CannotIsolate
from envdoctor.fix.sandbox.scratch import scratch_folder
from envdoctor.fix.search.verifiers import Doctor
from envdoctor.fix.trees import STATE_FOLDER
from envdoctor.fix.workspace import Options, Workspace
from envdoctor.model.findings import Finding
from envdoctor.model.fixing import FixResult
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.errors import InputError
from envdoctor.util.text import unique

MAX_REASON = 400  # characters of an installer's explanation


@contextmanager
def open_session(prefix: str) -> Iterator[Session]:
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(locked(prefix))
        except Busy:
            raise InputError(f"another 'envdoctor fix', or its installer, is at work on {prefix}") from None
        yield Session(prefix, lock, stack)


class Session:
    def __init__(self, prefix: str, lock: int, stack: ExitStack) -> None:
        """`stack` is closed when the session ends."""
        self.prefix, self._lock, self._stack = prefix, lock, stack
        self._journal = Journal(prefix)
        self._application: Application | None = None
        self.lock_lines: Callable[[Changes], list[str]] = lambda _: []  # of the last plan's installer
        self._undoing: tuple[Change, set[str]] | None = None  # with the files to spare

    def changed_since(self, moment: float) -> bool:
        """Return whether a journal was written or removed since then."""
        paths = (self.prefix, os.path.join(self.prefix, STATE_FOLDER))
        return any(os.path.getmtime(path) >= moment for path in paths if os.path.exists(path))

    def was_killed(self) -> bool:
        """Return whether an earlier run was killed while it changed the environment."""
        return self._journal.unfinished() is not None

    def plan_undo(self, snapshot: Snapshot) -> FixResult:
        """Plan to take back the change of a run that was killed, or else the last one."""
        change = self._journal.unfinished() or self._journal.last()
        if change is None:
            raise InputError(f"there is no fix to undo in {self.prefix}")
        result, spared = plan_undo(change, snapshot)
        self._undoing = change, spared
        return result

    def plan(
        self,
        doctor: Doctor,
        report: Report,
        options: Options,
        faults: tuple[Finding, ...],
        goal: Callable[[Workspace], Outcome],
    ) -> FixResult:
        """Search, and change nothing. `faults` are shown with their unverified commands if that is not possible."""
        started = time.monotonic()
        offline = FixResult(self.prefix, remaining=faults, complete=False, commands=report.plan if faults else ())
        if refusal := advice.refusal_of(report.snapshot):
            return replace(offline, refusal=refusal, notes=("The commands are not verified.",) * bool(offline.commands))
        try:
            # What is applied lies in this folder, so it lasts as long as the session.
            space = Workspace(doctor, report, self._stack.enter_context(scratch_folder(self.prefix)), options)
            self.lock_lines = space.managers.lock_lines
            result = self._completed(space, goal(space))
        except NeedsConsent as error:
            refusal = "to allow that, add --in-place"
            result = FixResult(complete=False, at_risk=str(error), refusal=refusal, notes=(str(error),))
        except (Unreachable, CannotIsolate, Impossible, InstallerError) as error:
            result = replace(offline, notes=(_not_verified(str(error)),))
        except OSError as error:
            raise InputError(f"cannot make a trial, and nothing was changed: {error}") from None
        return replace(
            result, prefix=self.prefix, python=report.snapshot.interpreter.version, seconds=time.monotonic() - started
        )

    def apply(self, result: FixResult) -> FixResult:
        if result.undo and self._undoing:
            take_back(self._journal, *self._undoing)
        elif self._application:
            apply(self._application, os.path.normpath(self.prefix), self._lock)
        return replace(result, applied=True)

    def _completed(self, space: Workspace, outcome: Outcome) -> FixResult:
        """Add the commands, the lines for the project, and the reasons for what is left."""
        result, snapshot = outcome.result, space.snapshot
        lines = advice.requirement_lines(outcome.moves, result.changes, space.releases)
        commands = space.managers.command_lines(result.changes) or result.commands
        result = replace(result, attempts=len(space.trials.outcomes), commands=commands)
        if result.changes and not space.options.new and advice.leaves_the_lock(snapshot, result.changes, space.limits):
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
        if result.complete or result.variables or not (result.remaining or result.failure):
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
