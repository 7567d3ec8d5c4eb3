"""Has uv, pip or conda complete a set of moves, while everything that need not change stays as it is."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta

from envdoctor.data.frameworks import torch_family
from envdoctor.data.requirements import installed_dependencies, marker_values
from envdoctor.fix.resolve.conda import Conda
from envdoctor.fix.resolve.installers import Found, Installer, InstallerError
from envdoctor.fix.resolve.moves import Impossible, Unreachable, merged
from envdoctor.fix.resolve.provenance import Provenance, is_pure
from envdoctor.fix.resolve.releases import Releases
from envdoctor.fix.resolve.skeleton import Skeleton
from envdoctor.model.fixing import PackageChange
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.limits import Limits
from envdoctor.plans.moves import Move, companions
from envdoctor.plans.torch_builds import index_for, index_of_version
from envdoctor.specs import ranges
from envdoctor.specs.versions import normalize, parse_version, satisfies

MAX_ROUNDS = 8  # of adding the packages that a resolution turns out to affect

Changes = tuple[PackageChange, ...]

# How uv and pip name a package of which they found nothing that they could use.
_NOT_AVAILABLE = re.compile(
    r"no versions? of ([\w.-]+)|([\w.-]+) was not found in|"
    r"Wheels are required for `([\w.-]+)`|No matching distribution found for ([\w.-]+)|"
    r" ([A-Za-z][\w.-]*)(?:[=<>!~]\S*)? (?:ha(?:s|ve) no wheels with a matching|depends? on Python[<>=])"
)
_OLD_METADATA = re.compile(r"Metadata for `([\w.-]+)` \(v(\S+)\) could not be parsed")
_NEEDS_BUILD = re.compile(
    r"Failed to (?:download and )?build `([\w.-]+) @ .*Building source distributions.* is disabled"
)


class Resolver:
    """Its methods raise `Impossible`, and `Unreachable` for an index that gives no answer."""

    def __init__(
        self,
        snapshot: Snapshot,
        skeleton: Skeleton,
        installer: Installer,
        limits: Limits,
        releases: Releases,
        *,
        locked: bool = False,
    ) -> None:
        """`locked`: all that is needed is asked for, so requirements are not followed."""
        self._snapshot, self._skeleton, self._installer = snapshot, skeleton, installer
        self._limits, self._releases = limits, releases
        self._conda = Conda(snapshot)
        values = marker_values(snapshot)
        self._met = [
            dependency
            for dependency in installed_dependencies(snapshot)
            if dependency.applies(values) and satisfies(snapshot.version(dependency.name), dependency.specifier)
        ]
        self._provenance = Provenance(snapshot, installer, releases)
        self._locked = locked
        self._built: set[str] = set()  # dependencies that have been found to come only as source
        self._silent: dict[str | None, Unreachable] = {}  # frameworks' indexes that are not asked again
        self._known: dict[tuple[Move, ...], Changes | Impossible] = {}

    def resolve(self, moves: Iterable[Move]) -> Changes:
        """Return the exact changes that make these moves, and keep every requirement that is met today."""
        key = tuple(sorted(merged(moves), key=lambda move: (move.reason != "user", move.name)))
        if key not in self._known:
            try:
                by_conda, others = self._conda.split([self._allowed(move) for move in key])
                changes = (*self._conda.resolve(by_conda, self._limits.pins), *self._complete(others))
                self._require_within_limits(changes, {move.name for move in key if move.reason == "user"})
                self._known[key] = tuple(sorted(changes, key=lambda change: change.name))
            except Impossible as error:
                self._known[key] = error
        known = self._known[key]
        if isinstance(known, Impossible):
            raise known
        return known

    def plain_install(self, moves: Sequence[Move]) -> Changes:
        """Return what `pip install` would change, which respects neither the project nor other packages' needs."""
        by_conda, others = [move for move in moves if move.conda], merged(move for move in moves if not move.conda)
        changes = self._changes(others, self._ask(others, [], [], ()), ())
        return (*self._conda.resolve(by_conda, {}), *changes)

    def find_source_dependencies(self, moves: Sequence[Move]) -> None:
        """Learn which dependencies of an install come only as source.

        Held to wheels, a resolver would go back without a word to a release so old that it does not need them.
        """
        free = [
            m
            for m in merged(moves)
            if m.verb == "install" and not (m.url or m.conda or m.index or ranges.exact(m.specifier))
        ]
        if self._locked or not free:
            return
        with contextlib.suppress(Impossible):
            chosen = {change.name: change.new for change in self.resolve(moves)}
            newest = self._ask(free, [], self._constraints(free), (), ["--no-deps"])
            behind = [name for name, one in newest.items() if chosen.get(name, one.version) != one.version]
            before = set(self._built)
            for name in behind[:MAX_ROUNDS]:
                with contextlib.suppress(Impossible):
                    self._ask([Move(name, f"=={newest[name].version}")], [], self._constraints(free), ())
            if self._built != before:
                self._known.clear()

    def as_of(self, day: date, names: Collection[str], roots: Collection[str], moves: Sequence[Move]) -> dict[str, str]:
        """Return the versions that an install of `roots` would have chosen for `names` on that day.

        `moves` hold too, and all other packages stay as they are. A name that nothing needed then has no version.
        """
        names = {name for name in names if not self._conda.manages(name)}
        roots = [name for name in roots if name in self._skeleton.names]
        limit = self._installer.until(day + timedelta(1))
        for _ in range(MAX_ROUNDS):
            try:
                found = self._ask(moves, roots, self._constraints(moves), names, limit)
            except Impossible as error:
                # What did not exist yet, or exists only as source, stays. A compiled package would not fit the rest.
                staying = {name for name in not_available(error) & names if is_pure(self._snapshot.package(name))}
                if not staying:
                    raise
                names -= staying
            else:
                return {name: one.version for name, one in found.items() if one.version}
        raise Impossible(f"too many of the packages did not exist on {day}")

    def _allowed(self, move: Move) -> Move:
        """Return the move within the project's pins, and with the index that its installed build came from."""
        installed = self._snapshot.version(move.name)
        stays = move.verb == "install" and satisfies(installed, move.specifier) and not move.index
        asked = move.reason == "user" and (move.url or installed is None)
        if move.name in self._limits.held and move.verb != "limit" and not stays and not asked:
            raise Impossible(self._limits.held[move.name])
        pin = self._limits.pins.get(move.name, "")
        if move.verb == "remove" and move.name in self._limits.declared:
            raise Impossible(f"the project asks for {move.name}")
        if move.verb == "install" and not ranges.overlap(move.specifier, pin):
            raise Impossible(f"the project pins {move.name}{pin} (--move-pins allows another version)")
        if move.index and not self._may_use(move.index, move):
            raise Impossible(
                f"{move.index} is not among your indexes; 'envdoctor fix --install {move.name}' asks for it"
            )
        return move if move.index or move.url else replace(move, index=self._own_index(move))

    def _may_use(self, index: str, move: Move) -> bool:
        """A framework's index is used if the user has configured it, has installed from it, or asks for a build."""
        sources = self._installer.sources
        accepted = move.reason == "user" or index_for(move.name, self._snapshot) is not None
        return sources.serves(index) or (accepted and not sources.no_index)

    def _own_index(self, move: Move) -> str | None:
        stays = satisfies(self._snapshot.version(move.name), move.specifier)
        fetched = move.verb == "reinstall" or (move.verb == "install" and not stays)
        return index_for(move.name, self._snapshot) if fetched else None

    def _complete(self, moves: Sequence[Move]) -> Changes:
        """Resolve, then again with every installed package that the result would break, until none is left."""
        moves = [*moves, *self._companions(moves)]
        dependents: list[str] = []
        dropped: set[str] = set()  # they fit no more, and only packages that move needed them
        asked = [move for move in moves if move.verb in ("install", "limit")]
        afresh = {move.name for move in asked if move.index}  # the same version may be wanted in another build
        found: dict[str, Found] = {}
        for _ in range(MAX_ROUNDS):
            try:
                found = self._ask(asked, dependents, self._constraints(asked), {*dropped, *afresh})
            except Impossible:
                if not (orphans := {name for name in dependents if self._only_needed_by(name, [*found, *dependents])}):
                    raise
                dropped |= orphans
                dependents = [name for name in dependents if name not in orphans]
                continue
            changes = self._changes(moves, found, dropped)
            if private := self._provenance.doubts([one for one in changes if one.name not in self._limits.held]):
                self._limits.held |= private
                moves = [self._allowed(move) for move in moves]
            elif broken := self._broken_by(changes) - set(dependents):
                dependents += sorted(broken)
            else:
                self._require_final(asked, changes)
                self._provenance.require_same_index(changes)
                return changes
        raise Impossible("too many other packages would have to change")

    def _companions(self, moves: Sequence[Move]) -> list[Move]:
        torch = next((move for move in moves if (move.name, move.verb) == ("torch", "install")), None)
        named = (move.name for move in moves)
        return companions("", torch.index, named, self._snapshot) if torch and torch.index else []

    def _constraints(self, moves: Sequence[Move]) -> list[str]:
        """Return the project's pins, and the installed version of each package that pip or uv must not replace."""
        snapshot, installed = self._snapshot, self._skeleton.names
        chosen = {move.name for move in moves if move.reason == "user" or move.index}
        held = {name for name in installed if name in self._limits.held or self._conda.manages(name)}
        held -= {move.name for move in moves if move.url}
        held |= {name for name in installed if index_of_version(snapshot.version(name))} - chosen
        return [
            *(name + pin for name, pin in self._limits.pins.items()),
            *(f"{name}=={snapshot.version(name)}" for name in sorted(held)),
        ]

    def _require_within_limits(self, changes: Changes, asked: Collection[str]) -> None:
        """The constraints should see to this, but an override in uv's settings, or conda's solver, can beat them."""
        for change in changes:
            if change.name in self._limits.held and not change.url and (change.old or change.name not in asked):
                raise Impossible(self._limits.held[change.name])
            pin = self._limits.pins.get(change.name, "")
            if change.new and change.new != change.old and satisfies(change.new, pin) is False:
                raise Impossible(f"the project pins {change.name}{pin} (--move-pins allows another version)")

    def _require_final(self, moves: Sequence[Move], changes: Changes) -> None:
        """Where a range holds no final release, installers take a pre-release, which nobody has asked for."""
        ours = {move.name for move in moves if move.reason not in ("user", "project", "last-good")}
        for change in changes if not self._installer.sources.values("pre") else ():
            old, new = parse_version(change.old), parse_version(change.new)
            if change.name in ours and old and new and new.is_prerelease and not old.is_prerelease:
                raise Impossible(f"{change.name} {new} is a pre-release")

    def _ask(
        self,
        moves: Sequence[Move],
        also: Sequence[str],
        constraints: list[str],
        hidden: Collection[str],
        options: Sequence[str] = (),
    ) -> dict[str, Found]:
        wanted = [*(move for move in moves if move.verb == "install"), *map(Move, also)]
        limits = [*constraints, *(move.name + move.specifier for move in moves if move.verb == "limit")]
        if not wanted:
            return {}
        if silent := next((self._silent[move.index] for move in moves if move.index in self._silent), None):
            raise silent
        if index := next((move.index for move in moves if move.index), None):  # it may come with a limit alone
            wanted[0] = replace(wanted[0], index=wanted[0].index or index)
        built = {move.name for move in wanted if move.url and not move.url.endswith(".whl")}
        built |= self._built | (self._installer.sources.names("no-binary") & self._releases.named)
        unread: dict[str, Package] = {}  # uv refuses their metadata, so it is shown a mended copy as installed
        options = [*options, *["--no-deps"] * self._locked]
        while True:
            try:
                with self._skeleton.without({*hidden, *unread}), self._skeleton.having(unread.values()):
                    found = self._installer.resolve(self._skeleton.python, wanted, limits, built, options)
            except Unreachable as error:
                self._silent |= {move.index: error for move in moves if move.index}
                error.own_index = bool(index)
                raise
            except InstallerError as error:
                more = {name for name in not_available(error) - built if self._can_build(name, moves, str(error))}
                if any(move.url for move in wanted):  # what the user's own project takes from an address
                    more |= set(_NEEDS_BUILD.findall(str(error))) - built
                old = {name: version for name, version in _OLD_METADATA.findall(str(error)) if name not in unread}
                if not (more or old):
                    raise
                built |= more
                unread |= {name: self._releases.read(name, version) for name, version in old.items()}
            else:
                self._built |= built & found.keys() - {move.name for move in wanted} - self._snapshot.active.keys()
                found = {name: Found(package.version) for name, package in unread.items()} | found
                return {name: replace(one, from_source=name in built) for name, one in found.items()}

    def _can_build(self, name: str, moves: Sequence[Move], said: str) -> bool:
        """Even the resolver runs a source archive's code, so it must be known first that it is no namesake."""
        needed = re.findall(
            rf"(?i)(?:depends on|found for) {name.replace('-', '[-_.]')}([<>=!~][\w.*,<>=!~]*[\w*])", said
        )
        specifier = next(
            iter([*(move.specifier for move in moves if move.name == name and move.specifier), *needed]), ""
        )
        if name in self._installer.sources.names("only-binary") or not self._releases.can_build(name, specifier):
            return False
        version = self._snapshot.version(name)
        return not self._provenance.doubts([PackageChange(name, version, version)])

    def _changes(self, moves: Sequence[Move], found: Mapping[str, Found], dropped: Collection[str]) -> Changes:
        snapshot = self._snapshot
        indexes = {move.name: move.index for move in moves}
        torch_index = next((indexes[name] for name in indexes if torch_family().variant_of(indexes[name])), None)
        changes = {
            name: PackageChange(
                name,
                snapshot.version(name),
                one.version or self._installer.version_at_address(name) or "(from source)",
                indexes.get(name) or (torch_index if "+" in (one.version or "") else None),
                one.url,
                one.from_source,
            )
            for name, one in found.items()
            if one.url or parse_version(one.version) != parse_version(snapshot.version(name))
        }
        for name in (*dropped, *(move.name for move in moves if move.verb == "remove")):
            if snapshot.has(name) and name not in found:
                changes[name] = PackageChange(name, snapshot.version(name), None)
        for move in moves:
            if move.verb == "reinstall" and move.name not in changes and (version := snapshot.version(move.name)):
                built = not move.index and self._releases.can_build(move.name, f"=={version}")
                changes[move.name] = PackageChange(move.name, version, version, move.index, from_source=built)
        return tuple(changes.values())

    def _broken_by(self, changes: Changes) -> set[str]:
        """Return the packages that stay, and whose requirement is met today but not after the changes."""
        changed = {change.name: change for change in changes}
        return {
            dependency.required_by.key
            for dependency in self._met
            if (change := changed.get(dependency.name))
            and change.new
            and satisfies(change.new, dependency.specifier) is False
        }.intersection(self._skeleton.names) - changed.keys()

    def _only_needed_by(self, name: str, moving: Collection[str]) -> bool:
        needers = {dependency.required_by.key for dependency in self._met if dependency.name == name}
        package = self._snapshot.package(name)
        own = package is not None and package.manager == "pip" and package.place == "environment"
        free = name not in self._limits.declared and name not in self._limits.held
        return own and free and bool(needers) and needers <= set(moving)


def not_available(error: Exception) -> set[str]:
    """Return the packages of which the resolver found no release that it could use."""
    return {normalize(name) for names in _NOT_AVAILABLE.findall(str(error)) for name in names if name}
