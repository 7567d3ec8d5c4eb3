"""Finds the roots that can show the loader nothing new: a pure package that loads only what one other package does.

Most packages are such. They are modelled only if a module that they load is at fault, and so installing one leaves
the loader's cached result valid.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from envdoctor.model.imports import NativeStep, Root
from envdoctor.model.native import NativeFacts
from envdoctor.probes.libraries.extensions import is_standard


def covered_owners(roots: Sequence[Root], with_binaries: Collection[str]) -> set[str]:
    loads = [(root, [_load(step) for step in root.steps if not is_standard(step.path)]) for root in roots]
    leading: dict[object, list[list[object]]] = {}  # by each load, the imports of packages with binaries that make it
    for root, steps in loads:
        for step in steps if root.owner in with_binaries and root.kind == "package" else ():
            leading.setdefault(step, []).append(steps)

    def is_covered(root: Root, steps: list[object]) -> bool:
        if any(step.kind != "extension" and _top(step.module) == _top(root.name) for step in root.steps):
            return False  # it calls the loader itself
        return not steps or any(_is_subsequence(steps, other) for other in leading.get(steps[-1], ()))

    pure = {root.owner for root in roots}.difference(with_binaries)
    return pure.difference(root.owner for root, steps in loads if root.owner in pure and not is_covered(root, steps))


def suspect_owners(roots: Sequence[Root], facts: NativeFacts) -> set[str]:
    """Return the owners of the roots that load a module which has a fault or a conflict."""
    modules = set[str]().union(*(fault.modules for fault in facts.faults), *(clash.modules for clash in facts.clashes))
    # These name only some of their package's modules.
    packages = {_top(fault.module) for fault in facts.faults if fault.reach == "certain"}
    packages.update(_top(mismatch.module) for mismatch in facts.numpy)
    return {root.owner for root in roots if any(s.module in modules or _top(s.module) in packages for s in root.steps)}


def _load(step: NativeStep) -> object:
    """A failing extension is found however sure its import is. A search for a library is followed only if it is."""
    return step.path if step.kind == "extension" else step


def _is_subsequence(items: list[object], whole: list[object]) -> bool:
    rest = iter(whole)
    return all(item in rest for item in items)


def _top(module: str) -> str:
    return module.partition(".")[0]
