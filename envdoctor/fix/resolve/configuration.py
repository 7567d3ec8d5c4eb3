"""The user's configuration of pip and of uv. Neither reads the other's, so each is told what only the other knows.

https://pip.pypa.io/en/stable/topics/configuration/
https://docs.astral.sh/uv/concepts/configuration-files/
"""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from envdoctor.parsers.listings.values import Table, table, tables, text, texts
from envdoctor.parsers.project.origins import NamedIndex
from envdoctor.util.errors import InputError
from envdoctor.util.toml import parse_toml


def is_set(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on", "y", "t")


def pip_settings(prefix: str | None) -> dict[str, str]:
    """Return the options of `pip install`. Later files win, `[install]` wins over `[global]`, and variables win."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files(prefix):
        parser = configparser.RawConfigParser()
        try:
            parser.read(path)
        except (configparser.Error, UnicodeDecodeError) as error:
            raise InputError(f"{path}: pip's configuration cannot be read ({type(error).__name__})") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {key.removeprefix("--").replace("_", "-"): value for key, value in parser.items(name)}
    given = {name[4:].lower().replace("_", "-"): value for name, value in os.environ.items() if name[:4] == "PIP_"}
    for name in ("target", "prefix", "root", "python"):  # an installer is not given these variables
        given.pop(name, None)
    return {key: value for part in (*sections.values(), given) for key, value in part.items() if value}


def uv_settings(folder: str) -> Table:
    """Return the settings of `uv pip` in a folder. The nearer file wins, and lists are joined."""
    settings: dict[str, object] = {}
    for file in _uv_files(folder):
        for key, value in (*table(file, "pip").items(), *file.items()):
            earlier = settings.setdefault(key, value)
            if earlier is not value and isinstance(earlier, list) and isinstance(value, list):
                settings[key] = [*earlier, *value]
    return settings


def uv_indexes(settings: Table) -> Iterator[NamedIndex]:
    """Yield the indexes of uv's variables and settings, the one that wins first."""
    for variable in ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_URL"):
        for word in os.environ.get(variable, "").split():
            name, _, url = word.partition("=") if "=" in word.partition(":")[0] else ("", "", word)
            yield NamedIndex(url, name, default=variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
    for index in tables(settings, "index"):
        explicit, default = (index.get(key) is True for key in ("explicit", "default"))
        yield NamedIndex(text(index, "url") or "", text(index, "name") or "", explicit, default)
    yield from map(NamedIndex, texts(settings, "extra-index-url"))
    yield from (NamedIndex(url, default=True) for url in texts(settings, "index-url"))


def _pip_files(prefix: str | None) -> Iterator[str]:
    variables = os.environ
    named = variables.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    system, user = _folders("pip")
    home = os.path.expanduser("~")
    if os.name == "nt":
        user.insert(0, os.path.join(home, "pip"))
    else:
        system, user = [*system, "/etc"], [f"{home}/.pip", *user]
    if sys.platform == "darwin":
        system.append("/Library/Application Support/pip")
        user.append(f"{home}/Library/Application Support/pip")
    folders = [*system, *(() if named and os.path.exists(named) else user), *filter(None, [prefix])]
    yield from (os.path.join(folder, "pip.ini" if os.name == "nt" else "pip.conf") for folder in folders)
    yield from filter(None, [named])


def _uv_files(folder: str) -> list[Table]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [_uv_table(Path(named))]
    if is_set(os.environ.get("UV_NO_CONFIG")):
        return []
    start = Path(folder).absolute()
    near = (place / name for place in (start, *start.parents) for name in ("uv.toml", "pyproject.toml"))
    system, user = ([Path(place, "uv.toml") for place in places] for places in _folders("uv"))
    return [next(filter(None, map(_uv_table, paths)), {}) for paths in (near, user, [*system, Path("/etc/uv/uv.toml")])]


def _uv_table(path: Path) -> Table:
    try:
        document = parse_toml(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}  # uv will say what is wrong with it
    return table(table(document, "tool"), "uv") if path.name == "pyproject.toml" else document


def _folders(tool: str) -> tuple[list[str], list[str]]:
    """Return a tool's folders of configuration: the system's, and the user's."""
    get, home = os.environ.get, os.path.expanduser("~")
    if os.name == "nt":
        return [os.path.join(get("PROGRAMDATA", "C:\\ProgramData"), tool)], [os.path.join(get("APPDATA", home), tool)]
    system = [f"{folder}/{tool}" for folder in (get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    return system, [f"{get('XDG_CONFIG_HOME') or home + '/.config'}/{tool}"]
