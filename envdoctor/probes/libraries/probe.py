"""The probe's entry point: chooses the processes to model, and collects the facts from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from envdoctor.binary.loaders.base import UnknownLoader
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import LoadFault, NativeFacts
from envdoctor.probes.context import Context
from envdoctor.probes.libraries import notable
from envdoctor.probes.libraries.bindings import missing_system_libraries
from envdoctor.probes.libraries.clashes import Clashes
from envdoctor.probes.libraries.ctypes_loads import CtypesReader
from envdoctor.probes.libraries.extensions import (
    ExtensionFile,
    candidate_files,
    for_other_pythons,
    importable,
    suffix_of,
)
from envdoctor.probes.libraries.failures import find_faults, startup_faults
from envdoctor.probes.libraries.index import LibraryIndex
from envdoctor.probes.libraries.numpy_abi import numpy_mismatches
from envdoctor.probes.libraries.processes import start_process
from envdoctor.probes.libraries.replay import Replay
from envdoctor.probes.libraries.uses import collect_uses
from envdoctor.skips import skip

_PROTOBUF_BACKENDS = ("google.protobuf.pyext.", "google._upb.")


def probe_libraries(context: Context, roots: Sequence[Root], *, roots_only: bool) -> NativeFacts | None:
    """Model the loads of every root. With `roots_only` (--for), binaries that no root reaches are ignored."""
    index, binaries, suffixes = LibraryIndex(context), context.binaries, context.interpreter.extension_suffixes
    files = list(candidate_files(index, roots))
    if roots_only:
        reached = {step.path for root in roots for step in root.steps}
        files = [file for file in files if file.path in reached]
    try:
        process = start_process(context)
    except (UnknownLoader, OSError) as error:
        skip(str(error))
        return None
    roots = [_adjusted(root, index) for root in roots if root.steps]
    replay = Replay(process, index, CtypesReader(index, binaries), roots)
    if replay.started.start.problems:
        skip("no extension module was checked, because Python itself cannot load")
        return NativeFacts(faults=startup_faults(replay))
    extensions = {} if roots_only else importable(files, suffixes, binaries)
    runs = [replay.run(root) for root in (*roots, *_submodule_roots(roots, extensions, replay))]
    uses = collect_uses(runs)
    loaded = notable.loaded_libraries(replay, runs)
    clashes = Clashes(replay, runs, uses).find()
    return NativeFacts(
        loaded=loaded,
        gpu_code=notable.gpu_code(replay, uses),
        faults=(
            *find_faults(replay, runs, not roots_only),
            *missing_system_libraries(replay, roots),
            *_other_tags(index, for_other_pythons(files, suffixes)),
        ),
        numpy=numpy_mismatches(index, binaries, uses),
        clashes=clashes,
        duplicates=tuple(
            d for d in notable.duplicates(index, loaded, uses) if all(c.kind != d.family for c in clashes)
        ),
    )


def _adjusted(root: Root, index: LibraryIndex) -> Root:
    """Drop protobuf's C backend when it is disabled, and mark top-level extension modules as uncertain."""
    steps = root.steps
    if index.context.machine.variables.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python":
        steps = tuple(step for step in steps if not step.module.startswith(_PROTOBUF_BACKENDS))
    package = index.package(root.owner)
    if package and len(package.modules) > 1:
        # A top-level extension module beside a package is that package's to import, after its preparations.
        steps = tuple(
            step._replace(certain=False) if step.module == root.name and step.kind == "extension" else step
            for step in steps
        )
    return replace(root, steps=steps, modules=root.modules or (root.name,))


def _submodule_roots(roots: Sequence[Root], extensions: Mapping[str, list[NativeStep]], replay: Replay) -> list[Root]:
    """For each top-level package: its import, and then every one of its extension modules.

    These have no `modules`, since no user imports just that.
    """
    fullest = {root.name: root for root in sorted(roots, key=lambda root: len(root.steps)) if root.kind != "script"}
    main, index = replay.roots, replay.index
    beyond = []
    for owner, steps in sorted(extensions.items()):
        groups: dict[str, list[NativeStep]] = {}
        for step in steps:
            top, dot, _ = step.module.partition(".")
            groups.setdefault(top if dot or owner == PROJECT else "", []).append(step)
        for top, group in groups.items():
            base = fullest.get(top) or main.get(owner)
            start = base.steps if base else ()
            reached = {step.path for step in start}
            if rest := [step for step in group if step.path not in reached]:
                beyond.append(replace(_adjusted(Root(top or owner, "lazy", owner, (*start, *rest)), index), modules=()))
    return beyond


def _other_tags(index: LibraryIndex, found: Mapping[str, ExtensionFile]) -> tuple[LoadFault, ...]:
    if not index.context.interpreter.extension_suffixes:
        return ()
    return tuple(
        LoadFault(
            "foreign-binary",
            "possible",
            owner,
            module,
            index.describe_path(path),
            reason="other-tag",
            detail=suffix_of(path).split(".")[1],
        )
        for owner, path, module in sorted(found.values())
    )
