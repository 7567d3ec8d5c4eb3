"""Choose, for each fix, the first of its options that does no harm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.model.causes import Cause
from envdoctor.model.fixes import Change, EditPath, Fix, Step, changes_in
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.combine import combine
from envdoctor.plans.commands import write_commands
from envdoctor.plans.consistency import Consistency
from envdoctor.plans.copies import only_in
from envdoctor.plans.errors import Refused
from envdoctor.plans.limits import Limits
from envdoctor.plans.options import Option, options
from envdoctor.plans.steps import steps_of
from envdoctor.specs.versions import normalize
from envdoctor.util.text import listed, unique

MAX_PARTS = 40  # of folded requirements; whoever has more should create the environment again


class Planner:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._limits = Limits(snapshot)
        self._steps: list[Step] = []

    def commands(self) -> tuple[str, ...]:
        """Return the commands of all the fixes that were planned."""
        return self._write(self._steps)

    def plan(self, fix: Fix, causes: Sequence[Cause] = (), *, planned: bool) -> Fix:
        """Return the fix with its plan and commands. If `planned`, later fixes must agree with it."""
        steps: list[Step] = []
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
                summary = summary if fix.parts else words
        if len(fix.parts) > MAX_PARTS:
            remarks.append(f"The commands cover the first {MAX_PARTS}; check again afterwards.")
        if planned:
            self._steps += steps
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
