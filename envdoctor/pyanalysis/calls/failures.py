"""What goes wrong at a line, and what is needed there."""

from __future__ import annotations

from dataclasses import field
from typing import ClassVar

from envdoctor.model.calls import CallFault
from envdoctor.model.needs import Need
from envdoctor.pyanalysis.calls.values import Function
from envdoctor.pyanalysis.evaluator.frames import Setback
from envdoctor.pyanalysis.evaluator.routes import Site
from envdoctor.util.records import frozen

MAX_DOUBT = 6  # about three undecided branches of a library; beyond them, a warning would mostly be noise


@frozen
class Failure(Setback):
    """A fault at one line, whatever the route to it."""

    site: Site
    fault: CallFault  # without its chain and its condition
    tested: bool = field(default=False, compare=False)  # the function quotes the name, as `hasattr` does

    @property
    def exception(self) -> str:
        return self.fault.exception


@frozen
class Mismatch(Setback):
    """Arguments that a function rejects. It becomes a `Failure` at the call that wrote them, maybe further out."""

    function: Function
    fault: CallFault  # without its caller
    proven: bool = True  # false if the signature may not be the real one, so the release history has to confirm it
    sure: bool = True  # false if another function may be the one that is called

    @property
    def exception(self) -> str:
        return self.fault.exception


@frozen
class Demand(Setback):
    """A need at one line, whatever the route to it. It counts as the fault that it would be on a machine without."""

    site: Site
    need: Need  # without its chain
    is_raised: ClassVar[bool] = False

    @property
    def exception(self) -> str:
        return "RuntimeError"
