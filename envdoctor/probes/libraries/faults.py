"""Turns a failed load into a record of its cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envdoctor.binary.binaries import Unusable
from envdoctor.binary.formats.base import Binary
from envdoctor.binary.formats.demangle import demangle
from envdoctor.binary.formats.elf_symbols import as_elf
from envdoctor.binary.loaders.base import LoadedObject, Problem
from envdoctor.data.libraries import is_visual_cpp
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import Root
from envdoctor.model.native import PYTHON, REACHES, LibraryFile, LoadFault
from envdoctor.probes.libraries.missing import diagnose_missing
from envdoctor.probes.libraries.replay import Failure, Replay, Run
from envdoctor.probes.libraries.symbol_providers import expected_provider, is_python_api, signature_difference
from envdoctor.specs.versions import numbers

MAX_EXAMPLES = 3  # symbols or versions that a fault keeps
MAX_MODULES = 50  # that a fault names


def describe_failure(replay: Replay, run: Run, failure: Failure) -> Iterator[LoadFault]:
    """Yield a fault for each of the loader's errors, with what the installed files tell about its cause."""
    load, index = failure.load, replay.index
    for problem in failure.attempt.problems:
        asker = load.path if "/" in load.path else load.step.path  # Python code may ask for a bare name
        file = index.describe(problem.dependent) if problem.dependent else index.describe_path(asker)
        fault = LoadFault(
            "missing-library",
            load.reach,
            load.owner,
            load.step.module,
            file,
            problem.library or None,
            via_ctypes=load.step.kind == "by-hand",
        )
        if failure.import_first:
            yield replace(
                fault,
                reason="import-first",
                imported_first=failure.import_first.name,
                imported_first_package=failure.import_first.owner,
            )
            return
        if problem.found:
            yield from _unusable(replay, fault, problem.found.path, problem.found.file)
        elif problem.kind == "missing" and (problem.dependent or "/" not in problem.library):
            yield diagnose_missing(replay, run, replace(fault, unseen=problem.unseen), problem.library)
        elif problem.dependent is None:
            continue  # the integrity check reports a file that is recorded but gone
        elif problem.kind == "run-path":
            yield replace(
                fault, kind="damaged-binary", library=None, reason="repeated-run-path", detail=problem.library
            )
        elif problem.kind == "os":
            yield replace(fault, kind="foreign-binary", detail=f"macOS {problem.versions[0]}")
        elif problem.kind == "runtime":
            provider = replace(index.describe(problem.dependent.needs[problem.library]), version=problem.versions[1])
            yield replace(
                fault, kind="symbol-version", missing=problem.versions[:1], provider=provider, reason="old-runtime"
            )
        elif problem.kind == "version":
            yield _version(replay, run, fault, problem, problem.dependent)
        else:
            yield _symbol(replay, run, fault, problem, problem.dependent, failure.attempt.scope)


def group_faults(faults: Iterable[tuple[LoadFault, Root | None]]) -> tuple[LoadFault, ...]:
    """Return one record for each package and reason. Each fault comes with the root that it breaks, if any."""
    groups: dict[object, list[tuple[LoadFault, Root | None]]] = {}
    for fault, failing_root in faults:
        cause = fault.provider.path if fault.provider else fault.library if fault.kind == "missing-library" else None
        cause = "vc-runtime" if cause and is_visual_cpp(cause) else cause  # one installer brings them all
        key = (
            fault.kind,
            fault.package,
            fault.file.owner,
            cause,
            fault.variable,
            fault.entries,
            fault.imported_first_package,
        )
        groups.setdefault(key, []).append((fault, failing_root))
    grouped = []
    for group in groups.values():
        ranked = sorted((fault for fault, _ in group), key=lambda fault: REACHES.index(fault.reach))
        modules = tuple(dict.fromkeys(fault.module for fault in ranked))[:MAX_MODULES]
        lead, affected = ranked[0], [failing_root for _, failing_root in group if failing_root]
        affects = tuple(sorted({failing_root.owner for failing_root in affected} - {lead.package}))
        # Best is the package's own import, then the user's script. Lazy exports fail only when they are used.
        plain = (
            failing_root
            for failing_root in affected
            if failing_root.kind != "lazy" and failing_root.owner in (lead.package, PROJECT)
        )
        root = min(plain, key=lambda root: (root.kind == "script", not lead.module.startswith(root.name)), default=None)
        grouped.append(replace(lead, root=root.name if root else None, modules=modules, affects=affects))
    return tuple(sorted(grouped, key=lambda f: (REACHES.index(f.reach), f.package, f.module, f.library or "")))


def _unusable(replay: Replay, fault: LoadFault, path: str, file: Binary | Unusable) -> Iterator[LoadFault]:
    fault = replace(fault, file=replay.index.describe_path(path), library=None)
    if other := replay.started.built_for(file):
        yield replace(fault, kind="foreign-binary", detail=other)
    elif isinstance(file, Unusable) and file.damage:
        yield replace(fault, kind="damaged-binary", detail=file.damage)


def _version(replay: Replay, run: Run, fault: LoadFault, problem: Problem, dependent: LoadedObject) -> LoadFault:
    provider = dependent.needs[problem.library]
    missing = sorted(problem.versions, key=_version_order, reverse=True)
    series = _version_order(missing[0])[1]
    defined = [name for name in as_elf(provider.binary).elf.versions.values() if _version_order(name)[1] == series]
    return replace(
        fault,
        kind="symbol-version",
        missing=tuple(missing[:MAX_EXAMPLES]),
        count=len(missing),
        provider=replay.index.describe(provider),
        candidate=_compatible_copy(replay, run, problem, dependent, provider),
        detail=max(defined, key=_version_order, default=None),
    )


def _version_order(name: str) -> tuple[tuple[int, ...], str]:
    series, _, number = name.partition("_")
    return numbers(number.replace("_", ".")), series


def _symbol(
    replay: Replay,
    run: Run,
    fault: LoadFault,
    problem: Problem,
    dependent: LoadedObject,
    scope: tuple[LoadedObject, ...],
) -> LoadFault:
    binaries = replay.binaries
    symbols = tuple(sorted(problem.symbols, key=lambda symbol: (symbol.version is None, len(symbol.name))))
    names = [symbol.name.decode("utf-8", "replace")[:400] for symbol in symbols[:MAX_EXAMPLES]]
    missing = tuple(dict.fromkeys(map(demangle, names)))
    fault = replace(fault, kind="undefined-symbol", missing=missing, count=len(symbols), detail=names[0])
    named = dependent.needs.get(problem.library)  # on Windows and macOS, each symbol names its library
    if all(map(is_python_api, symbols)):
        return replace(fault, provider=LibraryFile(PYTHON, replay.started.program_path, PYTHON))
    found = (expected_provider(binaries, symbol, dependent, scope) for symbol in symbols[:MAX_EXAMPLES])
    if (provider := named or next(filter(None, found), None)) is None:
        return fault
    return replace(
        fault,
        library=provider.label,
        provider=replay.index.describe(provider),
        candidate=_compatible_copy(replay, run, problem, dependent, provider),
        reason=signature_difference(binaries, symbols, provider),
    )


def _compatible_copy(
    replay: Replay, run: Run, problem: Problem, dependent: LoadedObject, provider: LoadedObject
) -> LibraryFile | None:
    index, process = replay.index, run.process
    name = next((name for name, obj in dependent.needs.items() if obj is provider), provider.name)
    paths = [
        *(found.path for found in run.process.copies(name, dependent)),
        *index.named(name),
        *process.cache.get(name, ()),
        f"{index.context.interpreter.base_prefix}/lib/{name}",
    ]
    for path in paths:
        copy = replay.binaries.get(path)
        if copy is None or copy is provider.binary or process.built_for(copy):
            continue
        has_versions = not problem.versions or set(problem.versions) <= as_elf(copy).elf.version_names
        if has_versions and all(copy.defines(*symbol) for symbol in problem.symbols):
            return index.describe_path(path, name.rpartition("/")[2])
    return None
