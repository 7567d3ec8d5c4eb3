"""`--imports`: really imports each root."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import cast

from envdoctor.model.files import kind_of
from envdoctor.model.gpu import Build, GpuFacts
from envdoctor.model.import_tests import Ending, FailedImport, ImportTestFacts, ImportTestOptions, LogReader
from envdoctor.model.imports import Root
from envdoctor.probes.context import Context
from envdoctor.probes.import_tests.children import Result, Runner
from envdoctor.probes.import_tests.jobs import Job, import_jobs, import_step
from envdoctor.probes.import_tests.kernels import MODEST, kernel_jobs
from envdoctor.skips import limited, skip
from envdoctor.specs.versions import numbers
from envdoctor.util.cpus import usable_cpus
from envdoctor.util.text import listed

MAX_WORKERS = 8  # each may hold a framework, of a gigabyte
MAX_FAILURES = 20  # of one package's lazy exports
MAX_DEPENDENTS = 3  # that are imported first, in a retry
TIMEOUT_SECONDS = 900.0

_KILLED = -9
# NumPy prints a traceback for an extension that was built for another version, and some imports go on.
_COMPLAINT = re.compile(r"Traceback|Error\b|[Ff]ailed")
_OUT_OF_MEMORY = re.compile(r"(?i)out.?of.?memory|ALLOC_FAILED|RESOURCE_EXHAUSTED|busy or unavailable")

Done = list[tuple[Job, list[Result]]]


def probe_import_tests(
    context: Context,
    roots: Sequence[Root],
    gpu: GpuFacts,
    builds: Sequence[Build],
    options: ImportTestOptions,
    progress: Callable[[str], None],
) -> ImportTestFacts | None:
    jobs = import_jobs(roots, context.machine.view)
    deadline = time.monotonic() + (options.timeout or TIMEOUT_SECONDS)
    try:
        with tempfile.TemporaryDirectory(prefix="envdoctor-", ignore_cleanup_errors=True) as folder:
            runner = Runner(context.machine, _variables(context, folder), folder, progress, deadline)
            done = list(zip(jobs, runner.run(jobs, _workers()), strict=True))
            works_after = _retry_after_others(runner, done, context)
            importable = {r.step.module for _, results in done for r in results if r.outcome == "worked"}
            kernels = kernel_jobs(gpu, builds, importable, context.inventory)
            modest = replace(runner, variables={**runner.variables, **MODEST})
            done += zip(kernels, modest.run(kernels, 1), strict=True)
    except OSError as error:
        skip(f"nothing was really imported, as this Python cannot be run: {error.strerror or error}", essential=True)
        return None
    _skip_untested(done)
    return ImportTestFacts(
        worked=_worked(done),
        failed=tuple(one for job, results in done for one in _failures(job, results, works_after, options.read_log)),
        kernels=tuple(j.owner for j, (r, *_) in done if (r.step.role, r.outcome) == ("kernel", "worked")),
    )


def _workers() -> int:
    return max(2, min(usable_cpus(), MAX_WORKERS))  # with two, a hang does not hold up the rest


def _variables(context: Context, folder: str) -> dict[str, str]:
    """No byte code is written into the environment. If it has none, the children share theirs in `folder`."""
    unwanted = ("PYTHONINSPECT", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in context.machine.variables.items() if name not in unwanted}
    variables |= {"PYTHON_COLORS": "0"}
    if numbers(context.interpreter.version) >= (3, 8) and _lacks_byte_code(context):
        return variables | {"PYTHONPYCACHEPREFIX": os.path.join(folder, "bytecode")}
    return variables | {"PYTHONDONTWRITEBYTECODE": "1"}


def _lacks_byte_code(context: Context) -> bool:
    largest = sorted(context.inventory.installations, key=lambda one: -len(one.files))[:5]
    folders = [f"{one.package.location}/{one.package.modules[-1]}" for one in largest if one.package.modules]
    missing = [path for path in folders if not kind_of(context.machine.view, f"{path}/__pycache__")]
    return sum(len(one.files) for one in largest) > 1000 and 2 * len(missing) > len(folders)


def _retry_after_others(runner: Runner, done: Done, context: Context) -> dict[str, tuple[str, ...]]:
    """Return the modules that fail alone but work after others, as an extension of torch may after torch."""
    working: dict[str, str] = {}
    for job, (first, *_) in done:
        if (first.step.role, first.outcome) == ("main", "worked"):
            working.setdefault(job.owner, first.step.module)
    needs = {package.key: package.all_dependencies for package in context.inventory.packages if package.active}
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
        if result.outcome in ("raised", "died", "hung") and not _ran_out_of_memory(result):
            distinct.setdefault(result.output.strip().rpartition("\n")[2], result)
    for step, outcome, output, status in limited(
        distinct.values(), MAX_FAILURES, f"failures of {job.owner}", name=lambda r: r.step.name
    ):
        log = read(output, _KILLED if outcome == "hung" else status)
        if outcome == "died" and log.crash is None:
            log = replace(log, lines=(*log.lines, f"The process ended with status {status}."))
        statement = "a small computation" if step.role == "kernel" else step.code.strip()
        after = works_after.get(step.name, ()) if step.role in ("main", "side") else ()
        yield FailedImport(step.name, job.owner, step.role, cast(Ending, outcome), statement, log, after)


def _ran_out_of_memory(result: Result) -> bool:
    """The machine's limits, or another job on the GPU, say nothing about the environment."""
    if result.outcome == "died" and result.status == _KILLED:
        return True
    return result.step.role == "kernel" and bool(_OUT_OF_MEMORY.search(result.output))


def _skip_untested(done: Done) -> None:
    results = [(job, result) for job, results in done for result in results]
    for names, reason in (
        ([job.owner for job, r in results if r.outcome == "late"], "only the first lazy exports of {} were tried"),
        ([r.step.name for _, r in results if r.outcome == "stopped"], "{} ran too long or printed too much"),
        ([r.step.name for _, r in results if r.outcome != "worked" and _ran_out_of_memory(r)], "{} ran out of memory"),
    ):
        if names:
            skip(reason.format(listed(sorted(set(names)))))
    if untried := sorted({r.step.name for _, r in results if r.outcome == "timeout"}):
        skip(f"time ran out before {listed(untried)} could be imported; --timeout gives more", essential=True)
