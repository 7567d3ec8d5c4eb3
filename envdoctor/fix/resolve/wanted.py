"""Reads what `--install` names, and the project's files for where their packages come from."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from envdoctor.data.distributions import is_known_distribution
from envdoctor.data.project import applicable
from envdoctor.data.requirements import marker_values
from envdoctor.fix.resolve.installers import local_path
from envdoctor.fix.resolve.sources import OPTIONS, Declared, located
from envdoctor.model.location import Location
from envdoctor.model.project import ProjectFile, ProjectFormat
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.listings.locks import read_lock
from envdoctor.parsers.listings.requirements import points_to_location
from envdoctor.parsers.project import format_by_sections, read_project_text, read_with_origins
from envdoctor.parsers.project.locks import lock_origins, read_project_lock, target_of
from envdoctor.parsers.project.origins import Address, Origins
from envdoctor.plans.moves import Move
from envdoctor.probes.project.own_code import BUILD_FILES, build_file
from envdoctor.specs.markers import evaluate
from envdoctor.specs.requirements import parse_valid_requirement
from envdoctor.targets.local import LocalView
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen
from envdoctor.util.text import listed

_LISTS = ("requirements.txt", "environment.yml", "environment.yaml", "Pipfile")
_FORMATS: dict[str, ProjectFormat] = {  # by the end of the file's name
    "pyproject.toml": "pyproject",
    "setup.cfg": "setup.cfg",
    "setup.py": "setup.py",
    "Pipfile": "Pipfile",
    ".py": "script",
}
_read_text = partial(read_project_text, LocalView())


@frozen
class Wanted:
    """What is to be installed."""

    moves: tuple[Move, ...] = ()  # of packages from an index or from conda
    addresses: tuple[Address, ...] = ()  # as URLs
    files: tuple[Declared, ...] = ()
    locked: bool = False  # these are all the packages, so their requirements are not followed


def read_wanted(words: Sequence[str], snapshot: Snapshot) -> Wanted:
    """Read requirements, URLs, and paths of wheels, folders and project files. Raises `InputError`."""
    parts = [part for word in words for part in _read_word(word, snapshot)]
    moves = tuple(move for part in parts for move in part.moves)
    folders = {path: one.extras for part in parts for one in part.addresses if (path := local_path(one.url))}
    folders |= {
        os.path.dirname(f.path): f.extras for part in parts for f in part.files if f.path.endswith("pyproject.toml")
    }
    inherited = list(_sources_of(folders, snapshot))
    local = {name for file in inherited for name in file.origins.local} - {a.name for p in parts for a in p.addresses}
    if member := next((move.name for move in moves if move.name in local and move.verb == "install"), None):
        raise InputError(f"a pyproject.toml takes {member} from its workspace or an address; install the lock instead")
    return Wanted(
        moves,
        tuple({address.url: address for part in parts for address in part.addresses}.values()),
        (*inherited, *(file for part in parts for file in part.files)),
        bool(parts) and all(part.locked for part in parts),
    )


def declared_by_project(snapshot: Snapshot) -> Iterator[Declared]:
    """Yield what the files of the environment's project say. The one that describes it best comes last."""
    projects = (file.path for file in snapshot.project_files if file.format == "pyproject")
    yield from _sources_of(
        {os.path.join(snapshot.project or "", os.path.dirname(path)): () for path in projects}, snapshot
    )
    for file in sorted(snapshot.project_files, key=lambda file: not file.advisory):
        path = os.path.join(snapshot.project or "", file.path)
        with contextlib.suppress(OSError, InputError):  # the check has reported it
            origins = _parse(path, file.format, _read_text(path), snapshot)[1]
            if file.format == "lock":  # a public package may as well come from the user's mirror
                private = [one for one in origins.assignments if not is_known_distribution(one.package)]
                origins = replace(origins, assignments=private, files={})
            if applicable(file, snapshot) or file.format != "requirements":
                yield Declared(path, origins)
            else:  # the index lines of requirements-docs.txt are not the environment's
                yield Declared(path, Origins(hashes=origins.hashes))


def _sources_of(folders: Mapping[str, tuple[str, ...]], snapshot: Snapshot) -> Iterator[Declared]:
    """Yield the indexes that packages are tied to by these projects, their workspaces and the folders they require."""
    waiting = [(Path(folder).resolve(), extras) for folder, extras in folders.items()]
    for folder, extras in waiting:
        for place in (*reversed(folder.parents), folder):
            with contextlib.suppress(OSError, InputError):
                text = _read_text(path := str(place / "pyproject.toml"))
                if place == folder or "tool.uv.workspace" in text:
                    origins = _parse(path, "pyproject", text, snapshot)[1]
                    yield Declared(
                        f"{place}/", Origins(assignments=origins.assignments, local=origins.local), extras=extras
                    )
                    paths = filter(None, (local_path(located(one.url, str(place))) for one in origins.addresses))
                    waiting += {(Path(path).resolve(), ()) for path in paths}.difference(waiting)


def _read_word(word: str, snapshot: Snapshot) -> Iterator[Wanted]:
    if os.path.isfile(word) and not word.endswith((".whl", ".tar.gz", ".zip")):
        yield _read_file(word, snapshot)
        return
    if word.endswith((".txt", ".in", ".toml", ".lock", ".yml", ".yaml", ".cfg")) and "@" not in word:
        raise InputError(f"{word}: No such file")  # it is also a valid name, which anybody could publish
    is_line = points_to_location(word) or parse_valid_requirement(word) or os.path.isdir(word)
    if not is_line or "\n" in word:
        raise InputError(f"--install {word}: neither a requirement, such as 'trl>=0.9', nor a file or a folder")
    # A bare word is a name, as it is to pip, even where a folder is called so.
    line = (
        f"./{word}" if os.path.isdir(word) and not (points_to_location(word) or parse_valid_requirement(word)) else word
    )
    file, origins = read_with_origins("--install", "requirements", line, _read_text)
    wanted = _wanted(file, origins, snapshot)
    folder = re.sub(r"^(?:-e|--editable)[ =]|\[.*\]$", "", line)
    if not (wanted.addresses and os.path.isdir(folder)):
        yield wanted
        return
    if build := build_file(LocalView(), folder):  # it also tells of its indexes, and which framework's build it needs
        own = _read_file(build, snapshot, extras=wanted.addresses[0].extras)
        is_package = not re.search(r"(?m)^package(?:-mode)?\s*=\s*false", _read_text(build))
        files = tuple(replace(file, extras=wanted.addresses[0].extras) for file in own.files)
        yield replace(own, addresses=(*own.addresses, *wanted.addresses[:is_package]), files=files)
    elif lists := [path for name in _LISTS if os.path.isfile(path := os.path.join(folder, name))]:
        yield _read_file(lists[0], snapshot)
    else:
        raise InputError(f"{folder}: this folder has none of {listed([*BUILD_FILES, *_LISTS], 8)} to install from")


def _read_file(path: str, snapshot: Snapshot, extras: Sequence[str] = ()) -> Wanted:
    try:
        text = _read_text(path)
        file, origins = _parse(path, _format_of(path, text), text, snapshot)
    except (OSError, InputError) as error:
        raise InputError(f"{path}: {error.strerror if isinstance(error, OSError) else error}") from None
    if file.format == "lock" and not (file.requirements or origins.addresses):
        raise InputError(f"{path}: this lock has no packages for this Python and platform")
    if origins.builds_itself:
        folder = os.path.dirname(path) or "."
        if not build_file(LocalView(), folder):
            raise InputError(f"{path}: it lists no dependencies")
        itself = Address(located(folder, "."), Location(path))
        return Wanted(addresses=(itself,), files=(Declared(path, origins, True),))
    lines = tuple(replace(line, group=None) if line.group in extras else line for line in file.requirements)
    return _wanted(replace(file, requirements=lines), origins, snapshot)


def _format_of(path: str, text: str) -> ProjectFormat:
    if named := next((format for end, format in _FORMATS.items() if path.endswith(end)), None):
        return named
    if path.endswith(".lock") or os.path.basename(path).startswith("pylock.") or read_lock(text):
        return "lock"
    return "environment.yml" if path.endswith((".yml", ".yaml")) else format_by_sections(text) or "requirements"


def _parse(path: str, format: ProjectFormat, text: str, snapshot: Snapshot) -> tuple[ProjectFile, Origins]:
    if format != "lock":
        return read_with_origins(path.replace(os.sep, "/"), format, text, _read_text)
    here = target_of(snapshot.interpreter)
    return read_project_lock(path, "pip", text, here), lock_origins(path, text, here)


def _wanted(file: ProjectFile, origins: Origins, snapshot: Snapshot) -> Wanted:
    """Return every line that applies here. One that cannot be followed is refused: the rest would pass for all."""
    if file.unread:
        raise InputError(str(file.unread[0]))
    for option, _, location in origins.options:
        if option not in OPTIONS:
            raise InputError(f"{location} has the option --{option}, which envdoctor cannot follow")
    lines, values = applicable(file, snapshot), marker_values(snapshot)
    extras = {line.name: line.extras for line in lines if line.kind != "constraint"}
    addresses = tuple(
        replace(one, url=_url_of(one, file), extras=one.extras or extras.get(one.name or "", ()))
        for one in origins.addresses
        if evaluate(one.marker, values) is not False
        if file.format in ("requirements", "environment.yml", "lock") or one.name in extras
    )
    has_address = {one.name for one in origins.addresses}
    moves = []
    for line in lines:
        if line.url and line.name not in has_address and file.format not in ("requirements", "environment.yml"):
            raise InputError(
                f"{line.location} takes {line.name} from a workspace or an extra; install the lock instead"
            )
        conda = line.conda if snapshot.interpreter.kind == "conda" else None
        if line.conda and not conda and line.name != "pip" and not is_known_distribution(line.name):
            raise InputError(f"{line.location} asks conda for {line.name}, and this is not a conda environment")
        # A line whose address is for another platform comes from an index here.
        elsewhere = line.name in has_address and line.name not in {one.name for one in addresses}
        if not line.url or (elsewhere and file.format in ("pyproject", "script")):
            move = Move(line.name, line.specifier, extras=line.extras, conda=conda, reason="user")
            moves.append(replace(move, verb="limit") if line.kind == "constraint" else move)
        elif line.kind == "constraint" and line.name not in extras:
            raise InputError(f"{line.location} constrains {line.name} to a URL; make that a requirement")
    return Wanted(tuple(moves), addresses, (Declared(file.path, origins, True),), file.format == "lock")


def _url_of(address: Address, file: ProjectFile) -> str:
    """In a requirements file a path starts at the current folder, as pip has it. Otherwise it starts at the file."""
    beside = os.path.dirname(address.location.path)
    here = file.format == "requirements" and os.path.exists(address.url.partition("#")[0])
    return located(address.url, "." if here else beside)
