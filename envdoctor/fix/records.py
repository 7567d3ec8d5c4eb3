"""The installers' own records of an environment: which files belong to which installed package."""

from __future__ import annotations

import contextlib
import csv
import glob
import json
import os
from collections.abc import Iterable, Iterator

from envdoctor.fix import trees
from envdoctor.specs.versions import normalize, parse_version
from envdoctor.util.records import frozen

_SITES = ("Lib/site-packages",) if os.name == "nt" else ("lib/*/site-packages", "lib64/*/site-packages")


@frozen
class Record:
    """A package's metadata: a dist-info or egg-info folder, an egg-link, or a file in conda-meta."""

    prefix: str
    path: str  # relative to the prefix, as are the paths of its files
    name: str
    version: str | None

    def has_version(self, version: str | None) -> bool:
        return version is not None and (parse_version(self.version) or self.version) == (
            parse_version(version) or version
        )

    def files(self) -> dict[str, str]:
        """Return its files, each with its hash as RECORD spells it or "". A half-written record gives what it has."""
        site, name = os.path.split(self.path)
        found = dict.fromkeys(self._under(site, [name]), "")
        with contextlib.suppress(OSError, ValueError, csv.Error):
            found |= {os.path.normpath(path): digest for path, digest in self._listed(site)}
        return {path: found[path] for path in found if not path.startswith(os.pardir) and not os.path.isabs(path)}

    def _listed(self, site: str) -> Iterable[tuple[str, str]]:
        if self.path.endswith(".json"):
            return [(path, "") for path in json.loads("\n".join(self._lines(""))).get("files", ())]
        if self.path.endswith(".dist-info"):
            return [(os.path.join(site, row[0]), "".join(row[1:2])) for row in csv.reader(self._lines("RECORD")) if row]
        if os.path.exists(os.path.join(self.prefix, self.path, "installed-files.txt")):
            return [(os.path.join(self.path, line), "") for line in self._lines("installed-files.txt")]
        tops = [name + suffix for name in self._lines("top_level.txt") for suffix in ("", ".py")]  # as pip removes it
        return [(path, "") for path in self._under(site, tops)]

    def _lines(self, name: str) -> list[str]:
        with open(os.path.normpath(os.path.join(self.prefix, self.path, name)), "rb") as file:
            return os.fsdecode(file.read()).splitlines()

    def _under(self, site: str, names: Iterable[str]) -> Iterator[str]:
        tree = trees.list_tree(os.path.join(self.prefix, site), names)
        return (os.path.join(site, path) for path, kind in tree.items() if kind != "folder")


def records_in(prefix: str) -> Iterator[Record]:
    """Yield every record under a prefix. Where lib64 is a link to lib, only by the latter name."""
    sites = [path for pattern in (*_SITES, "conda-meta") for path in sorted(glob.glob(pattern, root_dir=prefix))]
    spellings = {os.path.realpath(os.path.join(prefix, site)): site for site in reversed(sites)}
    for site in map(os.path.normpath, spellings.values()):
        for entry in os.listdir(os.path.join(prefix, site)):
            stem, _, suffix = entry.rpartition(".")
            if suffix in ("dist-info", "egg-info", "egg-link") or (site, suffix) == ("conda-meta", "json"):
                name, version, *_ = [*(stem.rsplit("-", 2) if suffix == "json" else stem.split("-")), ""]
                yield Record(prefix, os.path.join(site, entry), normalize(name), version or None)
