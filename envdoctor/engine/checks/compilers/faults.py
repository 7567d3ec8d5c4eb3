"""What stops a compile, before it is placed in a program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.toolchain import BuildCache


class Fault(NamedTuple):
    finding: Finding  # its message is a clause
    when: str | None = None  # a condition, in words
    always: bool = False  # it strikes even where all the code is compiled already
    has_nvcc: bool = True  # false if the fault is that there is none


def fault(
    rule: str,
    subjects: tuple[str, ...],
    message: str,
    error: str,
    fix: Fix | None,
    *,
    when: str | None = None,
    always: bool = False,
    found: str | None = None,
) -> Fault:
    """Return a fault that quotes the `error` that the user will see. Faults of one rule and subjects have one cause."""
    evidence = (*([Evidence("error", error)] if error else []), *([Evidence("found", found)] if found else []))
    cause = cause_of(rule, subjects)
    return Fault(Finding(rule, "error", subjects, message, evidence=evidence, fix=fix, causes=(cause,)), when, always)


def cause_of(rule: str, subjects: tuple[str, ...]) -> Cause:
    return Cause("build-cache" if rule == "compile-cache" else "toolchain", (rule, *subjects))


def beside(cache: BuildCache | None, faults: Iterable[Fault]) -> Iterable[Fault]:
    return unless_cached(faults) if cache and cache.warm else faults


def unless_cached(faults: Iterable[Fault]) -> Iterator[Fault]:
    """Yield the faults as they are beside a warm cache, which hides most until something new is compiled."""
    for one in faults:
        yield one if one.always or one.when else one._replace(when="the code is not in the cache yet")
