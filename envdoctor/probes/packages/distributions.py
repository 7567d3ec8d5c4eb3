"""Python distributions: the dist-info and egg-info folders on `sys.path`."""

from __future__ import annotations

import csv
import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn

import importlib_metadata

from envdoctor.model.files import FileView, Kind
from envdoctor.model.packages import Package, Place
from envdoctor.probes.packages.inventory import ConsoleScript, Installation
from envdoctor.util.encoding import decode_text

_SYSTEM_INSTALLERS = ("rpm", "debian", "dpkg", "deb", "apk", "portage", "pacman")
_UNUSED_FIELD = re.compile(r"(?im)^(?!Metadata-|Name|Version|Requires-)[\w-]+:.*\n(?:[ \t].*\n)*")
_CODE = (".py", ".so", ".pyd")


class _ViewDistribution(importlib_metadata.Distribution):
    """A metadata folder read through a view, so that it may lie in an image."""

    def __init__(self, view: FileView, folder: str, names: Mapping[str, Kind] | None) -> None:
        self.view, self.folder, self.names = view, folder, names
        self.texts: dict[str, str | None] = {}

    def read_text(self, filename: str) -> str | None:
        if filename not in self.texts:
            self.texts[filename] = self._read(filename)
        return self.texts[filename]

    def locate_file(self, path: str | os.PathLike[str]) -> NoReturn:
        raise NotImplementedError("files are reached through the view")

    def _read(self, filename: str) -> str | None:
        if self.names is None:  # distutils wrote the egg-info as one file
            path = self.folder if filename == "PKG-INFO" else None
        else:
            path = f"{self.folder}/{filename}" if filename in self.names else None
        if path is None:
            return None
        data = self.view.read(path)
        if filename == "RECORD":  # its paths must match those of the file system, byte for byte
            return data.decode("utf-8-sig", "surrogateescape")
        text = decode_text(data) or ""
        # The description and the classifiers are most of the file, and parsing them would be most of the time.
        return _UNUSED_FIELD.sub("", text.partition("\n\n")[0] + "\n") if filename in ("METADATA", "PKG-INFO") else text


def read_distributions(view: FileView, folder: str, place: Place) -> Iterator[Installation]:
    """Yield the distributions in a folder. Raises `OSError` if it cannot be listed."""
    for name in sorted(view.listdir(folder) or {}):
        # pip renames what it is replacing to ~ame, and leaves that behind when it is interrupted.
        if (name.endswith((".dist-info", ".egg-info")) or name == "EGG-INFO") and name[0] not in "~-.":
            yield _installation(view, folder, name, place)


def _installation(view: FileView, folder: str, name: str, place: Place) -> Installation:
    record = f"{folder}/{name}"
    stem = (posixpath.basename(folder) if name == "EGG-INFO" else name).rpartition(".")[0]
    named, _, rest = stem.partition("-")
    guess = Package(named, rest.partition("-")[0] or None, location=folder, place=place)
    try:
        distribution = _ViewDistribution(view, record, view.listdir(record))
        if not (distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or "").strip():
            return Installation(guess, record, _files(distribution, folder), problem="it has no METADATA")
        return _described(distribution, guess, folder)
    except OSError as error:
        return Installation(guess, record, {}, problem=f"it cannot be read: {error.strerror}")
    except (ValueError, csv.Error) as error:
        return Installation(guess, record, {}, problem=f"it is damaged: {error}")


def _described(distribution: _ViewDistribution, guess: Package, folder: str) -> Installation:
    metadata = distribution.metadata
    name, version, requires_python = (
        (metadata.get_all(key) or [""])[0].strip() if metadata else "" for key in ("Name", "Version", "Requires-Python")
    )
    declared = metadata.get_all("Requires-Dist") if metadata else None
    files = _files(distribution, folder)
    installer = (distribution.read_text("INSTALLER") or "").strip() or None
    from_system = installer in _SYSTEM_INSTALLERS or (installer is None and folder.startswith("/usr/lib"))
    url, editable = _origin(distribution.read_text("direct_url.json"))
    listed = (distribution.read_text("top_level.txt") or "").split()
    package = Package(
        name=name or guess.name,
        version=version or guess.version,
        manager="system" if from_system or folder.startswith("/usr/lib/python3/") else "pip",
        installer=installer,
        location=folder,
        place=guess.place,
        modules=top_level_modules(files, folder) or tuple(sorted(filter(str.isidentifier, set(listed)))),
        requires=tuple(declared or (distribution.read_text("requires.txt") and distribution.requires) or ()),
        requires_python=requires_python or None,
        tags=tuple(re.findall(r"^Tag: *(\S+)", distribution.read_text("WHEEL") or "", re.MULTILINE)),
        url=url,
        editable=editable,
    )
    problem = None if name and version else "its METADATA has no name or no version"
    return Installation(package, distribution.folder, files, _console_scripts(distribution), problem)


def _console_scripts(distribution: _ViewDistribution) -> tuple[ConsoleScript, ...]:
    """Return its console and GUI scripts."""
    try:
        scripts = (one for one in distribution.entry_points if one.group in ("console_scripts", "gui_scripts"))
        return tuple(ConsoleScript(script.name, script.module, script.attr or "") for script in scripts)
    except (ValueError, TypeError, AttributeError, AssertionError):  # which one depends on the library's version
        return ()  # a malformed entry point does not stop the package from being imported


def _origin(text: str | None) -> tuple[str | None, bool]:
    try:
        origin = json.loads(text or "{}")
        url, vcs = origin.get("url"), origin.get("vcs_info")
        if vcs:
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        if isinstance(url, str) and origin.get("subdirectory"):
            url += f"#subdirectory={origin['subdirectory']}"
        return (url if isinstance(url, str) else None), origin.get("dir_info", {}).get("editable") is True
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return None, False


def _files(distribution: _ViewDistribution, folder: str) -> dict[str, int | None]:
    """Return the recorded files with their sizes. `Distribution.files` stats each, and is over ten times slower."""
    files: dict[str, int | None] = {}
    text = distribution.read_text("RECORD")
    if text is None:
        listed = (distribution.read_text("installed-files.txt") or "").splitlines()
        paths = (posixpath.normpath(f"{distribution.folder}/{line}") for line in listed if line)
        return dict.fromkeys(path for path in paths if not path.endswith((".pyc", ".pyo")))
    # No check asks about C headers, which are a third of all files where torch is installed.
    lines = [line for line in text.splitlines() if ".pyc," not in line and ".h," not in line]
    for row in csv.reader(lines) if '"' in text else [line.rsplit(",", 2) for line in lines]:
        if len(row) == 3 and row[0]:
            path, _, size = row
            if path[0] in "./" or "\\" in path:
                path = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
            else:
                path = f"{folder}/{path}"
            files[path] = int(size) if size.isdecimal() and len(size) < 19 else None
    return files


def top_level_modules(paths: Iterable[str], folder: str) -> tuple[str, ...]:
    inside, start = f"{folder}/", len(folder) + 1
    tops = {path[start:].partition("/")[0] for path in paths if path.endswith(_CODE) and path.startswith(inside)}
    names = {top.partition(".")[0] if top.endswith(_CODE) else top for top in tops}
    return tuple(sorted(name for name in names if name.isidentifier() and not name.startswith("__")))
