"""Whether an installed package came from the index that would replace it. If not, the one there may be a stranger's."""

from __future__ import annotations

import base64
import csv
import hashlib
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import importlib_metadata

from envdoctor.data.history import package_history
from envdoctor.fix.resolve.installers import Found, Installer, InstallerError
from envdoctor.fix.resolve.moves import Impossible
from envdoctor.fix.resolve.releases import Releases, is_public, site_under
from envdoctor.model.fixing import PackageChange
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.listings.requirements import public_url
from envdoctor.plans.torch_builds import index_of_version
from envdoctor.specs.versions import normalize

MIN_SAME = 0.8  # of the modules, where the wheels are for different platforms and so have a few of their own


class Provenance:
    def __init__(self, snapshot: Snapshot, installer: Installer, releases: Releases) -> None:
        self._snapshot, self._installer, self._releases = snapshot, installer, releases
        self._python = snapshot.interpreter.executable or ""
        self._doubts: dict[str, str | None] = {}

    def doubts(self, changes: Sequence[PackageChange]) -> dict[str, str]:
        """Return the packages to be replaced that are not known to have come from the index, each with the reason."""
        replaced = [package for change in changes if (package := self._replaced(change))]
        new = [package for package in replaced if package.key not in self._doubts]
        # A well-known name is no stranger's. Its compiled wheels are large, and differ by platform.
        large = [package for package in new if is_public(package.key) and not is_pure(package)]
        self._doubts |= {package.key: self._unless_listed(package) for package in large}
        self._compare([package for package in new if package not in large])
        return {package.key: doubt for package in replaced if (doubt := self._doubts[package.key])}

    def require_same_index(self, changes: Sequence[PackageChange]) -> None:
        """Where all indexes count alike, a stranger's higher version beats a private one. Raises `Impossible`."""
        moved = [c for c in changes if self._replaced(c) and not is_public(c.name) and not c.from_source]
        if moved:
            before = self._installer.look_up(self._python, [PackageChange(c.name, new=c.old) for c in moved])
            for name, found in self._installer.look_up(self._python, moved).items():
                places = _places(before[name], name)
                one_file = len({digest for _, digest in before[name].files}) == 1
                if not _places(found, name) <= places or (len(places) > 1 and not one_file):
                    raise Impossible(f"{name} {found.version} is on another index than {self._snapshot.label(name)}")

    def _replaced(self, change: PackageChange) -> Package | None:
        """Return the installed package, unless the project or the user says where its replacement comes from."""
        sources = self._installer.sources
        stated = change.url or change.name in sources.assigned or sources.hashes_of(change.name, change.new)
        if stated or change.conda or not (change.old and change.new) or index_of_version(change.old):
            return None
        return self._snapshot.package(change.name)

    def _compare(self, packages: Sequence[Package]) -> None:
        """Fetch the index's wheels of the installed versions, and hold their modules against the installed ones."""
        if not packages:
            return
        with tempfile.TemporaryDirectory(dir=self._installer.folder) as prefix:
            same = [PackageChange(package.key, new=package.python_version) for package in packages]
            try:
                self._installer.unpack(self._python, same, prefix, hashed=False)
            except InstallerError:
                if len(packages) == 1:
                    self._doubts[packages[0].key] = self._without_wheel(packages[0])
                for package in packages if len(packages) > 1 else ():
                    self._compare([package])
                return
            for package in packages:
                differs = f"{package.label} is not the package that the index has under that name and version"
                self._doubts[package.key] = None if _is_same(package, site_under(prefix)) else differs

    def _without_wheel(self, package: Package) -> str | None:
        if is_public(package.key) or package.key in self._releases.may_build:
            return self._unless_listed(package)
        unproven = (
            f"{package.label} is on the index only as source; if that is yours, allow it with --build {package.key}"
        )
        return self._unless_listed(package) or unproven

    def _unless_listed(self, package: Package) -> str | None:
        history = package_history(package.key)
        listed = history and history.release(package.python_version)
        if listed or self._releases.newest(package.key, f"=={package.python_version}", source=True):
            return None
        return f"{package.label} is not on the index"


def is_pure(package: Package | None) -> bool:
    return package is not None and all(tag.endswith("-any") for tag in package.tags)


def _is_same(package: Package, site: Path) -> bool:
    """Compare by RECORD, which still tells what was installed after a file has been damaged or deleted."""
    location = Path(package.location or "")
    theirs, ours = _record(package.key, site), _record(package.key, location)
    modules = {path for path in theirs if path.endswith(".py")} or theirs.keys()
    paths = {path for path in ours if path.endswith(".py")} | modules if ours else modules
    if not paths:  # neither has a file, as with a package that only requires others
        return not ours
    same = sum(path in theirs and (ours.get(path) or _digest(location / path)) == theirs[path] for path in paths)
    return same >= len(paths) * (1 if is_pure(package) and ours else MIN_SAME)


def _record(name: str, site: Path) -> dict[str, str]:
    """Return the hashes of a distribution's files in its folder of packages, without its metadata."""
    infos = (info for info in site.glob("*.dist-info") if normalize(info.name.partition("-")[0]) == name)
    rows = (
        row
        for info in infos
        for row in csv.reader((importlib_metadata.Distribution.at(info).read_text("RECORD") or "").splitlines())
    )
    return {
        row[0]: row[1] for row in rows if len(row) > 1 and not re.match(r"\.\./|[^/]*\.dist-info/|.*\.pyc$", row[0])
    }


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    return f"sha256={base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip('=')}"


def _places(found: Found, name: str) -> set[str]:
    """Return where a release's files lie, without the folders at the end that go by its name, version or hash."""
    places = set()
    for url, _ in found.files:
        *folders, _ = public_url(url).split("/")
        while len(folders) > 3 and (
            normalize(folders[-1]) == name or re.fullmatch(r"[\da-f-]{2,}|v?\d+\..*", folders[-1])
        ):
            folders.pop()
        places.add("/".join(folders))
    return places
