"""Choose, for each fix, the first of its options that does no harm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envdoctor.model.causes import Cause
from envdoctor.model.fixes import Change, EditPath, Fix, Install, Step, Upgrade, changes_in
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.combine import combine
from envdoctor.plans.commands import write_commands
from envdoctor.plans.consistency import Consistency
from envdoctor.plans.copies import only_in
from envdoctor.plans.errors import Refused
from envdoctor.plans.limits import Limits
from envdoctor.plans.releases import history_of, installed_release, runs_here
from envdoctor.plans.steps import steps_of
from envdoctor.specs import ranges
from envdoctor.specs.versions import normalize, satisfies
from envdoctor.util.text import listed, unique

MAX_PARTS = 40  # of folded requirements; whoever has more should create the environment again


def _if_there_is_one(step: Step) -> Step:
    """Turn an upgrade to a release that may not exist into one that cannot fail: others share its command."""
    if not isinstance(step, Change) or step.conda or not step.package or history_of(step.package):
        return step
    version = (step.package.python_version or "").partition("+")[0]
    return replace(step, specifier=f">={version}", upgrade=True) if step.specifier == f">{version}" else step


class Planner:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._limits = Limits(snapshot)
        self._parts: list[list[Step]] = []  # the steps of each fix that is planned

    def commands(self) -> tuple[str, ...]:
        """Return the commands of all the fixes that were planned."""
        parts = list(self._parts)
        for part in self._parts:
            if self._is_overtaken(part, [step for other in parts if other is not part for step in other]):
                parts = [other for other in parts if other is not part]
        steps = [step for part in parts for step in part]
        together = len({change.name for change in changes_in(steps) if change.verb == "install"}) > 1
        return self._write([_if_there_is_one(step) for step in steps] if together else steps)

    @property
    def _steps(self) -> list[Step]:
        return [step for part in self._parts for step in part]

    def _is_overtaken(self, part: list[Step], others: list[Step]) -> bool:
        """Return whether a fix only meets the requirements of releases that other fixes replace."""
        snapshot, (first, *_) = self._snapshot, part
        if not isinstance(first, Change) or first.verb != "install" or first.index or first.conda:
            return False
        installs = (one for one in changes_in(others) if one.verb == "install" and not one.conda)
        replaced = {one.name for one in installs if satisfies(snapshot.version(one.name), one.specifier) is False}
        unmet = self._limits.unmet_on(first.name)
        own = any(ranges.includes(one.specifier, first.specifier) for one in unmet)
        declared = first.name in self._limits.declared
        return own and not declared and not self._limits.unmet_on(first.name, replaced - {first.name})

    def plan(self, fix: Fix, causes: Sequence[Cause] = (), *, planned: bool) -> Fix:
        """Return the fix with its plan and commands. If `planned`, later fixes must agree with it."""
        steps: list[Step] = []
        parts: list[list[Step]] = []
        remarks = []
        summary = fix.summary
        for part in fix.parts[:MAX_PARTS] or (fix,):
            try:
                words, more = self._choose(part, () if fix.parts else causes, steps)
            except Refused as refusal:
                left = f"For '{part.summary.rstrip('.')}' no" if fix.parts else "No"
                remarks.append(f"{left} command is given: {refusal}.")
            else:
                steps += more
                parts += [more] if more else []
                summary = summary if fix.parts else words
        if len(fix.parts) > MAX_PARTS:
            remarks.append(f"The commands cover the first {MAX_PARTS}; check again afterwards.")
        if planned:
            self._parts += parts
        remarks += self._remarks(steps)
        plan = combine(steps, self._limits) if steps else None
        commands = write_commands(plan, self._snapshot) if plan else ()
        return replace(fix, summary=" ".join([summary, *remarks]), plan=plan, commands=commands)

    def _write(self, steps: list[Step]) -> tuple[str, ...]:
        return write_commands(combine(steps, self._limits), self._snapshot)

    def _choose(self, fix: Fix, causes: Sequence[Cause], chosen: list[Step]) -> tuple[str, list[Step]]:
        """Return the summary and the steps of the first option that can be planned."""
        if not fix.actions:
            return fix.summary, []
        refusals: dict[Fix, str] = {}
        for option in options(fix, causes, self._snapshot):
            doubts: list[str] = []
            try:
                steps = self._steps_of(option, [*self._steps, *chosen], doubts)
            except Refused as refusal:
                refusals[option.fix] = str(refusal)
                continue
            named = {normalize(getattr(action, "package", "")) for action in option.fix.actions}
            moved = unique(change.name for change in changes_in(steps) if change.name not in named)
            words = [option.fix.summary]
            words += [f"To allow it, {listed(moved)} must change too."] if moved else []
            words += [f"(The usual fix is ruled out: {refusals[fix]}.)"] if option.fix != fix else []
            words += [f"This may fail: {doubts[0]}."] if doubts else []
            return " ".join(words), steps
        first, *others = unique(refusals.values())
        raise Refused(f"{first}; and {others[0]}. Decide which of these to change" if others else first)

    def _steps_of(self, option: Option, earlier: list[Step], doubts: list[str]) -> list[Step]:
        steps = steps_of(option.fix.actions, self._limits)
        consistency = Consistency(
            self._limits, changes_in(earlier), cascade=option.cascade, doubts=doubts if option.last_resort else None
        )
        steps = [*consistency.complete(changes_in(steps)), *(step for step in steps if not isinstance(step, Change))]
        self._write([*earlier, *steps])  # to be refused now, while there are other options
        return steps

    def _remarks(self, steps: list[Step]) -> Iterator[str]:
        snapshot, interpreter = self._snapshot, self._snapshot.interpreter
        dropped = {step.drop for step in steps if isinstance(step, EditPath) and step.variable == "PYTHONPATH"}
        only_there = {name for folder in dropped for name in only_in(folder, snapshot)}
        if lost := sorted(only_there - {change.name for change in changes_in(steps)}):
            yield f"Only that entry of PYTHONPATH has {listed(lost)}: install what you need of it."
        changes = [change for change in changes_in(steps) if not change.conda]
        if changes and interpreter.externally_managed and interpreter.manager != "pixi":
            yield "This Python is externally managed, so the commands create a virtual environment on top of it."
        unrecorded = [c.name for c in changes if c.verb == "remove" or (c.verb == "install" and c.index)]
        if unrecorded and interpreter.managed_project:
            yield f"Make the same change to {listed(unrecorded)} in the project, or its next sync undoes it."


class Option(NamedTuple):
    fix: Fix
    cascade: bool = False  # packages whose requirements are in the way move too
    last_resort: bool = False  # it is taken although the release history says that it may fail


def options(fix: Fix, causes: Sequence[Cause], snapshot: Snapshot) -> Iterator[Option]:
    """Yield the finding's own fixes, then versions of one date, then doubtful ones, then advice without a command."""
    own = list(_flattened(fix))
    with_actions = [one for one in own if one.actions]
    yield from (Option(one, cascade) for cascade in (False, True) for one in with_actions)
    if any(isinstance(action, Install | Upgrade) for one in with_actions for action in one.actions):
        dated = [one for cause in causes if cause.kind == "pair" and (one := of_one_date(cause.key, snapshot))]
        yield from (Option(one, cascade) for cascade in (False, True) for one in dated)
    yield from (Option(one, cascade=True, last_resort=True) for one in with_actions)
    yield from (Option(one) for one in own if not one.actions)


def of_one_date(pair: Sequence[str], snapshot: Snapshot) -> Fix | None:
    """Return the fix that takes the newer of two packages back to the day on which the older was released."""
    known = [(release, one) for one in map(snapshot.package, pair) if one and (release := installed_release(one))]
    if len(known) != 2:
        return None
    (old, older), (new, newer) = sorted(known, key=lambda item: item[0].date)
    history = history_of(newer)
    usable = (
        [one for one in history.releases if one.parsed < new.parsed and runs_here(one, snapshot)] if history else []
    )
    if not usable:
        return None
    # Where this Python is younger than that day, the first release for it is the nearest.
    release = next((one for one in reversed(usable) if one.date <= old.date), usable[0])
    if release.series == new.series:
        return None
    last = [one for one in usable if one.series == release.series][-1]
    summary = f"Install {newer.key}<={last.version}, from about the time of {older.label} ({old.date[:7]})."
    return Fix(summary, (Install(newer.key, f"<={last.version}"),))


def _flattened(fix: Fix) -> Iterator[Fix]:
    yield fix
    for alternative in fix.alternatives:
        yield from _flattened(alternative)
