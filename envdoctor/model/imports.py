"""The results of the import analysis."""

from __future__ import annotations

from dataclasses import field
from typing import Literal, NamedTuple

from envdoctor.model.packages import Place
from envdoctor.util.records import frozen

STDLIB = "python"  # the owner of the standard library's modules
NEEDS_PYTHON = ", which needs Python "  # in the `detail` of a syntax fault, before the version

FaultKind = Literal["module", "name", "syntax", "gencode", "version"]


class NativeStep(NamedTuple):
    """A point where an import reaches the dynamic loader."""

    # "extension": `path` is an extension module. "by-hand": `path` is a Python file that runs here and
    # mentions a way to load libraries (ctypes, cffi, load_library) or to change the flags of dlopen.
    kind: Literal["extension", "by-hand"]
    module: str
    path: str
    certain: bool  # it is sure to be reached, and nothing would catch its ImportError


@frozen
class Root:
    """Something that a user would import or run, in a process of its own. Not stored in snapshots."""

    name: str  # a module, or a script's path within the project
    kind: Literal["package", "lazy", "script"]  # "lazy": a package with all its lazy exports
    owner: str  # a package's key, or "project"
    steps: tuple[NativeStep, ...] = ()  # in order
    modules: tuple[str, ...] = ()  # what to import, in order, to try it for real
    folder: str | None = None  # a script's own entry of `sys.path`
    main: bool = True  # False for a top-level module that is not what its package is installed for


@frozen
class Reach:
    """What the programs import, all together. Modules are named to their second part. Not stored in snapshots."""

    certain: tuple[str, ...] = ()
    possible: tuple[str, ...] = ()  # the others: behind a condition, or in a function of the project
    files: tuple[str, ...] = ()  # the project's own, the scripts first


@frozen
class BrokenRoot:
    """Something that a fault stops from being imported."""

    module: str  # or a script's name
    owner: str
    # "main": what a package is installed for. "side": another top-level module of it. "lazy": a lazy export.
    # "script": the project's. "part": a submodule that it is used through. "submodule": any other.
    role: Literal["main", "side", "lazy", "script", "part", "submodule"]
    imported: bool = False  # the project or another package imports it, and would not catch an ImportError
    line: int | None = None  # of a script: the statement that leads to the fault
    package: str | None = None  # of a lazy export: `from package import export` is what imports the module
    export: str | None = None


@frozen
class ImportFault:
    """A statement that raises when its module is imported."""

    kind: FaultKind
    importer: str  # the owner of the file that holds the statement
    path: str = ""
    line: int = 0
    module: str = ""  # the module that is missing or lacks the name; otherwise, the one that cannot run
    name: str | None = None
    provider: str | None = None  # who should have supplied it; None if nothing installed claims the module
    detail: str | None = None  # the provider's own explanation, the syntax used, or the generation of protoc
    altered: bool = False  # the file at fault is not the one that was installed
    foreign_file: str | None = None  # the module is there, but compiled for another Python or platform
    # The provider shadows another copy of the module, which has what is missing.
    shadowed_copy_has_name: bool = field(default=False, metadata={"json": "hidden_would_do"})
    roots: tuple[BrokenRoot, ...] = ()
    cell: int | None = None  # in a notebook: the code cell, from 1; `line` then counts within it
    exception: str | None = None  # the class that Python raises, where the statement decides it

    @property
    def wanted(self) -> str:
        """The dotted path of what is missing."""
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def needs_later_python(self) -> bool:
        """Whether the syntax is too new, and not simply wrong. The snapshot format states that in `detail`."""
        return self.kind == "syntax" and NEEDS_PYTHON in (self.detail or "")


@frozen
class Shadow:
    """A module that hides one of an installed package, or of the standard library."""

    module: str
    hidden: str  # the owner of the hidden module
    place: Place
    entry: str  # the folder on `sys.path` that wins
    path: str
    winner: str | None = None  # the owner of the module that wins
    affected_importers: tuple[str, ...] = field(default=(), metadata={"json": "misled"})  # other packages
    used_by_project: bool = False  # the project imports it, and gets what it asks for


ProgramKind = Literal["file", "folder", "module", "command"]
AS_MODULE = "python -m "  # before a program's name, where a command has that name too


@frozen
class ImportFacts:
    faults: tuple[ImportFault, ...] = ()
    shadows: tuple[Shadow, ...] = ()
    scripts: int = 0  # how many of the project's scripts were followed
    program: str | None = None  # --for: only what this imports is checked
    used: tuple[str, ...] | None = None  # --for: the packages that it reaches
    program_kind: ProgramKind | None = None
