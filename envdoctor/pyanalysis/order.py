"""Works out from the import graph which binaries a fresh process would load, and in which order.

Hundreds of roots import the same few large packages, so what a top-level package loads is worked out once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from envdoctor.model.imports import NativeStep
from envdoctor.pyanalysis.modules import Module

_Load = tuple[Module, bool]  # an extension module (False), or a module that loads a library itself (True)
_TARGET, _IS_CERTAIN = attrgetter("target"), attrgetter("certain")


class _Walk(NamedTuple):
    loads: dict[_Load, None]  # in order
    seen: set[Module]


class ImportOrder:
    def __init__(self, *, certain: bool) -> None:
        """With `certain`, it follows only the imports that are sure to run."""
        self._certain = certain
        self._walks: dict[Module, _Walk | None] = {}

    def walk(self, starts: Sequence[Module]) -> _Walk:
        loads: dict[_Load, None] = {}
        seen: set[Module] = set()
        top = starts[0] if starts else None
        while top and top.parent:
            top = top.parent
        stack: list[tuple[Module | None, Iterator[Module | None]]] = [(None, iter(starts))]
        while stack:
            current, targets = stack[-1]
            for target in targets:
                if target in seen:
                    continue
                if target is None:
                    loads.update({(current, True): None} if current else {})
                    continue
                if target.parent and target.parent not in seen:  # importing `a.b` imports `a` first
                    stack.append((current, iter((target.parent, target))))
                    break
                known = self._of_package(target) if target.parent is None and target.spec.folders else None
                # A package that imports its importer back goes by another order when it is entered from there.
                if known and (current is None or top not in known.seen):
                    loads.update(known.loads)
                    seen |= known.seen
                    continue
                seen.add(target)
                if target.spec.kind == "extension":
                    loads[target, False] = None
                edges = filter(_IS_CERTAIN, target.edges) if self._certain else target.edges
                stack.append((target, map(_TARGET, edges)))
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


def native_steps(starts: Sequence[Module], possible: ImportOrder, certain: ImportOrder) -> tuple[NativeStep, ...]:
    sure = certain.walk(starts).seen
    return tuple(
        NativeStep("by-hand" if loads_itself else "extension", module.name, module.spec.path, module in sure)
        for module, loads_itself in possible.walk(starts).loads
    )
