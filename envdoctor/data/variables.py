"""Variables whose value can stop a program: see `tables/variables.toml`, which describes the fields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cache

from envdoctor.data.tables import table
from envdoctor.util.records import frozen


@frozen
class VariableRow:
    source: str
    variables: Sequence[str]
    package: str
    releases: str = ""
    file: str | None = None
    has: str | None = None
    lacks: str | None = None
    builds: Sequence[str] = ()
    on_import: Sequence[str] = ()
    needs: Sequence[str] = ()
    backend: str | None = None
    ordinary: str | None = None
    when: str | None = None
    only_variables: Mapping[str, str] = field(default_factory=dict)
    unless_variables: Mapping[str, str] = field(default_factory=dict)
    only_source: str | None = None
    unless_source: str | None = None
    local: bool = False
    empty: bool = False
    unset: bool = False
    accepts: str | None = None
    expects: str | None = None
    choices: str | None = None
    any_case: bool = False
    requires: Mapping[str, Sequence[str]] = field(default_factory=dict)
    judge: str | None = None
    error: str | None = None
    instead: str | None = None

    def among(self, names: Iterable[str]) -> list[str]:
        """Return the names that this row is about."""
        prefixes = tuple(name[:-1] for name in self.variables if name.endswith("*"))
        return [name for name in names if name in self.variables or name.startswith(prefixes)]


@cache
def variable_rows() -> tuple[VariableRow, ...]:
    return tuple(VariableRow(**row) for row in table("variables")["variable"])
