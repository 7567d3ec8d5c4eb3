"""Builds the records of import faults."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.data.stdlib import standard_library
from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import STDLIB, FaultKind, ImportFault
from envdoctor.pyanalysis.finder import Finder
from envdoctor.pyanalysis.modules import Module, Raised
from envdoctor.pyanalysis.unsupported import BadSyntax


def fault_in(
    importer: Module, line: int, kind: FaultKind, module: str, *, provider: str | None, detail: str | None = None
) -> ImportFault:
    owner = importer.owner or PROJECT
    return ImportFault(kind, owner, importer.spec.path, line, module, provider=provider, detail=detail)


def missing_module(finder: Finder, importer: Module, name: str, parent: Module | None, line: int) -> ImportFault:
    foreign = finder.foreign_file(name.rpartition(".")[2], parent.spec.folders if parent else finder.path)
    if foreign:
        provider = finder.runtime.owner_of(foreign)
    elif parent:
        provider = None if parent.spec.kind == "namespace" else parent.owner
    else:
        provider = STDLIB if standard_library().ever_had(name) else None
    return replace(fault_in(importer, line, "module", name, provider=provider), foreign_file=foreign)


def syntax_error(module: Module, found: BadSyntax, exception: str = "SyntaxError") -> Raised:
    fault = fault_in(module, found.line, "syntax", module.name, provider=STDLIB, detail=found.text)
    return Raised(exception, replace(fault, altered=module.altered))
