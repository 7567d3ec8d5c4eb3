"""Moves: what is asked of one package. The planner predicts their outcome offline, and `fix` has them resolved."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from envdoctor.model.fixes import Install, Reinstall, Remove, Upgrade
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.errors import Refused
from envdoctor.plans.torch_builds import COMPANIONS
from envdoctor.specs import ranges
from envdoctor.specs.versions import normalize, parse_version, satisfies
from envdoctor.util.records import frozen

PackageAction = Install | Upgrade | Reinstall | Remove

_NAME = re.compile(r"[A-Za-z0-9_][\w.-]*", re.ASCII)  # nothing that a tool could take for an option or a path


@frozen
class Move:
    """Bring a package into a range. A "limit" holds only if something else brings the package in."""

    name: str  # normalised
    specifier: str = ""
    verb: Literal["install", "limit", "reinstall", "remove"] = "install"
    extras: tuple[str, ...] = ()
    index: str | None = None
    url: str | None = None
    conda: str | None = None  # conda's match spec, where no range of pip's can say it
    # "user": --install asked for it. "project": its files do. "guess": a nearer release may work too.
    reason: Literal["user", "project", "last-good", "evidence", "bisection", "guess"] = "evidence"

    @property
    def requirement(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras} @ {self.url}" if self.url else f"{self.name}{extras}{self.specifier}"


def move_of(action: PackageAction, snapshot: Snapshot) -> tuple[Move, Package | None]:
    """Return what an action asks for, and the installed copy that it is about. Raise `Refused` if it is malformed."""
    if not all(map(_NAME.fullmatch, (action.package, *getattr(action, "extras", ())))):
        raise Refused("that is not a package's name")
    name = normalize(action.package)
    package = snapshot.package(name) or next((p for p in snapshot.packages if p.name == action.package), None)
    name = package.key if package else name
    if isinstance(action, Install):
        if not ranges.is_valid(action.specifier):
            raise Refused(f"'{action.specifier}' is not a range of versions")
        return Move(name, action.specifier, "install", action.extras, action.index, action.url, action.conda), package
    if isinstance(action, Upgrade):
        version = parse_version(package.python_version if package else None)
        return Move(name, f">{version.public}" if version else "", reason="guess"), package
    if isinstance(action, Reinstall):
        return Move(name, verb="reinstall"), package
    there = (p for p in snapshot.packages if action.location and (p.key, p.location) == (name, action.location))
    return Move(name, verb="remove"), next(there, package)


def companions(specifier: str, index: str, named: Iterable[str], snapshot: Snapshot) -> list[Move]:
    """Return the moves that take torch's companions to its index. No requirement says that they must follow it."""
    same_release = specifier and satisfies((snapshot.version("torch") or "").partition("+")[0], specifier)
    packages = filter(None, map(snapshot.package, sorted(set(COMPANIONS).difference(named), key=COMPANIONS.index)))
    versions = {one.key: parse_version(one.python_version) for one in packages if one.manager == "pip"}
    return [
        Move(name, f"=={own.public}" if own and same_release else "", index=index) for name, own in versions.items()
    ]
