"""Proves that a module lacks a name, although it defines names that its source does not show."""

from __future__ import annotations

from envdoctor.data.history import package_history
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.finder import any_file_has
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.resolver import ModuleResolver
from envdoctor.pyanalysis.scan.search import has_word, may_spell


def left_no_trace(resolver: ModuleResolver, module: Module, name: str) -> bool:
    """Whether another release defines the name here, and no installed file of the distribution has the word.

    The first shows that it is an ordinary name, not one that is put together at run time as `viridis_r` is.
    """
    runtime, owner = resolver.runtime, module.owner or ""
    version = runtime.version_of(owner) if owner != STDLIB else None
    if not version or may_spell(resolver.source(module) or b"", name):
        return False
    files = runtime.files_of(owner)

    def occurs_in(suffix: str) -> bool:
        texts = (runtime.read(path) for path in files if path.endswith(suffix) and "/tests/" not in path)
        return any(text is None or has_word(text, name) for text in texts)

    if not files or occurs_in(".pyi"):  # that settles most names of compiled code, without loading the history
        return False
    history = package_history(owner)
    known = history.lookup(f"{module.name}.{name}") if history else None
    if known is None or not known.suggests_absence(version) or occurs_in(".py"):
        return False
    # Linkers share the ends of strings, and Cython packs them together, so in a binary any occurrence counts.
    return not any_file_has(runtime.view, runtime.binaries_of(owner), name.encode())
