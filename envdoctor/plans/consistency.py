"""Make a fix's changes agree with the project, the other packages, the other fixes and the new releases.

This is no solver: it predicts what pip or uv will choose, so that the command names all that must move.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.data.history import Release
from envdoctor.data.requirements import stand_ins
from envdoctor.data.wheels import wheels_needing
from envdoctor.model.fixes import Change
from envdoctor.model.packages import Package
from envdoctor.plans.errors import Refused
from envdoctor.plans.limits import Constraint, Limits, pinned
from envdoctor.plans.releases import built_for_numpy_1, candidates, requirements_of
from envdoctor.plans.sources import origin_of, private_source
from envdoctor.plans.torch_builds import COMPANIONS, index_for
from envdoctor.specs import ranges
from envdoctor.specs.versions import satisfies
from envdoctor.util.text import listed


class Consistency:
    """`earlier` are the changes of other fixes. With `cascade`, a package whose requirement is in the way moves too."""

    def __init__(self, limits: Limits, earlier: Sequence[Change], *, cascade: bool, doubts: list[str] | None) -> None:
        self._limits, self._snapshot = limits, limits.snapshot
        self._earlier, self._cascade, self._doubts = earlier, cascade, doubts
        self._changes: list[Change] = []
        self._outgrown: set[str] = set()  # the packages that a new release makes the resolver replace
        self._dependents: set[str] = set()  # the packages that move only to make way

    def complete(self, changes: Sequence[Change]) -> list[Change]:
        """Return the changes, narrowed and in order, and then those that they bring. Raise `Refused` if none can do."""
        self._changes = list(changes)
        if changes and all(change.declared_in and change.declared_in.format == "lock" for change in changes):
            return self._changes  # a lock file is consistent in itself
        while True:  # each round adds a package or narrows a specifier
            before = list(self._changes)
            for change in before:
                self._make_way(change)
            if self._changes != before:
                continue
            exact = [self._exact(change) for change in before]
            for change in exact:
                self._add_requirements(change)
            if self._changes == before:
                for change in exact:
                    self._check_against_earlier(change)
                return exact

    @property
    def _moving(self) -> set[str]:
        return {change.name for change in self._changes if change.moves}

    def _make_way(self, change: Change) -> None:
        """Add the packages that must move with it."""
        if change.verb == "remove":
            return self._check_removal(change)
        if not change.moves:
            return None
        for line in self._limits.lines(change.name):
            if not ranges.overlap(change.specifier, line.specifier):
                raise Refused(pinned(line))
        for one in self._binding(change, met=True):
            if not ranges.overlap(change.specifier, one.specifier) and one.required_by.key not in self._moving:
                self._changes.append(self._dependent(one))
                self._dependents.add(one.required_by.key)
        return None

    def _dependent(self, constraint: Constraint) -> Change:
        package = constraint.required_by
        if line := next((one for one in self._limits.lines(package.key) if ranges.exact(one.specifier)), None):
            raise Refused(f"{constraint}, and {pinned(line)}")
        movable = (
            package.manager == "pip" and package.key != "torch" and not private_source(package.key, self._snapshot)
        )
        # One that others have outgrown is the odd one out, and goes before they do.
        if not (movable and (self._cascade or self._limits.unmet_on(package.key, self._moving))):
            raise Refused(str(constraint))
        # Its metadata does not show the conflict, so the resolver would leave it as it is.
        specifier = f">{package.python_version}".partition("+")[0] if constraint.abi else ""
        return Change("install", package.key, package, specifier, index=self._index(package))

    def _index(self, package: Package) -> str | None:
        of_torch = (change.index for change in self._changes if change.name == "torch")
        return next(of_torch, index_for(package.key, self._snapshot)) if package.key in COMPANIONS else None

    def _check_removal(self, change: Change) -> None:
        snapshot, changes = self._snapshot, self._changes
        removed = {one.name for one in changes if one.verb == "remove"}
        present = (snapshot.active.keys() - removed) | {one.name for one in changes if one.verb != "remove"}
        copies = sum(package.key == change.name for package in snapshot.packages)
        users = [one.required_by.key for one in self._limits.on(change.name, self._moving)]
        if users and copies == 1 and present.isdisjoint((change.name, *stand_ins(change.name))):
            raise Refused(f"{change.name} is required by {listed(list(dict.fromkeys(users)))}")

    def _binding(self, change: Change, *, met: bool) -> list[Constraint]:
        """Return the constraints on it. conda's solver looks after conda's packages, but knows nothing of pip's."""
        found = (self._limits.met_on if met else self._limits.on)(change.name, self._moving | self._outgrown)
        return [one for one in found if not (change.conda and one.required_by.manager == "conda")]

    def _exact(self, change: Change) -> Change:
        """Return the change within all that others require, and with the release that it is expected to take."""
        if change.verb != "install":
            return change
        specifier = change.specifier
        firm = [(line.specifier, pinned(line)) for line in self._limits.lines(change.name)]
        for limit, reason in firm + [(one.specifier, str(one)) for one in self._binding(change, met=True)]:
            if not ranges.overlap(specifier, limit):
                raise Refused(reason)
            specifier = ranges.intersect(specifier, limit)
        for one in self._binding(change, met=False):
            specifier = ranges.intersect(specifier, one.specifier if ranges.overlap(specifier, one.specifier) else "")
        change = replace(change, specifier=ranges.intersect(specifier))
        stays = change.package and satisfies(change.package.python_version, specifier)
        return change if stays and change.name not in self._dependents else self._with_release(change)

    def _with_release(self, change: Change) -> Change:
        releases = candidates(change, self._snapshot, self._doubts)
        if not releases:
            return change
        needs = {release: self._requirements(change, release) for release in releases}
        possible = [release for release in releases if not self._conflict(needs[release])]
        if not possible:
            raise Refused(f"{change.name} {releases[0].version} {self._conflict(needs[releases[0]])}")
        # Where it may rise, the resolver is held to what the other packages require, and takes the newest that fits.
        rising = not ranges.has_ceiling(change.specifier)
        fitting = (one for one in possible if not any(self._disturbs(*item) for item in needs[one].items()))
        release = next(fitting, possible[0]) if rising else possible[0]
        position = releases.index(release)
        ceiling = f"<={release.version}" if position else ""
        return replace(
            change, specifier=ranges.intersect(change.specifier, ceiling), requires=tuple(needs[release].items())
        )

    def _requirements(self, change: Change, release: Release) -> dict[str, str]:
        needs = requirements_of(change.name, release, self._snapshot)
        names = (
            frozenset(needs) if needs is not None else change.package.dependencies if change.package else frozenset()
        )
        needs = dict(needs or {})
        if built_for_numpy_1(release, names) and ranges.overlap(needs.get("numpy", ""), "<2"):
            needs["numpy"] = ranges.intersect(needs.get("numpy", ""), "<2")
        if satisfies(release.version, wheels_needing("numpy2").get(change.name, "<0")):
            needs["numpy"] = ranges.intersect(needs.get("numpy", ""), ">=2")
        return needs

    def _conflict(self, needs: dict[str, str]) -> str | None:
        """Return why a release with these requirements cannot be installed."""
        for name, specifier in needs.items():
            for limit, reason in self._firm(name):
                if not ranges.overlap(specifier, limit):
                    return f"needs {name}{specifier}, but {reason}"
        return None

    def _firm(self, name: str) -> Iterator[tuple[str, str]]:
        """Yield the specifiers of a package that nothing may override, each with its reason."""
        yield from ((line.specifier, pinned(line)) for line in self._limits.lines(name))
        for changes, who in ((self._changes, "this fix"), (self._earlier, "the fix of another finding")):
            wanted = (one.specifier for one in changes if one.name == name and one.verb == "install")
            yield from ((specifier, f"{who} needs {name}{specifier}") for specifier in wanted)
        package = self._snapshot.package(name)
        if package and name not in self._moving and (name == "torch" or origin_of(package)):
            same = f"=={package.python_version}"
            yield same if ranges.is_valid(same) else "", f"{package.label} is installed"

    def _disturbs(self, name: str, specifier: str) -> bool:
        """Return whether a requirement would force a package out of the range that the others require."""
        if name in self._moving or satisfies(self._snapshot.version(name), specifier) is not False:
            return False
        if self._snapshot.active[name].manager == "conda":
            return True  # pip would write over conda's files
        if name == "numpy":
            return not ranges.overlap(specifier, self._limits.allowed_numpy(self._moving))
        return not ranges.overlap(specifier, *(one.specifier for one in self._limits.met_on(name, self._moving)))

    def _add_requirements(self, change: Change) -> None:
        """Add what the new release requires. A harmless upgrade is left to the resolver."""
        for name, specifier in change.requires:
            package = self._snapshot.package(name)
            planned = next(
                (i for i, one in enumerate(self._changes) if (one.name, one.verb) == (name, "install")), None
            )
            if planned is not None:
                other = self._changes[planned]
                if not ranges.overlap(specifier, other.specifier):
                    raise Refused(f"{change.name}{change.specifier} needs {name}{specifier}, not {other.specifier}")
                if ranges.has_ceiling(specifier) and not ranges.includes(specifier, other.specifier):
                    self._changes[planned] = replace(other, specifier=ranges.intersect(other.specifier, specifier))
            elif package and name not in self._moving and satisfies(package.python_version, specifier) is False:
                lower = not ranges.overlap(specifier, f">{package.python_version}".partition("+")[0])
                self._outgrown.add(name)
                if lower or self._disturbs(name, specifier):
                    conda = package.name if package.manager == "conda" else None
                    index = self._index(package)
                    self._changes.append(Change("install", name, package, specifier, index=index, conda=conda))

    def _check_against_earlier(self, change: Change) -> None:
        def stays(changes: Sequence[Change]) -> bool:
            return any(one.name == change.name and one.verb != "remove" for one in changes)

        theirs = [other for other in self._earlier if other.name == change.name]
        if theirs and stays(self._changes) != stays(theirs):
            raise Refused(f"the fix of another finding {'needs' if stays(theirs) else 'removes'} {change.name}")
        wanted = [other.specifier for other in theirs if other.verb == "install"]
        wanted += [specifier for other in self._earlier for name, specifier in other.requires if name == change.name]
        if change.verb == "install" and not ranges.overlap(change.specifier, *wanted):
            raise Refused(f"the fix of another finding needs {change.name}{ranges.intersect(*wanted)}")
