"""What `envdoctor fix` found, and what it would change."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from envdoctor.model.findings import Finding
from envdoctor.util.records import frozen

# "command": the user's command worked in a trial. "check": a check with the changes found the faults gone.
Verifier = Literal["command", "smoke", "check"]


@frozen
class PackageChange:
    """What happens to one package. With equal versions, it is installed again."""

    name: str  # normalised
    old: str | None = None  # None: it is not installed
    new: str | None = None  # None: it is removed
    index: str | None = None  # a framework's own index, where the build matters
    url: str | None = None  # the repository, archive or folder that the user named
    from_source: bool = False
    conda: str | None = None  # conda's exact match spec, or its name for a removal, where conda does this

    @property
    def requirement(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.new}"

    def reversed(self) -> PackageChange:
        return replace(self, old=self.new, new=self.old)


@frozen
class FixResult:
    prefix: str | None = None
    command: tuple[str, ...] = ()  # the user's, after `--`
    failure: str | None = None  # how that command fails now
    fixed: tuple[Finding, ...] = ()  # what the changes are for
    remaining: tuple[Finding, ...] = ()  # what is left after them
    changes: tuple[PackageChange, ...] = ()
    verified_by: Verifier | None = None
    still_running_after: float | None = None  # the command did not end, but had not failed after so many seconds
    complete: bool = True  # nothing is left once the changes are applied
    commands: tuple[str, ...] = ()  # the changes as lines to paste
    requirements: tuple[str, ...] = ()  # lines that keep the project working
    requirements_file: str | None = None  # where they belong
    variables: tuple[str, ...] = ()  # lines that set the variables with which the command was verified
    refusal: str | None = None  # why envdoctor does not apply the changes itself
    instead: str | None = None  # the command that makes a new environment, where only another Python helps
    uninstallable: tuple[str, ...] = ()  # of the packages that were asked for
    at_risk: str | None = None  # the real files that trials could change, so that none was run
    notes: tuple[str, ...] = ()
    attempts: int = 0
    seconds: float = 0
    python: str | None = None  # the environment's version
    new: bool = False  # the environment is made by this run
    lock: str | None = None  # the file in which a new environment keeps what was verified
    undo: bool = False  # the changes take back the last fix
    applied: bool = False

    @property
    def applicable(self) -> bool:
        return (bool(self.changes) or self.undo or (self.new and self.complete)) and self.refusal is None

    @property
    def exit_status(self) -> int:
        return 0 if self.complete and (self.applied or not (self.changes or self.new)) else 1
