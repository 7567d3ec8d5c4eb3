"""The Python API. It examines the interpreter that calls it."""

from __future__ import annotations

import os
import sys
import traceback
from dataclasses import dataclass, replace
from typing import Any

from envdoctor.api.checking import check_snapshot, load_settings
from envdoctor.api.examine import Request, examine
from envdoctor.model.findings import Finding
from envdoctor.model.report import Report
from envdoctor.model.settings import WantedMachine
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.interpreter.caller import calling_program, stale_modules
from envdoctor.render.json import report_document
from envdoctor.render.markdown import render_markdown
from envdoctor.render.text import render_text
from envdoctor.util.errors import InputError

__all__ = ["BrokenEnvironmentError", "InputError", "Result", "check", "explain", "report"]


class BrokenEnvironmentError(RuntimeError):
    """Raised by `Result.raise_for_errors`. Its message is the report."""


@dataclass(frozen=True, repr=False)
class Result:
    """What `check` or `explain` found. It prints as the command does, and shows as Markdown in a notebook."""

    _report: Report

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Most severe first. Each has `rule`, `severity`, `subjects` and `message`; `to_dict` has the rest."""
        return self._report.findings

    @property
    def ok(self) -> bool:
        """Whether there is no error, and all that was asked about could be examined."""
        return self._report.exit_status() == 0

    @property
    def verdict(self) -> str | None:
        """Of `explain`: "environment", "not-environment" or "unknown"."""
        return self._report.verdict

    def raise_for_errors(self) -> None:
        if errors := tuple(finding for finding in self.findings if finding.severity == "error"):
            raise BrokenEnvironmentError(render_text(replace(self._report, findings=errors, plan=())))

    def to_dict(self) -> dict[str, Any]:
        """As `--format json` has it."""
        return report_document(self._report)

    def __repr__(self) -> str:
        return render_text(self._report)

    def _repr_markdown_(self) -> str:
        return render_markdown(self._report)


def check(
    *,
    program: str | os.PathLike[str] | None = None,
    everything: bool = False,
    imports: bool = False,
    smoke: bool = False,
    driver: str | None = None,
    gpu: str | None = None,
    require_gpu: bool = False,
) -> Result:
    """Examine this interpreter. The arguments are those of `envdoctor check`, with `program` for `--for`.

    Called from a script, it checks what that script imports, unless `everything` is set.
    """
    chosen = os.fspath(program) if program else None if everything else calling_program()
    found = load_settings()
    snapshot = _this_interpreter(chosen, imports, smoke, found.rules)
    machines = (WantedMachine("", driver and str(driver), gpu),) if driver or gpu else ()
    settings = replace(found, machines=machines, require_gpu=require_gpu or found.require_gpu)
    return Result(check_snapshot(snapshot, settings, cache=True))


def explain(failure: BaseException | str | None = None) -> Result:
    """Name the cause of an exception or of a log, with this interpreter as the environment.

    Without an argument, it takes the exception that is being handled, or else the last one at the prompt.
    """
    from envdoctor.api.explaining import explain_text

    failure = failure or sys.exc_info()[1] or getattr(sys, "last_value", None)
    if failure is None:
        raise InputError("there is no exception to explain")
    log = failure if isinstance(failure, str) else "".join(traceback.format_exception(failure))
    return Result(explain_text(log, _this_interpreter()))


def _this_interpreter(
    program: str | None = None, imports: bool = False, smoke: bool = False, rules: tuple[str, ...] = ()
) -> Snapshot:
    kernel = "ipykernel" in sys.modules
    snapshot = examine(
        Request(sys.executable, program=program, imports=imports, smoke=smoke, kernel=kernel, rules=rules)
    )
    return replace(snapshot, interpreter=replace(snapshot.interpreter, stale=stale_modules(snapshot)))


def report(package: str | None = None, *, format: str = "markdown", redact: bool = True) -> str:
    """The block for a bug report, as `envdoctor report` prints it. `package` and its dependencies come first."""
    from envdoctor.api.reporting import report_block

    return report_block(Request(sys.executable), package=package, format=format, redact=redact)
