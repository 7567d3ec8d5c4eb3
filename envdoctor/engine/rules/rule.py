"""A rule, as its TOML file states it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from envdoctor.model.findings import Severity
from envdoctor.model.fixes import Fix
from envdoctor.util.records import frozen

PLACEHOLDER = r"\{\{|\}\}|\{([^{}]*)\}"  # doubled braces stand for themselves


@frozen
class Condition:
    """One test of a `when` or `unless` list."""

    fact: str  # "package", "python", "driver", "gpu", "os", "machine", "variable" or "examined"
    names: tuple[str, ...] = ()  # the packages, systems or variable meant; any one of them will do
    version: str | None = None  # a PEP 440 range
    values: tuple[str, ...] = ()  # of a variable
    manager: str | None = None
    installed: bool = True
    lacks: str | None = None  # a dotted name that this release of the package does not have, by the release history


@frozen
class Rule:
    """Without `when`, it only describes findings that Python computes."""

    id: str
    title: str
    about: str
    sources: tuple[str, ...] = ()
    fires: tuple[Mapping[str, Any], ...] = ()
    quiet: tuple[Mapping[str, Any], ...] = ()
    area: str = ""  # its file's name, without the suffix
    severity: Severity | None = None
    subjects: tuple[str, ...] = ()
    message: str = ""
    when: tuple[Condition, ...] = ()
    unless: tuple[Condition, ...] = ()
    modules: tuple[str, ...] = ()
    fix: Fix | None = None
