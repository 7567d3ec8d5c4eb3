"""Causes. Findings that share one are merged, so checks need not know of each other."""

from __future__ import annotations

from envdoctor.util.records import frozen


@frozen
class Cause:
    """A kind that only one module names is spelt there. Kinds that several share have a function below."""

    kind: str
    key: tuple[str, ...] = ()


def pair_cause(one: str, other: str) -> Cause:
    """These two are incompatible."""
    return Cause("pair", tuple(sorted((one, other))))


def files_cause(package: str) -> Cause:
    """This package's files are missing, shadowed, or not the ones that were installed."""
    return Cause("files", (package,))


def build_cause(framework: str) -> Cause:
    """This framework's build does not fit the machine."""
    return Cause("gpu-build", (framework,))


def shadowing_library_cause(path: str) -> Cause:
    """The loader takes this library in place of the one that was meant."""
    return Cause("shadowing-library", (path,))
