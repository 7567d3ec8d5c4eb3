"""Splits the installed packages into a heavy, a middling and a light group, and lists what to import of each.

Each group is imported in a simulated Python of its own, with or without the cache. So after a small install the other
groups' outcomes can be reused, and they are still those that an uncached check finds.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from envdoctor.probes.imports.roots import MIN_IMPORTED_FRACTION, package_roots, public_parts
from envdoctor.probes.packages.inventory import Installation, Inventory
from envdoctor.pyanalysis.analysis import ImportAnalysis

# A package weighs as many source files as it has, with all that it requires. These weights divide the groups.
WEIGHTS = (1000, 50)


class Member(NamedTuple):
    owner: str
    version: str | None
    location: str
    roots: tuple[tuple[str, Literal["main", "side"]], ...]
    parts: tuple[tuple[str, int, list[str]], ...]  # a root, its number of files, and its submodules to sample
    generated: list[str]  # its `_pb2.py` files
    mostly_generated: bool


def package_groups(inventory: Inventory, elsewhere: Mapping[str, Sequence[str]]) -> list[list[Member]]:
    """Return the groups, the heaviest first. Each takes in all that its packages require.

    `elsewhere` has the editables' modules.
    """
    active = [one for one in inventory.installations if one.package.active and one.package.key != "python"]
    sizes = {one.package.key: len(one.sources) + 1 for one in active}
    needs = {one.package.key: one.package.dependencies & sizes.keys() for one in active}
    ranks: dict[str, int] = {}
    for rank, weight in enumerate((*WEIGHTS, 0)):
        heavier = [key for key in sizes if key not in ranks and _weighs_more(key, weight, needs, sizes)]
        ranks = dict.fromkeys(_closure(heavier, needs), rank) | ranks
    required = {name for one in active for name in one.package.dependencies}
    members = [
        _member(one, elsewhere.get(one.package.key, ()), sampled=one.package.key not in required) for one in active
    ]
    return [[one for one in members if ranks[one.owner] == rank] for rank in sorted(set(ranks.values()))]


def add_group(analysis: ImportAnalysis, group: Sequence[Member]) -> None:
    imports = analysis.imports
    for member in group:
        for name, role in member.roots:
            analysis.add_package(name, member.owner, role)
    for member in group:
        ran = len(imports.imported_from(member.owner))
        for name, files, parts in member.parts:
            module = imports.modules.get(name)
            if module and not module.failure and parts and ran < MIN_IMPORTED_FRACTION * files:
                analysis.add_submodules(module, parts)
    for member in group:
        if member.generated and member.location:
            analysis.add_generated(member.owner, member.location, member.generated, mostly=member.mostly_generated)


def _member(installation: Installation, elsewhere: Sequence[str], *, sampled: bool) -> Member:
    """Submodules are `sampled` only of packages that nothing requires. The others' are imported by their users."""
    package, location = installation.package, installation.package.location or ""
    sources, roots = installation.sources, tuple(package_roots(installation, elsewhere))
    parts = ((name, *public_parts(location, sources, name)) for name, role in roots if sampled and role == "main")
    generated = sorted(
        path
        for path in sources
        if "_pb2" in path and not path.endswith("_grpc.py") and "/test" not in path[len(location) :]
    )
    mostly = bool(generated) and 2 * len(generated) > sum("__init__" not in path for path in sources)
    return Member(package.key, package.python_version, location, roots, tuple(parts), generated, mostly)


def _weighs_more(key: str, weight: int, needs: Mapping[str, frozenset[str]], sizes: Mapping[str, int]) -> bool:
    total = 0
    return any((total := total + sizes[one]) > weight for one in _closure([key], needs))


def _closure(keys: Iterable[str], needs: Mapping[str, frozenset[str]]) -> Iterator[str]:
    found = list(keys)
    seen = set(found)
    for key in found:
        yield key
        found += needs[key] - seen
        seen |= needs[key]
