"""Works out from the import graph which binaries a fresh process would load, and in which order.

Hundreds of roots import the same few large packages, so what a top-level package loads is worked out once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from envdoctor.model.imports import NativeStep
from envdoctor.pyanalysis.modules import Module

_Load = tuple[Module, bool]  # an extension module (False), or a module that loads a library itself (True)


class _Walk(NamedTuple):
    loads: dict[_Load, None]  # in order
    seen: set[Module]


class ImportOrder:
    def __init__(self, *, certain: bool) -> None:
        """With `certain`, it follows only the imports that are sure to run."""
        self._certain = certain
        self._targets: dict[Module, list[Module | None]] = {}
        self._lineages = _Lineages()
        self._walks: dict[Module, _Walk | None] = {}

    def walk(self, starts: Sequence[Module]) -> _Walk:
        loads: dict[_Load, None] = {}
        seen: set[Module] = set()
        first = self._with_ancestors(starts)
        stack: list[tuple[Module | None, Iterator[Module | None]]] = [(None, iter(first))]
        while stack:
            current, targets = stack[-1]
            for target in targets:
                if target is None:
                    loads.update({(current, True): None} if current else {})
                elif target not in seen:
                    known = self._of_package(target) if target.parent is None and target.spec.folders else None
                    # A package that imports its importer back goes by another order when it is entered from there.
                    if known and (current is None or first[0] not in known.seen):
                        loads.update(known.loads)
                        seen |= known.seen
                        continue
                    seen.add(target)
                    if target.spec.kind == "extension":
                        loads[target, False] = None
                    stack.append((target, iter(self._targets_of(target))))
                    break
            else:
                stack.pop()
        return _Walk(loads, seen)

    def _of_package(self, package: Module) -> _Walk | None:
        """Return the walk of a top-level package, or `None` while that is being worked out."""
        if package not in self._walks:
            self._walks[package] = None
            self._walks[package] = self.walk([package])
        return self._walks[package]

    def _targets_of(self, module: Module) -> list[Module | None]:
        if module not in self._targets:
            targets = [target for target, certain, _ in module.edges if certain or not self._certain]
            self._targets[module] = self._with_ancestors(targets)
        return self._targets[module]

    def _with_ancestors(self, modules: Iterable[Module | None]) -> list[Module | None]:
        """Put each module after its ancestors: importing `a.b.c` imports `a`, then `a.b`, first."""
        return list(dict.fromkeys(chain.from_iterable(map(self._lineages.__getitem__, dict.fromkeys(modules)))))


class _Lineages(dict[Module | None, tuple[Module | None, ...]]):
    def __missing__(self, module: Module | None) -> tuple[Module | None, ...]:
        self[module] = (*(self[module.parent] if module and module.parent else ()), module)
        return self[module]


def native_steps(starts: Sequence[Module], possible: ImportOrder, certain: ImportOrder) -> tuple[NativeStep, ...]:
    sure = certain.walk(starts).seen
    return tuple(
        NativeStep("by-hand" if loads_itself else "extension", module.name, module.spec.path, module in sure)
        for module, loads_itself in possible.walk(starts).loads
    )
