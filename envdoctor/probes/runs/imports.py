"""`--imports`: really imports each root."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from envdoctor.model.import_tests import FailedImport, ImportTestFacts, LogReader
from envdoctor.model.imports import Root
from envdoctor.model.packages import Package
from envdoctor.probes.runs.jobs import Job, import_jobs, import_step
from envdoctor.probes.runs.runner import MAX_WORKERS, Result, Runner
from envdoctor.skips import limited, skip
from envdoctor.util.cpus import usable_cpus
from envdoctor.util.text import listed

MAX_FAILURES = 20  # of one package's lazy exports
MAX_DEPENDENTS = 3  # that are imported first, in a retry

# NumPy prints a traceback for an extension that was built for another version, and some imports go on.
_COMPLAINT = re.compile(r"Traceback|Error\b|[Ff]ailed")

Done = list[tuple[Job, list[Result]]]


def run_imports(
    runner: Runner, roots: Sequence[Root], packages: Sequence[Package], read_log: LogReader
) -> tuple[ImportTestFacts, set[str]]:
    """Return the facts, and the modules that no process could import."""
    jobs = import_jobs(roots, runner.machine.view)
    done = list(zip(jobs, runner.run(jobs, _workers()), strict=True))
    works_after = _retry_after_others(runner, done, packages)
    _skip_untested(done)
    failed = tuple(one for job, results in done for one in _failures(job, results, works_after, read_log))
    tried = [result for _, results in done for result in results]
    broken = {one.step.module for one in tried} - {one.step.module for one in tried if one.outcome == "worked"}
    return ImportTestFacts(_worked(done), failed), broken


def _workers() -> int:
    return max(2, min(usable_cpus(), MAX_WORKERS))  # with two, a hang does not hold up the rest


def _retry_after_others(runner: Runner, done: Done, packages: Sequence[Package]) -> dict[str, tuple[str, ...]]:
    """Return the modules that fail alone but work after others, as an extension of torch may after torch."""
    working: dict[str, str] = {}
    for job, (first, *_) in done:
        if (first.step.role, first.outcome) == ("main", "worked"):
            working.setdefault(job.owner, first.step.module)
    needs = {package.key: package.all_dependencies for package in packages if package.active}
    retries = []
    for job, (first, *_) in done:
        if first.step.role in ("main", "side") and first.outcome in ("raised", "died"):
            users = [key for key in working if job.owner in needs.get(key, ())][:MAX_DEPENDENTS]
            used = [key for key in working if key in needs.get(job.owner, ())][:1]  # the heaviest
            before = [working[key] for key in dict.fromkeys((*used, *users, job.owner)) if key in working]
            if before:
                retries.append(Job(job.owner, (*(import_step(name, "main") for name in before), first.step)))
    return {
        job.steps[-1].name: tuple(step.name for step in job.steps[:-1])
        for job, results in zip(retries, runner.run(retries, _workers()), strict=True)
        if all(result.outcome == "worked" for result in results)
    }


def _worked(done: Done) -> tuple[str, ...]:
    """Return the modules that imported in every process that tried them, before any complaint in that process."""
    clean: set[str] = set()
    noisy: set[str] = set()
    for _, results in done:
        quiet = True
        for result in results:
            quiet = quiet and not (result.step.essential and _COMPLAINT.search(result.output))
            fine = quiet and result.outcome == "worked" and not _COMPLAINT.search(result.output)
            (clean if fine else noisy).add(result.step.module)
    return tuple(sorted(clean - noisy - {""}))


def _failures(
    job: Job, results: list[Result], works_after: dict[str, tuple[str, ...]], read: LogReader
) -> Iterator[FailedImport]:
    distinct: dict[str, Result] = {}
    for result in results:
        if result.outcome in ("raised", "died", "hung") and not result.was_killed:
            distinct.setdefault(result.output.strip().rpartition("\n")[2], result)
    for result in limited(distinct.values(), MAX_FAILURES, f"failures of {job.owner}", name=lambda r: r.step.name):
        step = result.step
        after = works_after.get(step.name, ()) if step.role in ("main", "side") else ()
        yield FailedImport(step.name, job.owner, step.role, result.ending, step.code.strip(), result.log(read), after)


def _skip_untested(done: Done) -> None:
    results = [(job, result) for job, results in done for result in results]
    for names, reason in (
        ([job.owner for job, r in results if r.outcome == "late"], "only the first lazy exports of {} were tried"),
        ([r.step.name for _, r in results if r.outcome == "stopped"], "{} ran too long or printed too much"),
        ([r.step.name for _, r in results if r.was_killed], "{} ran out of memory"),
    ):
        if names:
            skip(reason.format(listed(sorted(set(names)))))
    if untried := sorted({r.step.name for _, r in results if r.outcome == "timeout"}):
        skip(f"time ran out before {listed(untried)} could be imported; --timeout gives more", essential=True)
