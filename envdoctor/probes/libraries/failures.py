"""Every load that fails: in a root's own process, or only after some other package was imported."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations
from typing import NamedTuple

from envdoctor.binary.formats.base import Binary
from envdoctor.binary.loaders.base import Attempt, LoadedObject
from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import PYTHON, LoadFault, Reason
from envdoctor.probes.libraries.faults import describe_failure, group_faults
from envdoctor.probes.libraries.replay import Failure, Load, Replay, Run
from envdoctor.probes.libraries.variables import Variables
from envdoctor.skips import limited

MAX_ORDERS = 400  # pairs of packages that are tried in one process

_LATE_REASONS: dict[str, Reason] = {"missing": "delay-load", "runtime": "old-runtime-later", "os": "newer-os"}


class ImportOrder(NamedTuple):
    before: Run
    after: Run

    def __str__(self) -> str:
        return f"{self.after.root.name} after {self.before.root.name}"


def find_faults(replay: Replay, runs: Sequence[Run], try_orders: bool) -> tuple[LoadFault, ...]:
    variables = Variables(replay)
    diagnosed: dict[object, list[LoadFault]] = {}
    found: list[tuple[LoadFault, Root | None]] = []
    for run in runs:
        for failure in run.failures:
            if _has_working_variant(run, failure):
                continue
            key = (failure.load, failure.import_first, *(obj.binary for obj in failure.attempt.scope))
            if key not in diagnosed:
                diagnosed[key] = _diagnose(replay, variables, run, failure)
            found += [(fault, run.root if fault.reach == "certain" else None) for fault in diagnosed[key]]
    found += [(fault, None) for fault in _late_faults(replay, runs)]
    if try_orders:
        found += [(fault, None) for fault in _order_faults(replay, runs)]
    working_packages = _partly_working(runs)
    # A side package, such as torchaudio's torio, is optional as long as the main one has binaries that load.
    mains = {(owner, root.name.partition(".")[0]) for owner, root in replay.roots.items()}
    working = {owner for owner, _ in working_packages & mains}
    working_packages |= {(f.package, f.module.partition(".")[0]) for f, _ in found if f.package in working}
    return tuple(
        replace(
            fault,
            all_extensions_fail=not fault.imported_first
            and (fault.package, fault.module.partition(".")[0]) not in working_packages,
        )
        for fault in group_faults(found)
    )


def _late_faults(replay: Replay, runs: Sequence[Run]) -> Iterator[LoadFault]:
    """Yield the faults of files that load, and fail when they are used. Each is checked at the end of its process."""
    seen: set[object] = set()
    for run in runs:
        for obj, load in run.loads.items():
            for problem in run.process.late_problems(obj):
                provider = obj.needs.get(problem.library)
                if (key := (obj.binary, problem.library, provider and provider.binary)) not in seen:
                    seen.add(key)
                    failure = Failure(load._replace(reach="possible"), Attempt(problems=(problem,)))
                    for fault in describe_failure(replay, run, failure):
                        yield replace(fault, reason=_LATE_REASONS[problem.kind])


def _partly_working(runs: Sequence[Run]) -> set[tuple[str, str]]:
    """Owners and top-level packages that have a binary that loads, or that try one and can do without it."""
    loads = [load for run in runs for load in run.loads.values()]
    loads += [f.load for run in runs for f in run.failures if run.root.modules and f.load.reach != "certain"]
    return {(load.owner, load.step.module.partition(".")[0]) for load in loads} | {
        (PYTHON, failure.load.step.module) for run in runs for failure in run.failures
    }


def startup_faults(replay: Replay) -> tuple[LoadFault, ...]:
    """Why the interpreter itself would not start."""
    path = replay.started.program_path
    load = Load(NativeStep("extension", PYTHON, path, True), path, PYTHON, "certain")
    run = Run(Root(PYTHON, "package", PYTHON), replay.started)
    failure = Failure(load, replay.started.start)
    faults = Variables(replay).attribute(run, failure, list(describe_failure(replay, run, failure)))
    return group_faults((fault, None) for fault in faults)


def _diagnose(replay: Replay, variables: Variables, run: Run, failure: Failure) -> list[LoadFault]:
    faults = list(describe_failure(replay, run, failure))
    if failure.import_first:
        return faults
    if earlier := _earlier_copy(replay, run, failure):
        return _as_order_faults(replay, run, failure, faults, *earlier)
    return variables.attribute(run, failure, faults)


def _has_working_variant(run: Run, failure: Failure) -> bool:
    """Whether a sibling loads: packages ship a module for each release of CUDA or FFmpeg, and try them in turn."""
    if failure.load.reach == "certain":
        return False
    pattern = re.sub(r"\d+", "", failure.load.path)
    loaded = {load.path for load in run.loads.values() if load.owner == failure.load.owner}
    return any(re.sub(r"\d+", "", path) == pattern for path in loaded)


def _own_steps(replay: Replay, root: Root, owner: str) -> tuple[NativeStep, ...]:
    return tuple(step for step in root.steps if (replay.index.owner(step.path) or root.owner) == owner)


def _earlier_copy(replay: Replay, run: Run, failure: Failure) -> tuple[LoadedObject, Run] | None:
    """The library, loaded for another package, without which the load succeeds; and the run that shows it."""
    owner = failure.load.owner
    inherited = [obj for obj in failure.attempt.scope if obj in run.loads and run.loads[obj].owner != owner]
    if not inherited or all(problem.kind == "missing" for problem in failure.attempt.problems):
        return None
    alone = replay.run(Root(owner, "package", owner, _own_steps(replay, run.root, owner)))
    if alone.fails(failure.load.path) or failure.load.step.path not in alone.done:
        return None
    for obj in inherited:
        own_copy = alone.process.names.get(obj.alias or "")
        if own_copy and own_copy.binary is not obj.binary:
            return obj, alone
    return None


def _as_order_faults(
    replay: Replay, run: Run, failure: Failure, faults: list[LoadFault], winner: LoadedObject, alone: Run
) -> list[LoadFault]:
    first = run.loads[winner]
    reverse = alone.fork()
    replay.play(reverse, _own_steps(replay, run.root, first.owner), first.owner)
    broken_anyway = {earlier.load.path for earlier in run.failures}
    # A package's import or a real script has settled the order; a pair that is only being tried has not.
    fixed = bool(run.root.modules) and first.reach == failure.load.reach == "certain"
    return [
        replace(
            fault,
            reach="certain" if fixed else "possible",
            shadowing_library=replay.index.describe(winner),
            candidate=replay.index.describe(alone.process.names[winner.alias or ""]),
            imported_first=first.step.module.partition(".")[0],
            imported_first_package=first.owner,
            reverse_order_works=all(later.load.path in broken_anyway for later in reverse.failures),
        )
        for fault in faults
    ]


def _order_faults(replay: Replay, runs: Sequence[Run]) -> Iterator[LoadFault]:
    """For each soname that two packages find in different files, imports the one and then the other."""
    for before, after in limited(_conflicting_runs(runs), MAX_ORDERS, "import orders"):
        steps = _own_steps(replay, after.root, after.root.owner)
        both = before.fork()
        both.root = Root(after.root.name, "script", after.root.owner, (*before.root.steps, *steps))
        replay.play(both, steps, after.root.owner)
        for failure in islice((f for f in both.failures if not after.fails(f.load.path)), 3):
            if earlier := _earlier_copy(replay, both, failure):
                faults = list(describe_failure(replay, both, failure))
                yield from _as_order_faults(replay, both, failure, faults, *earlier)


def _conflicting_runs(runs: Sequence[Run]) -> Iterator[ImportOrder]:
    """Yield each ordered pair of packages that load different files under one name."""
    users: dict[str, dict[tuple[Binary, str], list[Run]]] = {}  # by soname, then by copy and package
    for run in runs:
        for obj, load in run.loads.items():
            if obj.alias and (obj.parent or load.step.path != obj.path) and load.owner == run.root.owner != PYTHON:
                copies = users.setdefault(obj.alias, {})
                copies.setdefault((obj.binary, load.owner), []).append(run)
    seen: set[tuple[str, str]] = set()
    for copies in (copies for copies in users.values() if len({copy for copy, _ in copies}) > 1):
        for (copy, first), (other_copy, second) in permutations(copies, 2):
            if copy is not other_copy and first != second and (first, second) not in seen:
                seen.add((first, second))
                yield ImportOrder(min(copies[copy, first], key=_size), max(copies[other_copy, second], key=_size))


def _size(run: Run) -> int:
    return len(run.root.steps)
