"""Search the source that has run for code that adds a member to a class, or replaces a function."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls import classes
from envdoctor.pyanalysis.calls.frames import Frame
from envdoctor.pyanalysis.calls.values import Class, Function
from envdoctor.pyanalysis.finder import any_file_has
from envdoctor.pyanalysis.hooks.cython import has_string_table
from envdoctor.pyanalysis.importer import ImportSystem
from envdoctor.pyanalysis.modules import Module

# A `__getattr__` that does so serves names that it does not spell, as a tokenizer's serves `pad_token_id`.
_TAKES_NAME_APART = r"""\.(?:endswith|startswith|remove\w+fix|r?split|r?partition)\(\(?["'](?!_+["'])"""


class Shims:
    def __init__(self, imports: ImportSystem) -> None:
        self._imports = imports
        self._found: dict[tuple[str, str | None], bool] = {}

    def class_may_define(self, cls: Class, name: str) -> bool:
        """Whether the class's own methods assign the attribute, or its `__getattr__` may supply it."""
        word = re.escape(name)
        assigned = re.compile(rf"\.{word}\b *(?:[,:][^=\n(]*)?=[^=]|\bas \w+\.{word}\b|setattr\(\w+, *.{word}\b")
        looped = re.compile(rf"""\bfor \w+ in [\[(][^:]*["']{word}["'][^:]*:\s+setattr\(self\b""")
        served = re.compile(rf"""["']{word}["']|\bgetattr\(|(?i:warn|deprecat)|{_TAKES_NAME_APART}""")
        return any(
            (name in one.text and (assigned.search(one.text) or looped.search(one.text)))
            or any(served.search(block.text) for block in one.body.binders("__getattr__"))
            for one in classes.ancestors(cls)
        )

    def may_add(self, frame: Frame, cls: Class, name: str, *, confirmed: bool) -> bool:
        """Whether other code could give the class, a subclass or an instance this attribute.

        Where the release history has `confirmed` its removal, only an assignment counts. Otherwise any definition
        of the name does, and any string.
        """
        word, lineage = re.escape(name), classes.ancestors(cls)
        owners = {one.body.module.owner for one in lineage} - {PROJECT}
        if self.may_set(frame, name, but=owners):
            return True
        related = owners | self._dependents(frame, owners)
        if confirmed:
            return self._occurs(frame, name, _patch_pattern([one.name for one in lineage], name), related)
        pattern = rf"""\.{word} *=[^=]|["']{word}["']|def {word}\(|^\s+{word} *[:=]"""
        in_class = any(f'"{name}"' in one.text or f"'{name}'" in one.text for one in lineage)
        return in_class or self._occurs(frame, name, pattern, related | {PROJECT})

    def subclass_may_define(self, frame: Frame, cls: Class, name: str) -> bool:
        """Whether its `__new__` may make another class, as keras.Model's does, and some class there has the name."""
        maker = classes.find_member(cls, "__new__").cls
        if maker is None or maker.body.stub:
            return False
        return self._occurs(frame, name, rf"^\s+def {re.escape(name)}\(", {maker.body.module.owner})

    def may_override(self, frame: Frame, function: Function, keyword: str | None) -> bool:
        """Whether the function's package, or the project, has a namesake that may take the keyword."""
        pattern = re.compile(rb"def %b\(([^)]*)" % function.node.name.encode())
        modules = {*self._modules_of(frame, function.scope.module.owner), *self._modules_of(frame, PROJECT)}
        signatures = [found for module in modules for found in pattern.findall(self._imports.source(module) or b"")]
        if keyword is None:
            return len(signatures) > 1
        return any(b"**" in one or keyword.encode() in one or b"(" in one for one in signatures)

    def may_set(self, frame: Frame, name: str, but: Set[str | None] = frozenset()) -> bool:
        """Whether the code on the route assigns an attribute, or registers a module, of this name."""
        word = re.escape(name)
        pattern = rf"""(?<!self)\.{word} *=[^=]|(?:setattr\([^,\n]+, *|modules\[)["'][\w.]*{word}["']"""
        return self._occurs(frame, name, pattern, self._callers(frame) - but)

    def may_replace(self, frame: Frame, function: Function) -> bool:
        """Whether any code assigns to the function's name, as a monkey patch does."""
        name, module = function.node.name, function.scope.module
        holders = [one.name for one in classes.ancestors(function.cls)] if function.cls else module.name.split(".")
        word = re.escape(name)
        if function.cls and not name.startswith("__") and re.search(rf"\.{word} *=[^=]", function.cls.text):
            return True
        anywhere = rf"""(?<!self)\.{word} *=[^=]|setattr\([^,\n]+, *["']{word}["']|patch[\w.]*\([^)]*\b{word}["']"""
        patched = _patch_pattern(holders, name)
        owners = {module.owner}
        libraries = owners | self._dependents(frame, owners) | self._callers(frame)
        return self._occurs(frame, name, anywhere, {PROJECT}) or self._occurs(frame, name, patched, libraries)

    def compiled_code_lacks(self, module: Module, keyword: str) -> bool:
        """Whether the extension that a stub describes surely takes no such keyword: its file lacks the word."""
        view, path = self._imports.runtime.view, module.spec.path
        if module.spec.kind != "extension" or not has_string_table(view, path):
            return False
        files = self._imports.runtime.files_of(module.owner or "")
        compiled = [file for file in files if re.search(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib)$", file)]
        return not any_file_has(view, compiled or [path], keyword.encode())

    def _modules_of(self, frame: Frame, owner: str | None) -> set[Module]:
        on_route = (site.module for site in (*frame.route.calls, frame.site()))
        return {*self._imports.imported_from(owner), *(module for module in on_route if module.owner == owner)}

    def _callers(self, frame: Frame) -> set[str | None]:
        return {PROJECT, frame.module.owner, *(site.module.owner for site in frame.route.calls)}

    def _dependents(self, frame: Frame, owners: set[str | None]) -> set[str | None]:
        """Return the packages that the project imports itself, and that import one of `owners`."""
        modules_of = self._imports.imported_from
        direct = {target.owner for module in self._modules_of(frame, PROJECT) for target in _targets(module)}
        return {
            owner
            for owner in direct
            if any(target.owner in owners for module in modules_of(owner) for target in _targets(module))
        }

    def _occurs(self, frame: Frame, name: str, pattern: str, owners: set[str | None]) -> bool:
        for owner in owners - {STDLIB}:
            if (pattern, owner) not in self._found or owner == PROJECT:  # each program has other modules
                word, compiled = name.encode(), re.compile(pattern.encode())
                sources = (self._imports.source(module) or b"" for module in self._modules_of(frame, owner))
                self._found[pattern, owner] = any(
                    compiled.search(line) for source in sources for line in _lines_with(source, word)
                )
            if self._found[pattern, owner]:
                return True
        return False


def _patch_pattern(holders: list[str], name: str) -> str:
    """Return a pattern for an assignment to this attribute of one of the named classes or modules."""
    word, holder = re.escape(name), "|".join(map(re.escape, holders))
    return rf"""\b(?:{holder})\.{word} *=[^=]|setattr\([\w.]*(?:{holder}), *["']{word}["']"""


def _targets(module: Module) -> Iterator[Module]:
    return (edge.target for edge in module.edges if edge.target)


def _lines_with(source: bytes, word: bytes) -> Iterator[bytes]:
    """Finding the word first is far quicker than running a pattern over everything."""
    end = 0
    while (found := source.find(word, end)) >= 0:
        end = source.find(b"\n", found) + 1 or len(source)
        yield source[source.rfind(b"\n", 0, found) + 1 : end]
