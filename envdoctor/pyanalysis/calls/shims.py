"""Whether a member may be another than the source of its class or module shows. If so, it gets no finding."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis import rewrites
from envdoctor.pyanalysis.calls.values import Class, Function
from envdoctor.pyanalysis.evaluator.routes import Site
from envdoctor.pyanalysis.finder import any_file_has
from envdoctor.pyanalysis.hooks.cython import has_string_table
from envdoctor.pyanalysis.importer import ImportSystem
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.scan.search import mentions

# A `__getattr__` that does so serves names that it does not spell, as a tokenizer's serves `pad_token_id`.
_TAKES_NAME_APART = r"""\.(?:endswith|startswith|remove\w+fix|r?split|r?partition)\(\(?["'](?!_+["'])"""

Holder = Module | Sequence[Class]  # a class comes with its ancestors


class Shims:
    """`sites` are the lines that lead to the use of a member, and that use."""

    def __init__(self, imports: ImportSystem) -> None:
        self._imports = imports
        self._answers: dict[tuple[object, ...], bool] = {}

    def may_rewrite(self, sites: Sequence[Site], holder: Holder, name: str) -> bool:
        """Whether code that has run may have set this member, or replaced its class."""
        key = (holder if isinstance(holder, Module) else tuple(holder), name, *{site.module for site in sites})
        if key not in self._answers:
            self._answers[key] = self._may_rewrite(sites, holder, name)
        return self._answers[key]

    def may_override(
        self,
        sites: Sequence[Site],
        owner: str | None,
        name: str,
        *,
        besides: Function | None = None,
        keyword: str | None = None,
    ) -> bool:
        """Whether a subclass in this package, or in the project, may have such a method, and take the keyword."""
        pattern = re.compile(rb"def %b\(([^)]*)" % re.escape(name.encode()))
        modules = self._modules_of(sites, {owner, PROJECT})
        signatures = [found for module in modules for found in pattern.findall(self._source(module))]
        if keyword is None:
            return len(signatures) > (besides is not None)
        return any(b"**" in one or keyword.encode() in one or b"(" in one for one in signatures)

    def is_spelled(self, sites: Sequence[Site], lineage: Sequence[Class], name: str) -> bool:
        """Whether any related code defines such a name, or has it as a string."""
        word, owners = re.escape(name), {one.body.module.owner for one in lineage}
        pattern = re.compile(rf"""\.{word} *=[^=]|["']{word}["']|def {word}\(|^\s+{word} *[:=]""".encode())
        modules = [*self._modules_of(sites, {*owners, PROJECT}), *self._others(sites, owners)]
        return any(pattern.search(line) for one in modules for line in rewrites.lines_with(self._source(one), name))

    def compiled_code_lacks(self, module: Module, keyword: str) -> bool:
        """Whether the extension that a stub describes surely takes no such keyword: its file lacks the word."""
        view, path = self._imports.runtime.view, module.spec.path
        if module.spec.kind != "extension" or not has_string_table(view, path):
            return False
        return not any_file_has(view, self._imports.runtime.binaries_of(module.owner) or [path], keyword.encode())

    def _may_rewrite(self, sites: Sequence[Site], holder: Holder, name: str) -> bool:
        if isinstance(holder, Module):  # it is exported by the packages above, and may be replaced there
            modules = [
                one
                for one in _with_parents(holder)
                if one is holder or mentions(self._source(one), name) or one.approximate.stars
            ]
            owners, classes = {holder.owner}, ""
        else:
            modules, owners = [], {one.body.module.owner for one in holder}
            classes = "|".join(re.escape(one.name) for one in holder)
        callers = {PROJECT, *(site.module.owner for site in sites)}
        for module in (*self._modules_of(sites, owners | callers), *self._others(sites, owners)):
            source, is_other = self._source(module), module.owner not in owners - {PROJECT}
            holders = classes or rewrites.spellings(module, modules)
            if rewrites.assigns(source, rewrites.ANY_HOLDER if is_other and module.owner in callers else holders, name):
                return True
            if is_other and rewrites.assigns_computed(source, holders):
                return True
        replaceable = () if isinstance(holder, Module) else holder[:1]
        return any(self._is_replaced(sites, one) for one in replaceable)

    def _is_replaced(self, sites: Sequence[Site], cls: Class) -> bool:
        """Whether another package puts a class of its own in this one's place."""
        holders = list(_with_parents(cls.body.module))
        others = self._others(sites, {cls.body.module.owner}) if cls.body.module.owner != PROJECT else ()
        for module in others:
            source, names = self._source(module), rewrites.spellings(module, holders)
            if rewrites.assigns(source, names, cls.name) or rewrites.assigns_computed(source, names):
                return True
        return False

    def _others(self, sites: Sequence[Site], owners: set[str | None]) -> Iterator[Module]:
        return rewrites.importers(self._imports, self._modules_of(sites, {PROJECT}), owners - {PROJECT})

    def _modules_of(self, sites: Sequence[Site], owners: set[str | None]) -> Iterable[Module]:
        on_route = (site.module for site in sites if site.module.owner in owners)
        return {*on_route, *(module for owner in owners - {STDLIB} for module in self._imports.imported_from(owner))}

    def _source(self, module: Module) -> bytes:
        return self._imports.source(module) or b""


def class_may_define(lineage: Sequence[Class], name: str) -> bool:
    """Whether the class's own methods assign the attribute, or its `__getattr__` may supply it."""
    word = re.escape(name)
    assigned = re.compile(rf"\.{word}\b *(?:[,:][^=\n(]*)?=[^=]|\bas \w+\.{word}\b|setattr\(\w+, *.{word}\b")
    looped = re.compile(rf"""\bfor \w+ in [\[(][^:]*["']{word}["'][^:]*:\s+setattr\(self\b""")
    served = re.compile(rf"""["']{word}["']|\bgetattr\(|(?i:warn|deprecat)|{_TAKES_NAME_APART}""")
    return any(
        (name in one.text and (assigned.search(one.text) or looped.search(one.text)))
        or any(served.search(block.text) for block in one.body.binders("__getattr__"))
        for one in lineage
    )


def _with_parents(module: Module | None) -> Iterator[Module]:
    while module is not None:
        yield module
        module = module.parent
