"""pixi.lock, versions 1 to 7. Up to version 3 it had the layout of conda-lock.yml, which is read too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.model.packages import CondaRecord, Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.system import Interpreter
from envdoctor.parsers.listings.conda import conda_package, package_at
from envdoctor.parsers.listings.platforms import CONDA_PLATFORMS
from envdoctor.parsers.listings.requirements import archive_package, located
from envdoctor.parsers.listings.resolutions import Installed, Selection, TargetEnvironment, with_resolutions
from envdoctor.parsers.listings.values import Table, table, tables, text
from envdoctor.specs.versions import numbers
from envdoctor.util.errors import InputError

NEWEST = 7

_LOCATIONS = ("conda", "pypi", "conda_source", "url", "path")
_PIXI = Interpreter(kind="pixi", manager="pixi")
_Place = tuple[str, str]  # an environment and a platform


def is_pixi_lock(document: Table) -> bool:
    records = [*tables(document, "packages"), *tables(document, "package")]
    return any(record.keys() & {"conda", "pypi", "kind", "manager"} for record in records) or any(_references(document))


def read_pixi(document: Table, here: TargetEnvironment | None) -> Snapshot:
    version = text(document, "version")
    if numbers(version) > (NEWEST,) and not any(_references(document)):
        raise InputError(f"this pixi.lock has version {version}, which envdoctor does not know")
    records = [*tables(document, "packages"), *tables(document, "package")]
    known = [(record, package) for record in records if (package := _package(record))]
    located = {text(record, *_LOCATIONS): package for record, package in known}
    places: dict[_Place, list[Package]] = {}
    whole = True
    for place, reference in _references(document):
        recorded = located.get(text(reference, *_LOCATIONS))
        whole = whole and recorded is not None
        if package := recorded or _package(reference):
            places.setdefault(place, []).append(package)
    if not places:
        places, whole = _by_platform(known), all("platform" in record for record, _ in known)
    subdirs = {text(entry, "name"): text(entry, "subdir") for entry in tables(document, "platforms")}
    if here:
        places = {
            ("default", platform): packages
            for (environment, platform), packages in places.items()
            if environment == (here.selection.label or "default")
            and CONDA_PLATFORMS.get(subdirs.get(platform) or platform) == here.platform
        }
    targets = dict(
        _target(environment, platform, subdirs.get(platform), packages)
        for (environment, platform), packages in sorted(places.items(), key=lambda item: _order(*item[0]))
    )
    installed = {(p.name, p.version, p.conda) for found in targets.values() for p in found.packages}
    unused = [p for _, p in known if (p.name, p.version, p.conda) not in installed]
    by_conda_lock = "metadata" in document and "inputs_metadata" not in table(document, "metadata")
    interpreter = Interpreter(kind="conda", manager="conda") if by_conda_lock else _PIXI
    return with_resolutions(Snapshot(interpreter=interpreter, packages_complete=whole), unused, targets)


def _references(document: Table) -> Iterator[tuple[_Place, Table]]:
    environments = table(document, "environments")
    for environment in environments:
        platforms = table(table(environments, environment), "packages")
        for platform in platforms:
            yield from (((environment, platform), reference) for reference in tables(platforms, platform))


def _by_platform(known: list[tuple[Table, Package]]) -> dict[_Place, list[Package]]:
    """Group records by platform, for a file without `environments`. A noarch package cannot be placed."""
    places: dict[_Place, list[Package]] = {}
    for record, package in known:
        platform = text(record, "platform") or (package.conda.subdir if package.conda else None)
        if platform and platform != "noarch":
            places.setdefault(("default", platform), []).append(package)
    # Without their names, several environments cannot be told apart.
    return {
        place: packages
        for place, packages in places.items()
        if len({(p.manager, p.name) for p in packages}) == len({(p.manager, p.name, p.version) for p in packages})
    }


def _order(environment: str, platform: str) -> tuple[bool, bool]:
    return environment != "default", platform != "linux-64"


def _target(
    environment: str, platform: str, subdir: str | None, packages: list[Package]
) -> tuple[TargetEnvironment, Installed]:
    """Return one environment on one platform. pixi installs PyPI's packages over conda's."""
    known = CONDA_PLATFORMS.get(subdir or platform)
    labels = [] if environment == "default" else [f"env:{environment}"]
    labels += [] if known and platform in CONDA_PLATFORMS else [f"platform:{platform}"]
    python = next((p.version for p in packages if p.name == "python" and p.conda), None)
    by_pip = {package.key for package in packages if not package.conda}
    packages = [replace(p, active=False) if p.dist_name and p.key in by_pip else p for p in packages]
    return TargetEnvironment(known, python, Selection(" ".join(labels))), Installed(packages)


def _package(record: Table) -> Package | None:
    """Return the package of a record. Since version 6, a record omits what its URL states."""
    location = text(record, *_LOCATIONS) or ""
    name, version = text(record, "name"), text(record, "version")
    if "pypi" in record or text(record, "kind", "manager") in ("pypi", "pip"):
        archive = archive_package(location)
        if archive:
            name, version = name or archive.name, version or archive.version
        direct = location and (archive is None or location.startswith("direct+"))
        url = location.removeprefix("direct+") if direct else None
        return located(Package(name, version), url, editable=text(record, "editable") == "true") if name else None
    derived = package_at(location)
    name = name or (derived.name if derived else None) or _source_name(record)
    if name is None:
        return None
    conda = (derived and derived.conda) or CondaRecord()
    conda = CondaRecord(text(record, "build") or conda.build, conda.channel, conda.subdir or text(record, "subdir"))
    return conda_package(name, version or (derived.version if derived else None), conda)


def _source_name(record: Table) -> str | None:
    """Return the name in `name[hash] @ location`."""
    found = re.match(r"[\w.-]+(?=\[)", text(record, "conda_source") or "")
    return found[0] if found else None
