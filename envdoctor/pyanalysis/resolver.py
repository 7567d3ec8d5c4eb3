"""What attribute lookup, the interpreter and the hooks need of the import system.

Importing runs code, and code imports. This protocol keeps that recursion out of the imports of our own files.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from envdoctor.pyanalysis.evaluator.interpreter import Closure
from envdoctor.pyanalysis.finder import Finder, Runtime
from envdoctor.pyanalysis.modules import Module, Namespace
from envdoctor.pyanalysis.scan.vocabulary import Vocabulary


class ModuleResolver(Protocol):
    runtime: Runtime
    finder: Finder

    @property
    def modules(self) -> Mapping[str, Module]:
        """The simulated `sys.modules`."""

    @property
    def stack(self) -> Sequence[Module]:
        """The modules that are being imported, outermost first."""

    def import_module(self, importer: Module, name: str, line: int) -> Module | None: ...

    def load(self, name: str, parent: Module | None) -> Module | None: ...

    def imported_from(self, owner: str | None) -> Sequence[Module]: ...

    def source(self, module: Module) -> bytes | None: ...

    def vocabulary(self, module: Module) -> Vocabulary: ...

    def exact_names(self, module: Module) -> Namespace: ...

    def call_getattr(self, function: Closure, name: str) -> None: ...
