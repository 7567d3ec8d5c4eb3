"""Packages of which there are several copies: on PYTHONPATH, in the user site, or conda's under pip's."""

from __future__ import annotations

from envdoctor.model.fixes import Change, EditPath, SetVariable, Step
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.errors import Refused
from envdoctor.plans.limits import Limits
from envdoctor.util.text import listed


def shadows_environment(package: Package, snapshot: Snapshot) -> bool:
    """Return whether this copy would still win after an installer had put another into the environment."""
    # A venv's own folder comes before the user site. For a Python that is no environment, that is the
    # user's place to install to.
    in_conda = snapshot.interpreter.kind in ("conda", "pixi")
    return package.place == "PYTHONPATH" or (package.place == "user-site" and in_conda)


def shadowed_copy(package: Package, snapshot: Snapshot) -> Package | None:
    """Return the environment's own copy of a package that is also found outside it."""
    copies = (p for p in snapshot.packages if p.key == package.key and p.place in ("environment", "base"))
    return next(copies, None)


def only_in(folder: str | None, snapshot: Snapshot) -> list[str]:
    """Return the packages that could not be imported without this entry of PYTHONPATH."""
    there = (p for p in snapshot.active.values() if p.place == "PYTHONPATH" and p.location == folder)
    return [package.key for package in there if shadowed_copy(package, snapshot) is None]


def conda_record(name: str, snapshot: Snapshot) -> Package | None:
    """Return conda's entry for a distribution, even if pip has replaced its files."""
    records = [p for p in snapshot.packages if p.key == name and p.manager == "conda"]
    winner = snapshot.package(name)
    # conda's `tzdata` is not pip's: a library of the same name is another package.
    return next((p for p in records if p.dist_name or p is winner), None)


def unshadow(package: Package, limits: Limits) -> list[Step]:
    """Return the steps that stop a copy outside the environment from being imported.

    Other environments share the user site, so it is switched off and not changed, unless this one has
    packages that live only there.
    """
    snapshot = limits.snapshot
    if package.place == "PYTHONPATH":
        only_there = only_in(package.location, snapshot)
        # Such a folder hides nothing: it is where things are installed, as by `pip install --target`.
        if package.key in only_there and (rest := [name for name in only_there if name != package.key]):
            raise Refused(
                f"{package.key} is in a folder on PYTHONPATH that is needed for {listed(rest)}, so change it there"
            )
        return [EditPath("PYTHONPATH", drop=package.location)]
    others = (p for p in snapshot.active.values() if p.place == "user-site" and p is not package)
    if all(shadowed_copy(other, snapshot) for other in others):
        return [SetVariable("PYTHONNOUSERSITE", "1")]
    return [Change("remove", package.key, package)]
