"""The tests of `--smoke`: see `tables/smoke.toml`, which describes the fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cache

from envdoctor.data.tables import table
from envdoctor.util.records import frozen


@frozen
class SmokeTest:
    program: str
    title: str
    module: str
    releases: str = ""
    not_on: str | None = None
    needs: Sequence[str] = ()
    always: str | None = None
    devices: Sequence[str] = ("cuda",)
    nvidia_only: bool = False
    seconds: float = 240
    subjects: Sequence[str] = ()
    variables: str = ""
    configured_by: str | None = None
    cpu_if: Mapping[str, str] = field(default_factory=dict)


@cache
def smoke_tests() -> dict[str, SmokeTest]:
    return {row["program"]: SmokeTest(**row) for row in table("smoke")["test"]}
