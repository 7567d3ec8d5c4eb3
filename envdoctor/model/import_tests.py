"""What real runs showed: imports, and smoke tests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from envdoctor.model.log import LogFacts
from envdoctor.model.needs import Need
from envdoctor.util.records import frozen

# "main": what a package is installed for. "side": another top-level module of it. "lazy": a lazy export, or
# an optional part of the standard library. "script": an import that a script begins with. "later": an import
# of a script, tried without the code that comes before it. "kernel": a small computation on the GPU.
# "smoke": any other smoke test.
Role = Literal["main", "side", "lazy", "script", "later", "kernel", "smoke"]
Ending = Literal["raised", "died", "hung"]  # "died": by a signal, or by ending the process itself
LogReader = Callable[[str, int | None], LogFacts]  # takes a child's output and its exit status


@frozen
class ImportTestOptions:
    read_log: LogReader
    timeout: float | None = None  # seconds for the whole run
    imports: bool = True  # the smoke tests always run


@frozen
class FailedImport:
    name: str  # a module, or a script's path within the project
    owner: str
    role: Role
    ending: Ending
    statement: str  # what was run
    log: LogFacts
    works_after: tuple[str, ...] = ()  # it fails only alone: importing these first makes it work


@frozen
class SmokeResult:
    name: str  # the program, in `tables/smoke.toml`
    title: str
    package: str
    device: str = "cpu"  # or "cuda", which is ROCm's name for a GPU too
    outcome: Literal["passed", "failed", "unfinished"] = "unfinished"
    seconds: float = 0
    need: Need | None = None  # that it was run for
    when: str | None = None  # a failure is the program's only under this condition
    failure: FailedImport | None = None
    complaint: str | None = None  # the first error of a compiler or a linker: the exception quotes only its command
    variables: tuple[str, ...] = ()  # that the error names, or whose folders it does

    @property
    def is_gpu_computation(self) -> bool:
        return self.device == "cuda" and self.name.startswith("compute_")

    @property
    def label(self) -> str:
        whose = f" in {self.package}" if self.name.startswith("compute_") else ""
        return f"{self.title}{whose}{' on the GPU' if self.device == 'cuda' else ''}"


@frozen
class ImportTestFacts:
    worked: tuple[str, ...] = ()  # the modules whose import succeeded without a complaint
    failed: tuple[FailedImport, ...] = ()
    kernels: tuple[str, ...] = ()  # the packages that computed rightly on the GPU
    smoke: tuple[SmokeResult, ...] = ()
