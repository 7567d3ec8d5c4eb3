"""Replays the loads of each root (an import or a script) in a model of the dynamic loader."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from envdoctor.binary.formats.base import Binary
from envdoctor.binary.loaders.base import Attempt, LoadedObject, Mode, Problem, Process, VariableEntry
from envdoctor.data.libraries import general_subject
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import Reach
from envdoctor.probes.libraries.ctypes_loads import CtypesLoads, CtypesReader
from envdoctor.probes.libraries.dll_calls import ALL_OF_PATH, DllCalls
from envdoctor.probes.libraries.index import LibraryIndex, stem


class Load(NamedTuple):
    """One call of `dlopen` or `LoadLibrary`."""

    step: NativeStep
    path: str
    owner: str
    reach: Reach


class CtypesStep(NamedTuple):
    """A Python file that has run, and that calls the loader itself."""

    owner: str
    step: NativeStep
    loads: CtypesLoads


class Failure(NamedTuple):
    load: Load
    attempt: Attempt
    import_first: Root | None = None  # with this imported beforehand, it loads


@dataclass
class Run:
    """One process, from its start."""

    root: Root
    process: Process
    loads: dict[LoadedObject, Load] = field(default_factory=dict)  # what brought each file in
    scopes: list[Attempt] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    ctypes_steps: list[CtypesStep] = field(default_factory=list)
    done: set[str] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)  # packages whose own import has been replayed here
    unseen: dict[str, str] = field(default_factory=dict)  # by package: DLL folders that it adds, and that are not known

    def fork(self) -> Run:
        return replace(
            self,
            process=self.process.fork(),
            loads=dict(self.loads),
            scopes=[],
            failures=[],
            ctypes_steps=list(self.ctypes_steps),
            done=set(self.done),
            imported=set(self.imported),
            unseen=dict(self.unseen),
        )

    def fails(self, path: str) -> bool:
        return any(failure.load.path == path for failure in self.failures)


class Replay:
    def __init__(
        self, started: Process, index: LibraryIndex, ctypes_reader: CtypesReader, roots: Sequence[Root]
    ) -> None:
        self.started, self.index, self.ctypes_reader, self._all_roots = started, index, ctypes_reader, roots
        self.binaries = started.binaries
        plain = (root for root in roots if root.kind == "package" and root.owner != PROJECT)
        # For each package, the plain import that loads most.
        self.roots = {root.owner: root for root in sorted(plain, key=lambda root: len(root.steps))}
        in_scripts = (
            step for root in roots if root.kind == "script" for step in root.steps if step.kind != "extension"
        )
        self._project_steps = [step for step in dict.fromkeys(in_scripts) if index.owner(step.path) == PROJECT]
        self._runs: dict[Root, Run] = {}

    def without(self, entries: frozenset[VariableEntry]) -> Replay:
        return Replay(self.started.without(entries), self.index, self.ctypes_reader, self._all_roots)

    def run(self, root: Root) -> Run:
        if root not in self._runs:
            self._runs[root] = Run(root, self.started.fork(), imported={root.owner})
            if root.kind != "script":  # where the project's scripts add DLL folders, that is how the user imports
                for step in self._project_steps:
                    self._add_directories(self._runs[root], step, PROJECT)
            self.play(self._runs[root], root.steps, root.owner)
        return self._runs[root]

    def play(self, run: Run, steps: Iterable[NativeStep], default_owner: str) -> None:
        for step in steps:
            if step.path in run.done:
                continue
            run.done.add(step.path)
            owner = self.index.owner(step.path) or default_owner
            if step.kind == "by-hand":
                self._load_with_ctypes(run, step, owner)
                continue
            lazy = any(earlier.loads.lazy_imports for earlier in run.ctypes_steps if earlier.owner == owner)
            make_global = any(earlier.loads.global_imports for earlier in run.ctypes_steps)
            load = Load(step, step.path, owner, "certain" if step.certain else "possible")
            self._load(run, load, Mode(make_global, lazy))

    def _load_with_ctypes(self, run: Run, step: NativeStep, owner: str) -> None:
        loads = self.ctypes_reader.loads(step)
        self._add_directories(run, step, owner)
        self._load_dlls(run, step, owner, loads.dlls)
        if not (loads.words or loads.global_imports or loads.lazy_imports):
            return
        run.ctypes_steps.append(CtypesStep(owner, step, loads))
        reach: Reach = "certain" if loads.certain and step.certain else "guarded"
        for path in loads.own:
            self._load(run, Load(step, path, owner, reach), Mode(loads.make_global))
        for path in loads.preloads:
            load = Load(step, path, owner, "guarded")
            self._record(run, load, run.process.load(path, via="preloaded"))

    def _add_directories(self, run: Run, step: NativeStep, owner: str) -> None:
        process, calls = run.process, self.ctypes_reader.loads(step).dlls
        for folder in calls.path_additions:
            process.add_to_path(folder)
        seen = [
            process.add_path_as_directories() if f == ALL_OF_PATH else process.add_directory(f)
            for f in calls.directories
        ]
        if calls.adds_unknown or not all(seen):
            run.unseen[owner] = f"a folder that {posixpath.basename(step.path) if owner == PROJECT else owner} adds"

    def _load_dlls(self, run: Run, step: NativeStep, owner: str, calls: DllCalls) -> None:
        for dll in calls.loads:
            load = Load(step, dll.name, owner, "certain" if dll.certain and step.certain else "guarded")
            if "/" in dll.name or (owner == PROJECT and dll.certain):
                self._load(run, load, Mode(search_path=dll.search_path))
            else:  # packages ask by name for DLLs that they can do without
                self._record(run, load, run.process.load(dll.name))

    def _load(self, run: Run, load: Load, mode: Mode) -> None:
        attempt = self._attempt(run, load, mode)
        tried: set[str] = set()
        while attempt.problems and self._preload_missing(run, load, attempt, tried):
            attempt = self._attempt(run, load, mode)
        if attempt.problems and (also := self._maybe_global(run, load, attempt)):
            attempt = self._attempt(run, load, mode._replace(also_global=also))
        if attempt.problems:
            run.failures.append(Failure(load, attempt))
        self._record(run, load, attempt)

    def _attempt(self, run: Run, load: Load, mode: Mode) -> Attempt:
        """Load the file. A DLL that is not found may be in an unknown folder that its package, or the project, adds."""
        attempt = run.process.load(load.path, mode)
        if not (attempt.problems and run.unseen):
            return attempt
        owners = {PROJECT, *self.index.related(load.owner)}
        unseen = tuple(text for owner, text in run.unseen.items() if owner in owners)
        return attempt._replace(problems=tuple(p._replace(unseen=p.unseen + unseen) for p in attempt.problems))

    def _record(self, run: Run, load: Load, attempt: Attempt) -> None:
        if attempt.added and not attempt.problems:
            run.loads.update(dict.fromkeys(attempt.added, load))
            run.scopes.append(attempt)

    def _preload_missing(self, run: Run, load: Load, attempt: Attempt, tried: set[str]) -> bool:
        """Load a missing library, if it is installed and something would have loaded it first. True if one was."""
        for problem in attempt.problems:
            if problem.kind != "missing" or not run.process.can_preload(problem.library):
                continue
            related = self.index.related(load.owner)
            installed = sorted(self.index.named(problem.library), key=lambda p: self.index.owner(p) not in related)
            elsewhere = [found.path for found in run.process.unsearched(problem.library)] if problem.unseen else []
            for path in (*installed, *elsewhere):
                if path in tried or not self.index.exists(path) or self._is_private_runtime(load, problem, path):
                    continue
                tried.add(path)
                if self._import_provider(run, load, attempt, path, problem.library):
                    return True
                if problem.unseen or (
                    problem.dependent and self._may_preload(run, load, problem.library, path, related)
                ):
                    run.process.assume_preloaded(problem.library, path)
                    return True
        return False

    def _is_private_runtime(self, load: Load, problem: Problem, path: str) -> bool:
        """Many wheels bring their own OpenMP or Visual C++ runtime. Only a dependency's can be counted on."""
        package = self.index.package(load.owner)
        shared = general_subject(problem.library) in ("openmp", "vc-runtime")
        return bool(shared and package and self.index.owner(path) not in (None, package.key, *package.dependencies))

    def _import_provider(self, run: Run, load: Load, attempt: Attempt, path: str, name: str) -> bool:
        """Import the package that has the library: an extension for torch needs libc10.so, and has no run path."""
        root = self.roots.get(self.index.owner(path) or "")
        if root is None or root.owner in run.imported or run.process.key(name) not in self.run(root).process.names:
            return False
        run.imported.add(root.owner)
        # It is the custom to import torch first, so only a script that does not is at fault.
        if load.owner == PROJECT and load.reach == "certain" and run.root.kind == "script":
            run.failures.append(Failure(load, attempt, root))
        failures = len(run.failures)
        self.play(run, root.steps, root.owner)
        del run.failures[failures:]  # they are found in that package's own run
        return True

    def _may_preload(self, run: Run, load: Load, name: str, path: str, related: set[str]) -> bool:
        provider = self.index.owner(path)
        if self.started.system == "Windows" and "/site-packages/" not in path:
            return False  # such as conda's Library/bin: code that adds folders was read, and none of it added this
        if any(one.owner in (load.owner, provider) or stem(path) in one.loads.words for one in run.ctypes_steps):
            return True
        if self.started.system == "macOS" and "/" not in name:
            return False  # an install name that the wheel's builder forgot to mend
        # Compiled code, and imports that cannot be followed, load libraries too.
        beside = self.index.site_of(path) == self.index.site_of(load.path)
        return provider in related and (beside or load.reach != "certain")

    def _maybe_global(self, run: Run, load: Load, attempt: Attempt) -> list[Binary]:
        """Return the libraries that code outside the model may have loaded with RTLD_GLOBAL.

        A published wheel is assumed to get its unversioned symbols from one of them, since its authors tested it.
        That is not assumed for the project's own extensions.
        """
        if any(
            p.kind != "symbol" or p.library or all(symbol.version for symbol in p.symbols) for p in attempt.problems
        ):
            return []
        loaders = {earlier.owner for earlier in run.ctypes_steps}
        if load.owner == PROJECT and PROJECT not in loaders:
            return []
        owners = {load.owner, *self.index.dependencies(load.owner), *loaders}
        paths = [path for owner in sorted(owners) for path in self.index.files.get(owner, ())]
        for earlier in run.ctypes_steps:
            for name in (word for word in earlier.loads.words if word.startswith("lib") and word != "lib"):
                paths += [
                    p for known, found in self.started.cache.items() if known.startswith(name + ".") for p in found
                ]
        candidates = [*run.process.objects, *filter(None, map(self.binaries.get, paths))]
        in_scope = {stem(obj.path) for obj in attempt.scope}
        return [binary for binary in candidates if stem(binary.path) not in in_scope]
