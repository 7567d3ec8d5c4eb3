"""The tests of `--smoke`: see `tables/smoke.toml`, which describes the fields."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from envdoctor.data.tables import table
from envdoctor.util.records import frozen


@frozen
class SmokeTest:
    program: str
    title: str
    module: str
    needs: Sequence[str] = ()
    always: str | None = None
    devices: Sequence[str] = ("cuda",)
    nvidia_only: bool = False
    seconds: float = 240
    subjects: Sequence[str] = ()
    variables: str = ""


@cache
def smoke_tests() -> dict[str, SmokeTest]:
    return {row["program"]: SmokeTest(**row) for row in table("smoke")["test"]}
