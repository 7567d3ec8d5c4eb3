"""Where packages come from: the user's configuration, with what the project's files say on top."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from envdoctor.data.frameworks import torch_family
from envdoctor.data.requirements import marker_values
from envdoctor.fix.resolve.configuration import is_set, pip_settings, uv_indexes, uv_settings
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.system import Interpreter
from envdoctor.parsers.listings.requirements import public_url
from envdoctor.parsers.listings.values import Table
from envdoctor.parsers.project.origins import NamedIndex, Origins
from envdoctor.specs.markers import evaluate
from envdoctor.specs.versions import normalize, satisfies
from envdoctor.util.records import frozen

# The options of a requirements file that are followed, or that change nothing here. Any other is refused.
OPTIONS = (
    *("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "pre", "require-hashes"),
    *("no-binary", "only-binary", "prefer-binary", "use-feature"),
)


@frozen
class Declared:
    """What one of the project's files says of where packages come from."""

    path: str
    origins: Origins
    asked: bool = False  # the user named the file, to have it installed
    extras: tuple[str, ...] = ()  # with these


@dataclass
class Sources:
    """Its URLs hold logins, and are for installers alone."""

    pip: Mapping[str, str] = field(default_factory=dict)  # pip's own settings
    uv: Table = field(default_factory=dict)  # uv's
    known_to_uv: tuple[NamedIndex, ...] = ()  # the indexes that uv finds by itself
    project: str | None = None  # the folder whose settings uv is to read, if not the current one
    main: NamedIndex | None = None  # None: the installer's default
    first: list[NamedIndex] = field(default_factory=list)  # the first of these that has a name alone serves it
    extra: list[str] = field(default_factory=list)  # --extra-index-url
    merged: bool = False  # pip's rule, by which those count alike with the main index
    find_links: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # by package: the only files that a lock allows
    no_index: bool = False
    assigned: dict[str, NamedIndex] = field(default_factory=dict)  # by package: its only index
    hashes: dict[str, list[tuple[str, Sequence[str]]]] = field(default_factory=dict)  # by package: with the version
    hashed: bool = False  # a file that is to be installed has hashes, so pip wants them for every package
    options: list[tuple[str, str]] = field(default_factory=list)  # of the project's requirements files
    prefers_pip: bool = False  # pip manages the environment, and uv could not follow its settings

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]

    def names(self, option: str) -> set[str]:
        """Return the packages of `no-binary` or `only-binary`, without `:all:` and `:none:`."""
        return {normalize(name) for value in self.values(option) for name in value.split(",") if ":" not in name}

    def hashes_of(self, name: str, version: str | None) -> list[str]:
        """Return the hashes that the project allows for a release. None at all means that it does not say."""
        entries = self.hashes.get(name, ())
        return [one for own, hashes in entries if not own or satisfies(version, f"=={own}") for one in hashes]

    @property
    def constraints(self) -> list[str]:
        return [*self.pip.get("constraint", "").split(), *os.environ.get("UV_CONSTRAINT", "").split()]

    @property
    def urls_known_to_uv(self) -> set[str]:
        return {index.url for index in self.known_to_uv}

    def serves(self, framework_index: str) -> bool:
        """Return whether the user has configured this index of a framework's builds, or a mirror of it."""
        urls = [*self.extra, *(index.url for index in (*self.first, *self.assigned.values(), self.main) if index)]
        return any(url.rstrip("/").endswith(framework_index[framework_index.rindex("/") :]) for url in urls)


def read_sources(snapshot: Snapshot, files: Sequence[Declared] = ()) -> Sources:
    """Read the configuration for an environment. Of two files, the later one wins."""
    project = next((os.path.dirname(one.path) for one in reversed(files) if _has_uv_settings(one.path)), None)
    pip, uv = pip_settings(snapshot.interpreter.prefix), uv_settings(project or ".")
    sources = Sources(pip, uv, tuple(uv_indexes(uv)), project or None)
    for file in files:
        _add_file(sources, file, marker_values(snapshot))
    _add_configuration(sources, snapshot.interpreter)
    return sources


def located(place: str, folder: str) -> str:
    """Return a URL or a path of a file as a URL, with `${VARIABLE}` expanded as pip and uv do."""
    place = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), place)
    if re.match(r"[\w+]+://", place):
        return place
    path, mark, fragment = re.sub("^file:", "", place).partition("#")
    return Path(os.path.abspath(os.path.join(folder, os.path.expanduser(path)))).as_uri() + mark + fragment


def _has_uv_settings(path: str) -> bool:
    return os.path.basename(path) in ("pyproject.toml", "uv.lock")


def _add_file(sources: Sources, file: Declared, markers: Mapping[str, str]) -> None:
    origins, folder = file.origins, os.path.dirname(file.path)
    for name, value, location in origins.options:
        if name == "find-links":  # pip looks beside the file first
            beside = os.path.dirname(location.path)
            value = located(value, beside if os.path.exists(os.path.join(beside, value)) else ".")
        elif name.endswith("index-url"):
            value = located(value, ".")
        # A fix needs a framework's own index only for that framework, and then names it.
        if file.asked or not value.startswith(torch_family().index):
            sources.options.append((name, value))

    def placed(index: NamedIndex) -> NamedIndex:
        """A lock has neither the name nor the login of an index, which the configuration has."""
        url = located(index.url, folder)
        urls = [*sources.pip.get("index-url", "").split(), *sources.pip.get("extra-index-url", "").split()]
        known = (*sources.known_to_uv, *map(NamedIndex, urls)) if not index.name else ()
        same = next((one for one in known if public_url(one.url).rstrip("/") == url.rstrip("/")), None)
        return replace(index, url=same.url, name=same.name) if same else replace(index, url=url)

    for index in map(placed, origins.indexes):
        if index.default:
            sources.main = index
        elif not index.explicit:
            sources.first.append(index)
    for one in origins.assignments:
        if evaluate(one.marker, markers) is not False and (not one.extra or normalize(one.extra) in file.extras):
            sources.assigned[one.package] = placed(one.index)
    for (name, version), hashes in origins.hashes.items():
        sources.hashes.setdefault(name, []).append((version, hashes))
    sources.files |= {name: [located(place, folder) for place in places] for name, places in origins.files.items()}
    sources.hashed |= file.asked and any(origins.hashes.values()) and not file.path.endswith((".lock", ".toml"))


def _add_configuration(sources: Sources, interpreter: Interpreter) -> None:
    pip, of_pip = sources.pip, bool(interpreter.has_pip) and interpreter.manager != "uv"
    pip_main = NamedIndex(pip["index-url"]) if "index-url" in pip else None
    pip_extra = pip.get("extra-index-url", "").split()
    uv_main = next((index for index in sources.known_to_uv if index.default), None)
    own = {index.name or index.url for index in sources.first}
    uv_first = [i for i in sources.known_to_uv if not (i.default or i.explicit) and (i.name or i.url) not in own]
    disagree = bool(pip_main or pip_extra) and any(index.url not in pip_extra for index in uv_first)
    sources.prefers_pip = of_pip and not sources.first and (disagree or pip.get("keyring-provider") == "import")
    if not sources.prefers_pip:
        sources.first += uv_first
    if lines := sources.values("index-url"):  # pip takes the last, in place of all that it has been told before
        sources.main, pip_extra = NamedIndex(lines[-1]), []
    sources.main = sources.main or (pip_main or uv_main if of_pip else uv_main or pip_main)
    written = sources.values("extra-index-url")
    sources.extra = [*written, *(() if sources.first else pip_extra)]
    # By uv's rule, a framework's index would hide all but its own few releases of NumPy and the like.
    by_pips_rule = of_pip or all(url.startswith(torch_family().index) for url in written)
    sources.merged = bool(sources.extra) and by_pips_rule and not sources.first
    sources.find_links = [*(located(p, ".") for p in pip.get("find-links", "").split()), *sources.values("find-links")]
    sources.no_index = bool(sources.values("no-index")) or any(
        map(is_set, (pip.get("no-index"), sources.uv.get("no-index")))
    )
