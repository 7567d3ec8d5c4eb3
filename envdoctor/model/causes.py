"""Causes. Findings that share one are merged, so checks need not know of each other."""

from __future__ import annotations

from typing import Literal

from envdoctor.util.records import frozen

# After each kind stands what its key holds.
CauseKind = Literal[
    # Packages
    "pair",  # two subjects that are incompatible
    "files",  # a package whose files are missing, shadowed, or not the ones that were installed
    "absent",  # a package that is not installed
    "placeholder",  # a distribution that only holds a name
    "own",  # a package that lacks a module or name of its own
    "added",  # a package whose later release has the missing names
    "removed",  # a package whose earlier release has them
    "typo",  # a name that no release has
    "stand-in",  # a requirement that another distribution meets
    "conda-channels",
    # The project and the interpreter
    "project-requirement",  # the package that a line of the project asks for
    "project-python",
    "interpreter",
    "stale-kernel",
    # The dynamic loader
    "library",  # a library that is not found, after the package that needs it if that matters
    "libraries",  # a package, and how surely it reaches the libraries that it lacks
    "provider",  # a package or file that lacks a library or a symbol
    "symbols",  # a package whose symbols nothing provides
    "built",  # a package that was built here, and the cause that it shows
    "binary",  # a file that cannot be loaded
    "folder",  # a folder that the loader does not search
    "variable",  # a variable, and its entries at fault
    "shadowing-library",  # a file that is loaded in place of the one that was meant
    "soname",  # a file, or two packages, that share a library's name
    "capture",  # the package whose symbols others are bound to
    "registration",  # the packages that register one name twice
    "openmp",
    "protobuf-builds",
    "vc-runtime",  # the old file, if there is one
    "no-avx",
    # GPUs
    "gpu-build",  # a framework whose build does not fit the machine
    "gpu-state",  # the state in which a device cannot be used
    "cuda-libraries",  # the framework that lacks them
    "cudnn-dropped-gpu",
    "driver-mismatch",
    "driver-too-old-for-gpu",
    "integrated-gpu",
    # What a program needs of the machine
    "toolchain",  # a compiler, header or tool that is missing or does not fit
    "build-cache",  # a folder for compiled code
    "setting",  # a variable or a limit
    # What was seen to happen
    "import-test",  # the rule and the message
    "log",  # which of a log's faults
]


@frozen
class Cause:
    kind: CauseKind
    key: tuple[str, ...] = ()


def pair_cause(one: str, other: str) -> Cause:
    return Cause("pair", tuple(sorted((one, other))))


def files_cause(package: str) -> Cause:
    return Cause("files", (package,))


def build_cause(framework: str) -> Cause:
    return Cause("gpu-build", (framework,))


def shadowing_library_cause(path: str) -> Cause:
    return Cause("shadowing-library", (path,))
