"""What must not move: the project's pins, what other packages require, and what no index could give back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from envdoctor.data.distributions import is_known_distribution
from envdoctor.data.project import project_pins
from envdoctor.data.requirements import Dependency, installed_dependencies, marker_values
from envdoctor.model.fixes import Change
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectRequirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.releases import LAST_NUMPY_1, built_for_numpy_1, installed_release
from envdoctor.plans.sources import private_source
from envdoctor.plans.torch_builds import COMPANIONS, index_of_version, irreplaceable_torch
from envdoctor.specs import ranges
from envdoctor.specs.versions import numbers, parse_version, satisfies

MAX_KEPT = 6  # of other packages' constraints; a command must stay short enough to read


class Constraint(NamedTuple):
    """A limit that an installed package puts on another."""

    name: str
    specifier: str
    required_by: Package
    abi: bool = False  # it follows from how the package was compiled, not from its metadata

    def __str__(self) -> str:
        return f"{self.required_by.label} {'was built for' if self.abi else 'requires'} {self.name}{self.specifier}"


class Limits:
    def __init__(self, snapshot: Snapshot, *, move_pins: bool = False) -> None:
        self.snapshot, self.move_pins = snapshot, move_pins
        self._known_followers: dict[frozenset[str], set[str]] = {}

    @cached_property
    def pins(self) -> dict[str, str]:
        """The range that the project allows, by package. Of files that contradict, the one that is followed counts."""
        pins: dict[str, str] = {}
        for name in () if self.move_pins else self.declared:
            installed = self.snapshot.version(name)
            for line in sorted(self.lines(name), key=lambda line: not satisfies(installed, line.specifier)):
                if ranges.overlap(pins.get(name, ""), line.specifier):
                    pins[name] = ranges.intersect(pins.get(name, ""), line.specifier)
        return pins

    @cached_property
    def held(self) -> dict[str, str]:
        """Why a package is never replaced from an index, by package. `fix` adds the private ones as it meets them."""
        snapshot = self.snapshot
        names = {*snapshot.active, *self.declared, *filter(None, (file.name for file in snapshot.project_files))}
        names |= {
            line.name
            for package in snapshot.active.values()
            for line in package.requirements
            if line.url and not line.optional
        }
        held = {name: why for name in names if (why := private_source(name, snapshot) or _unusual(name, snapshot))}
        for name, lines in self.declared.items() if snapshot.interpreter.kind not in ("conda", "pixi") else ():
            if all(line.conda for line in lines) and not (snapshot.has(name) or is_known_distribution(name)):
                held[name] = f"{name} is conda's name, which on an index may be a stranger's"
        if torch := irreplaceable_torch(snapshot):
            held |= dict.fromkeys(
                ("torch", *COMPANIONS), f"{torch.label} is a vendor's or a source build that no index has"
            )
        return held

    def is_fixed(self, name: str) -> bool:
        return name in self.held or ranges.exact(self.pins.get(name, "")) is not None

    def on(self, name: str, moving: Collection[str] = ()) -> list[Constraint]:
        """Return the constraints of the packages that stay as they are. One whose marker may hold is respected."""
        found = [Constraint(name, one.specifier, one.required_by) for one in self._dependencies if one.name == name]
        followers = self._followers(frozenset(moving))
        found = [one for one in found if one.required_by.key not in followers]
        found += self._numpy_abi if name == "numpy" else []
        return [one for one in found if one.required_by.key not in (name, *moving) and ranges.is_valid(one.specifier)]

    def unmet_on(self, name: str, moving: Collection[str] = ()) -> list[Constraint]:
        return [one for one in self.on(name, moving) if satisfies(self.snapshot.version(name), one.specifier) is False]

    def met_on(self, name: str, moving: Collection[str] = ()) -> list[Constraint]:
        """Return those that hold now. One that is broken already is no worse off after a change."""
        return [one for one in self.on(name, moving) if satisfies(self.snapshot.version(name), one.specifier)]

    def lines(self, name: str) -> list[ProjectRequirement]:
        """Return the project's own limits on a package. A locked version is none: a tool chose it."""
        lines = self.declared.get(name, ())
        return [line for line in lines if line.kind != "locked" and line.specifier and ranges.is_valid(line.specifier)]

    @cached_property
    def declared(self) -> dict[str, list[ProjectRequirement]]:
        return project_pins(self.snapshot)

    def to_keep(self, installs: Sequence[Change], moving: Collection[str]) -> dict[str, str]:
        """Return the specifiers to name beside `installs`, since a resolver heeds only its command line.

        It could otherwise replace torch, put NumPy 2 under extensions that were built for NumPy 1, move a
        package that the project pins, or break a third package's requirement.
        """
        kept = {}
        new = [change.name for change in installs if change.package is None or change.package.requires is None]
        reached = self.reach([change.name for change in installs])
        # A new package may pull in anything, such as another torch, unless it is one of torch's own dependencies.
        unknown = set(new) - self.reach(["torch"]) if self.snapshot.origin in ("live", "image") else set()
        torch = self.snapshot.version("torch")
        if torch and ("torch" in reached or unknown or any("torch" in name for name in new)):
            kept["torch"] = f"=={torch}"
        if numbers(self.snapshot.version("numpy")) and ("numpy" in reached or unknown):
            allowed = self.allowed_numpy(moving)
            if ranges.has_ceiling(allowed) or not satisfies(LAST_NUMPY_1, allowed):
                kept["numpy"] = allowed
        for name in self._direct([change.name for change in installs if _may_rise(change)]):
            met = [one.specifier for one in self.met_on(name, moving)]
            if name not in moving and len(kept) < MAX_KEPT and any(map(ranges.has_ceiling, met)):
                kept.setdefault(name, ranges.intersect(*met))
        for name in sorted(self.declared if unknown else reached):
            met = [
                line.specifier for line in self.lines(name) if satisfies(self.snapshot.version(name), line.specifier)
            ]
            if met:
                kept[name] = ranges.intersect(kept.get(name, ""), *met)
        # Naming a private package would let the resolver look for it on an index.
        public = {name for name in kept if name == "torch" or not private_source(name, self.snapshot)}
        return {name: kept[name] for name in kept if name in public - set(moving) and ranges.is_valid(kept[name])}

    def allowed_numpy(self, moving: Collection[str]) -> str:
        """Return the NumPy versions that are safe: under NumPy 1, any extension may have been built for it."""
        is_first = numbers(self.snapshot.version("numpy"))[:1] == (1,)
        return ranges.intersect(*(one.specifier for one in self.met_on("numpy", moving)), "<2" if is_first else "")

    def reach(self, names: Collection[str]) -> set[str]:
        """Return all that these installed packages depend on, directly or not."""
        reached: set[str] = set()
        while names := set(self._direct(names)) - reached:
            reached |= names
        return reached

    @cached_property
    def _dependencies(self) -> list[Dependency]:
        values = marker_values(self.snapshot)
        return [one for one in installed_dependencies(self.snapshot) if one.applies(values) is not False]

    @cached_property
    def _numpy_abi(self) -> list[Constraint]:
        if numbers(self.snapshot.version("numpy"))[:1] != (1,):
            return []
        users = (package for package in self.snapshot.active.values() if "numpy" in package.dependencies)
        return [
            Constraint("numpy", "<2", package, abi=True)
            for package in users
            if (release := installed_release(package)) and built_for_numpy_1(release, package.dependencies)
        ]

    def _followers(self, moving: frozenset[str]) -> set[str]:
        """Return the packages that only the moving ones need. The resolver moves them along, or they are left over."""
        if moving not in self._known_followers:
            needers: dict[str, set[str]] = {}
            for one in self._dependencies:
                needers.setdefault(one.name, set()).add(one.required_by.key)
            free = {name for name in self.reach(moving) if name not in self.declared and name not in self.held}
            found = set(moving)
            while more := {name for name in free - found if needers[name] - {name} <= found}:
                found |= more
            self._known_followers[moving] = found
        return self._known_followers[moving]

    def _direct(self, names: Collection[str]) -> list[str]:
        return sorted({one.name for one in self._dependencies if one.required_by.key in names})


def pinned(line: ProjectRequirement) -> str:
    """Return the clause that names one of the project's limits."""
    return f"your project {'pins' if ranges.exact(line.specifier) else 'requires'} {line} ({line.location})"


def _unusual(name: str, snapshot: Snapshot) -> str | None:
    """Return why an installer could not put the installed copy back, or would not reach it."""
    package = snapshot.package(name)
    if package is None or package.manager == "conda":
        return None
    version = parse_version(package.python_version)
    if version is None or (version.local and not index_of_version(package.python_version)):
        return f"{package.label} is a local build"
    in_user_site = package.place == "user-site" and snapshot.interpreter.kind != "venv"
    outside = in_user_site or package.place in ("PYTHONPATH", "project")
    return f"{package.label} lies outside the environment, in {package.location}" if outside else None


def _may_rise(change: Change) -> bool:
    """Return whether it may be an upgrade. An earlier release will not ask for later dependencies."""
    version = change.package.python_version if change.package else None
    public = (version or "").partition("+")[0]
    return not ranges.is_valid(f">{public}") or ranges.overlap(change.specifier, f">{public}")
