"""The settings of a check, from a project's file or the command line."""

from __future__ import annotations

from envdoctor.model.findings import Severity
from envdoctor.util.records import frozen


@frozen
class WantedMachine:
    """A machine that the environment must run on."""

    name: str = ""
    driver: str | None = None
    gpu: str | None = None
    snapshot: str | None = None  # a path


@frozen
class Ignore:
    rule: str
    reason: str
    subjects: tuple[str, ...] = ()  # the finding must have them all
    expires: str | None = None  # the last day on which it counts, as YYYY-MM-DD


@frozen
class Settings:
    machines: tuple[WantedMachine, ...] = ()
    require_gpu: bool = False
    rules: tuple[str, ...] = ()  # folders of more rules
    ignores: tuple[Ignore, ...] = ()
    baseline: str | None = None  # the path of an earlier report
    fail_on: Severity = "error"
    remember: bool = True  # whether to record the packages of an environment that works
