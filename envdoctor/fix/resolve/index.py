"""A client of the simple repository API: a project's releases, their upload times, and the files inside a wheel.

https://packaging.python.org/en/latest/specifications/simple-repository-api/
"""

from __future__ import annotations

import json
import os
import re
import urllib.parse
import zipfile
from collections.abc import Iterator
from datetime import date
from html.parser import HTMLParser
from pathlib import Path

from packaging.version import Version

from envdoctor.fix.resolve.sources import Sources, read_sources
from envdoctor.fix.resolve.transport import RemoteFile, Response, Transport, Unreachable, local_path
from envdoctor.specs.versions import normalize, parse_version
from envdoctor.util.credentials import hide_url_credentials
from envdoctor.util.records import frozen

__all__ = ["Index", "IndexFile", "Release", "Unreachable"]

_JSON = "application/vnd.pypi.simple.v1+json"
_HEADERS = {"Accept": f"{_JSON}, text/html;q=0.1", "Accept-Encoding": "gzip"}
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\w+)?)\.(?:tar\.gz|tar\.bz2|zip)")


@frozen
class IndexFile:
    filename: str
    url: str
    uploaded: date | None = None  # not every index says
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def tags(self) -> tuple[str, ...]:
        """A wheel's tags, such as `cp311-cp311-manylinux_2_28_x86_64`. An sdist has none."""
        if not self.is_wheel:
            return ()
        pythons, abis, platforms = (part.split(".") for part in self.filename[:-4].split("-")[-3:])
        return tuple(f"{python}-{abi}-{platform}" for python in pythons for abi in abis for platform in platforms)


@frozen
class Release:
    name: str  # normalised
    version: Version
    files: tuple[IndexFile, ...]

    @property
    def released(self) -> date | None:
        """The day of its first file: wheels for a new Python may come years later."""
        return min((file.uploaded for file in self.files if file.uploaded), default=None)

    @property
    def yanked(self) -> bool:
        return all(file.yanked for file in self.files)

    @property
    def wheels(self) -> tuple[IndexFile, ...]:
        return tuple(file for file in self.files if file.is_wheel)


class Index:
    """All the user's indexes and `find-links` as one. Its methods raise `Unreachable`."""

    def __init__(self, sources: Sources | None = None) -> None:
        self.sources = sources or read_sources()
        self._transport = Transport(self.sources)
        self._releases: dict[str, tuple[Release, ...]] = {}

    def releases(self, name: str) -> tuple[Release, ...]:
        """Return every release, oldest version first, with pre-releases and yanked ones. Empty for an unknown name."""
        name = normalize(name)
        if name not in self._releases:
            by_version: dict[Version, dict[str, IndexFile]] = {}
            for file in self._files(name):
                if (version := _version_of(file.filename, name)) is not None:
                    same = by_version.setdefault(version, {})
                    if file.uploaded or file.filename not in same:
                        same[file.filename] = file
            ordered = sorted(by_version)
            self._releases[name] = tuple(Release(name, v, tuple(by_version[v].values())) for v in ordered)
        return self._releases[name]

    def fetched(self, name: str) -> tuple[Release, ...]:
        """Return the releases if they have been asked for already, and otherwise none."""
        return self._releases.get(normalize(name), ())

    def open_wheel(self, file: IndexFile) -> zipfile.ZipFile:
        """Open a wheel without downloading it: only its table of contents, and the members read, are fetched."""
        try:
            return zipfile.ZipFile(local_path(file.url) or RemoteFile(self._transport, file.url))
        except (zipfile.BadZipFile, OSError) as error:
            raise Unreachable(f"{file.filename} cannot be read: {error}") from None

    def _files(self, name: str) -> Iterator[IndexFile]:
        for index in self.sources.indexes:
            files = self._page(f"{index.rstrip('/')}/{name}/", "index.html")
            yield from files
            if files and not self.sources.merged_indexes:
                break
        for place in self.sources.find_links:
            folder = local_path(place)
            if folder and os.path.isdir(folder):
                yield from (IndexFile(path.name, path.as_uri()) for path in Path(folder).absolute().iterdir())
            else:
                yield from self._page(place, "")

    def _page(self, url: str, file_in_folder: str) -> list[IndexFile]:
        if path := local_path(url):
            file = Path(path, file_in_folder).absolute()
            page = Response(file.as_uri(), file.read_bytes()) if file.is_file() else None
        else:
            page = self._transport.get(url, _HEADERS)
        try:
            return [] if page is None else _from_json(page) if page.content_type == _JSON else _from_html(page)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Unreachable(f"{hide_url_credentials(url)} did not answer with a list of files") from None


def _version_of(filename: str, name: str) -> Version | None:
    """Return `None` for another project's file, and for what is neither a wheel nor an sdist."""
    if filename.endswith(".whl"):
        parts = filename.split("-")
        return parse_version(parts[1]) if len(parts) in (5, 6) and normalize(parts[0]) == name else None
    found = _SDIST.fullmatch(f"x{filename[len(name) :]}") if normalize(filename[: len(name)]) == name else None
    return parse_version(found[2]) if found and found[1] == "x" else None


def _day(upload_time: str | None) -> date | None:
    return date.fromisoformat(upload_time[:10]) if upload_time else None


def _absolute(page: Response, link: str) -> str:
    link = link.partition("#")[0]
    return link if link.startswith("https://") else urllib.parse.urljoin(page.url, link)


def _from_json(page: Response) -> list[IndexFile]:
    return [
        IndexFile(
            entry["filename"],
            _absolute(page, entry["url"]),
            _day(entry.get("upload-time")),
            entry.get("size"),
            entry.get("requires-python"),
            bool(entry.get("yanked")),
        )
        for entry in json.loads(page.body)["files"]
    ]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and dict(attrs).get("href"):
            self.links.append({name: value or "" for name, value in attrs})


def _from_html(page: Response) -> list[IndexFile]:
    parser = _Links()
    parser.feed(page.body.decode("utf-8", "replace"))
    files = []
    for link in parser.links:
        url = _absolute(page, link["href"])
        filename = urllib.parse.unquote(urllib.parse.urlsplit(url).path.rpartition("/")[2])
        uploaded, requires_python = _day(link.get("data-upload-time")), link.get("data-requires-python") or None
        files.append(IndexFile(filename, url, uploaded, None, requires_python, "data-yanked" in link))
    return files
