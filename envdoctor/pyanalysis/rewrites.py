"""The one rule for a module or a class whose members other code rewrites: such a member is unknown.

Code rewrites a member if it assigns to it by name, or assigns to a member of the same holder whose name it computes.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.resolver import ModuleResolver

ANY_HOLDER = r"(?!self\b|cls\b)\w+(?:[\[(][^\n=]*[)\]])?"

# Each takes the holder and the member's name.
_BY_NAME = (
    r"""\b(?:{0})(?:\.{1} *=[^=]|\.__dict__\[["']{1}["']\] *=[^=])"""
    r"""|(?:setattr|patch\.object)\((?:[\w.]+\.)?(?:{0}), *["']{1}["']|(?:patch\(|modules\[)["'][\w.]*\.{1}["']"""
)
# With `setattr`, through its `__dict__`, or in a text for `exec`.
_COMPUTED = (
    r"""setattr\(\s*(?:[\w.]+\.)?(?:{0}),\s*(?!["']\w+["'],)\S"""
    r"""|(?:\b(?:{0})\.__dict__|vars\((?:[\w.]+\.)?(?:{0})\))(?:\.update\(|\[(?!["']\w+["']\])[^\n=]*\] *=[^=])"""
    r"""|["'](?:[\w.]+\.)?(?:{0})\.(?:[\w.{{}}]*\}}|%s) *=[^=]"""
)


def assigns(source: bytes, holders: str, name: str) -> bool:
    """Whether the source assigns to this member by name. `holders` is a pattern for what stands before the dot."""
    lines = list(lines_with(source, name))
    pattern = re.compile(_BY_NAME.format(holders, re.escape(name)).encode()) if lines else None
    return pattern is not None and any(map(pattern.search, lines))


def assigns_computed(source: bytes, holders: str) -> bool:
    """Whether the source assigns to members of these holders under names that it computes."""
    may = any(word in source for word in (b"setattr(", b"__dict__", b"vars(", b"exec("))
    return may and re.search(_COMPUTED.format(holders).encode(), source) is not None


def spellings(module: Module, holders: Collection[Module]) -> str:
    """Return a pattern for the names under which a module's code may know these modules."""
    aliases = (
        name for name, value in module.approximate.names.items() if isinstance(value, Module) and value in holders
    )
    return "|".join(map(re.escape, sorted({*aliases, *(".".join(one.name.split(".")[-2:]) for one in holders)})))


def importers(resolver: ModuleResolver, users: Iterable[Module], owners: Collection[str | None]) -> Iterator[Module]:
    """Yield the modules that could rewrite what `owners` define, in the other distributions that `users` import."""
    imported = {edge.target.owner for module in users for edge in module.edges if edge.target}
    for owner in sorted(filter(None, imported - {STDLIB, *owners})):
        for module in list(resolver.imported_from(owner)):
            if any(edge.target and edge.target.owner in owners for edge in module.edges):
                yield module


def lines_with(source: bytes, name: str) -> Iterator[bytes]:
    """Finding the word first is far quicker than running a pattern over everything."""
    word, end = name.encode("utf-8", "replace"), 0
    while (found := source.find(word, end)) >= 0:
        end = source.find(b"\n", found) + 1 or len(source)
        yield source[source.rfind(b"\n", 0, found) + 1 : end]
