"""The versions that a lock file pins for the examined machine, and where it takes them from."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, urlsplit

from envdoctor.model.location import Location
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectFile, ProjectRequirement, ProjectTool, Unread
from envdoctor.model.system import Interpreter
from envdoctor.parsers.listings.locks import read_lock
from envdoctor.parsers.listings.platforms import Platform
from envdoctor.parsers.listings.resolutions import Selection, TargetEnvironment
from envdoctor.parsers.listings.values import Table, table, tables, text, texts
from envdoctor.parsers.project.origins import Address, Assignment, NamedIndex, Origins, url_of
from envdoctor.specs.markers import os_of
from envdoctor.specs.versions import normalize, parse_version
from envdoctor.util.errors import InputError
from envdoctor.util.toml import parse_toml

# An entry starts with its name and version in TOML, with its name in JSON, and with a file name in YAML.
_ENTRY = re.compile(r'name = "([^"]+)"$| {8}"([^"]+)": \{$|- \w+: \S*/([^/\s]+?)-\d[^/\s]*$|- name: (\S+)$')


def target_of(interpreter: Interpreter) -> TargetEnvironment:
    """Return the platform and the Python for which a lock is to be read."""
    markers = dict(interpreter.markers)
    os, machine = os_of(markers.get("sys_platform")), markers.get("platform_machine")
    environment = posixpath.basename(interpreter.prefix or "") if interpreter.kind == "pixi" else ""
    return TargetEnvironment(
        Platform(os, machine) if os and machine else None, interpreter.version, Selection(environment)
    )


def read_project_lock(path: str, tool: ProjectTool, source: str, here: TargetEnvironment) -> ProjectFile:
    """Raises `InputError` if the file cannot be parsed."""
    lock = read_lock(source, here)
    if lock is None:
        return ProjectFile(path, "lock", tool)
    groups = {resolution.name: resolution.selection for resolution in lock.snapshot.resolutions}
    line_of = entry_lines(source)
    requirements = [
        _locked(package, Location(path, line_of(package)), min(groups[name] for name in package.applies or groups))
        for package in lock.snapshot.packages
        # The version of a folder changes with its source, so a lock does not pin it.
        if package.active and package.version and not package.editable and package.key != "python"
    ]
    unread = tuple(
        Unread(Location(path), f"was not read in full: {skipped.reason}") for skipped in lock.snapshot.skipped
    )
    return ProjectFile(path, "lock", tool, tuple(requirements), unread=unread)


def entry_lines(source: str) -> Callable[[Package], int | None]:
    """Return a function that finds the line at which a package's entry starts."""
    lines = source.split("\n")
    starts: dict[str, list[int]] = {}
    for number, line in enumerate(lines, 1):
        if found := _ENTRY.match(line):
            starts.setdefault(normalize(found[found.lastindex or 0]), []).append(number)

    def line_of(package: Package) -> int | None:
        numbers = starts.get(normalize(package.name), [])
        own = (n for n in numbers if (package.version or "") in "".join(lines[n - 1 : n + 1]))
        return next(own, numbers[0] if numbers else None)

    return line_of


def _locked(package: Package, location: Location, group: str) -> ProjectRequirement:
    return ProjectRequirement(
        package.key,
        location,
        f"=={package.version}" if parse_version(package.version) else "",
        "locked",
        group=group or None,
        url=package.url,
        conda=f"{package.name} =={package.version}" if package.conda else None,
    )


def lock_origins(path: str, source: str, here: TargetEnvironment) -> Origins:
    """Return the hashes, indexes and addresses of what a plain install from the lock takes. Raises `InputError`."""
    lock = read_lock(source, here)
    try:
        document = json.loads(source) if source.lstrip().startswith("{") else parse_toml(source)
    except ValueError:
        raise InputError(
            "only the intact locks of uv, Poetry, PDM and Pipenv, and pylock.toml, are installed"
        ) from None
    if lock is None:
        return Origins()
    plain = {resolution.name for resolution in lock.snapshot.resolutions if not resolution.selection}
    wanted = {(p.key, p.version) for p in lock.snapshot.packages if p.active and plain & {*(p.applies or plain)}}
    origins, location = Origins(), Location(path)
    for entry in _entries(document):
        name, version = normalize(text(entry, "name") or ""), text(entry, "version")
        address = _address_of(entry)
        if (name, version) not in wanted and not (url_of(address) and version is None and name in dict(wanted)):
            continue
        files = [file for key in ("wheels", "sdist", "archive", "files") for file in tables(entry, key)]
        hashes = [*texts(entry, "hashes"), *filter(None, map(_hash_of, files))]
        if url := url_of(address):
            editable = address.get("editable") is True or entry.get("develop") is True
            origins.addresses.append(Address(url, location, name, editable=editable, hashes=tuple(hashes)))
            continue
        origins.hashes[name, version or ""] = hashes
        origin = table(entry, "source")
        index = text(origin, "registry", "url") or text(entry, "index")
        if index and "://" in index:
            origins.assignments.append(Assignment(name, NamedIndex(index, text(origin, "reference") or "", True)))
        else:  # in uv.lock, the files of a folder are named relative to it
            places = (text(file, "url") or posixpath.join(index or "", text(file, "path") or "") for file in files)
            if archives := [place for place in places if re.search(r"\.(?:whl|tar\.gz|zip)(?:$|[?#])", place)]:
                origins.files[name] = archives
    return origins


def _entries(document: Table) -> Iterator[Table]:
    """Yield the packages. Those of Pipfile.lock and of an early poetry.lock are given the shape of the others."""
    early = table(table(document, "metadata"), "files")
    for entry in (*tables(document, "package"), *tables(document, "packages")):
        yield {"files": early.get(text(entry, "name") or ""), **entry}
    indexes = {text(index, "name"): text(index, "url") for index in tables(table(document, "_meta"), "sources")}
    for name in table(document, "default"):
        entry = table(document["default"], name)
        version = (text(entry, "version") or "").lstrip("=") or None
        yield {**entry, "name": name, "version": version, "index": indexes.get(text(entry, "index"))}


def _address_of(entry: Table) -> Table:
    """Return the entry's repository, archive or folder in the shape that `url_of` reads."""
    source, vcs = table(entry, "source"), table(entry, "vcs")
    if vcs:  # pylock.toml
        return {**vcs, "git": text(vcs, "url", "path"), "rev": text(vcs, "commit-id")}
    if kind := text(source, "type"):  # Poetry
        git = {"git": text(source, "url"), "rev": text(source, "resolved_reference", "reference")}
        return {} if kind == "legacy" else {**source, **git} if kind == "git" else source
    if repository := text(source, "git"):  # uv: URL?subdirectory=…&tag=…#COMMIT
        parts = urlsplit(repository)
        inner = dict(parse_qsl(parts.query)).get("subdirectory")
        return {"git": re.split("[?#]", repository)[0], "rev": parts.fragment, "subdirectory": inner}
    if folder := text(source, "editable", "directory"):
        return {"path": folder, "editable": "editable" in source}
    return source or table(entry, "directory") or table(entry, "archive") or {**entry, "rev": text(entry, "revision")}


def _hash_of(file: Table) -> str | None:
    digest = text(table(file, "hashes"), "sha256")
    return f"sha256:{digest}" if digest else text(file, "hash")
