"""Which Python to try next, as the project's files and each failure narrow the choice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from envdoctor.data.history import package_history
from envdoctor.data.history.packages import STDLIB
from envdoctor.fix.new.pythons import Pythons
from envdoctor.fix.resolve.releases import PYTHONS, Releases
from envdoctor.model.findings import Finding
from envdoctor.model.fixes import Fix
from envdoctor.plans.moves import Move
from envdoctor.specs.versions import numbers, satisfies

_NEWEST_PATCH = 99


def pythons_for(moves: Iterable[Move], releases: Releases) -> list[str]:
    """Return the Pythons for which every pin has a wheel. A pin that has none for any is built, and rules none out."""
    possible = list(PYTHONS)
    pins = [move for move in moves if move.verb == "install" and not move.url and re.search("<|==|~=", move.specifier)]
    for move in sorted(pins, key=lambda move: package_history(move.name) is None):  # the history answers at once
        if (
            package_history(move.name) is None
            and possible
            and releases.newest(move.name, move.specifier, python=possible[-1])
        ):
            continue  # a lower bound is rare, and the trial finds it
        having = releases.pythons_with_wheels(move.name, move.specifier)
        possible = [python for python in possible if python in having or not having]
    return possible


def ranges_asked_by(findings: Iterable[Finding]) -> Iterator[str]:
    """Yield, for each of these faults that another Python would end, the range of those that would."""

    def of(fix: Fix | None) -> str | None:
        return fix.python or next(filter(None, map(of, (*fix.alternatives, *fix.parts))), None) if fix else None

    return filter(None, (of(finding.fix) for finding in findings))


def allows(specifier: str, python: str) -> bool:
    """Return whether some release of a minor version, such as "3.8", is in the range."""
    exact = re.fullmatch(r"==(\d+\.\d+)\.\d+", specifier)
    return (
        exact[1] == python
        if exact
        else any(satisfies(f"{python}.{patch}", specifier) is not False for patch in (0, _NEWEST_PATCH))
    )


class Choice:
    def __init__(self, pythons: Pythons, specifiers: Sequence[str], written: date | None) -> None:
        """`specifiers` are the project's ranges of Pythons, and `written` is the day of its last commit."""
        self._pythons, self._written = pythons, written
        released = _release_days()
        self._left = [one for one in reversed(PYTHONS) if one in released and all(allows(s, one) for s in specifiers)]

    def next(self) -> str | None:
        """Take the newest that is left: of this machine's if there is one, since another must be downloaded."""
        python = next((one for one in self._left if self._pythons.on_this_machine(one)), next(iter(self._left), None))
        self._left = [one for one in self._left if one != python]
        return python

    def narrow(self, specifier: str) -> None:
        self._left = [one for one in self._left if allows(specifier, one)]

    def only_this_machines(self) -> None:
        self._left = [one for one in self._left if self._pythons.on_this_machine(one)]

    def is_late(self, python: str) -> bool:
        """Return whether a Python of the project's day is still to be tried."""
        return self._of_its_day() < numbers(python)[1] and bool(self._left) and self._written is not None

    def go_back_from(self, python: str) -> None:
        """After a failure that names no Python, go to that of the project's day, and from there in steps of two.

        The next older Python has nearly the same releases to offer, so trying each would only cost time.
        """
        minor = numbers(python)[1]
        step = minor - (2 if minor > 8 else 1)
        self.narrow(f"<3.{(self._of_its_day() if self.is_late(python) else step) + 1}")

    def _of_its_day(self) -> int:
        """Return the minor version that had been out for a year at the last commit. 3.7 has the wheels of 3.6's day."""
        day = (self._written or date.today()) - timedelta(365)
        return max([7, *(numbers(one)[1] for one, released in _release_days().items() if released < day)])


def _release_days() -> dict[str, date]:
    history = package_history(STDLIB)
    return {one.version: date.fromisoformat(one.date) for one in (history.releases if history else ()) if one.date}
