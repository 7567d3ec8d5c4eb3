"""Where packages come from: the user's configuration of pip and uv, as one record.

uv does not read pip's configuration, and pip does not read uv's, so each is told what the other knows.
https://pip.pypa.io/en/stable/topics/configuration/
"""

from __future__ import annotations

import configparser
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from datetime import date

from envdoctor.util.child import run_child
from envdoctor.util.credentials import hide_url_credentials
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen
from envdoctor.util.text import unique

_ASK_SECONDS = 60
_TRUE = ("1", "true", "yes", "on", "y", "t")
_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")


@frozen
class Sources:
    index: str | None = None  # the main index; None with `no-index`
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()  # paths of constraints files
    certificates: str | None = None  # a bundle of certificate authorities
    client_certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()  # their certificates are not verified
    proxy: str | None = None
    exclude_newer: date | None = None  # uv's limit on upload times, where it is a date
    offline: bool = False
    merged_indexes: bool = False  # pip's rule: all indexes count alike. uv's: the first that has the name wins
    known_to_uv: tuple[str, ...] = ()  # those of the addresses that uv's own configuration names

    @property
    def indexes(self) -> tuple[str, ...]:
        return (*self.extra_indexes, self.index) if self.index else ()


def find_uv() -> str | None:
    """Return uv from PATH, or the one that the extra `envdoctor[fix]` installed beside us."""
    return shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts"))


def read_sources(prefix: str | None = None, python: str = sys.executable, *, prefer_uv: bool = False) -> Sources:
    """Read the configuration that applies to the environment at `prefix`.

    If both tools name a main index, `prefer_uv` decides. If neither does, it is the installer's own default.
    """
    variables = os.environ
    pip = _pip_settings(prefix, variables)
    uv = find_uv()
    of_uv = _ask_uv(uv, variables) if uv else {}
    index = pip.get("index-url")
    if uv and (index is None or (prefer_uv and of_uv.get("index-url") != _uv_default(uv))):
        index = next(iter(of_uv.get("index-url", ())), None)
    elif index is None:
        index = _pip_default(python)
    pip_extra = pip.get("extra-index-url", "").split()
    return Sources(
        index=None if pip.get("no-index", "").lower() in _TRUE else index,
        extra_indexes=unique([*of_uv.get("extra-index-url", ()), *pip_extra]),
        find_links=unique([*of_uv.get("find-links", ()), *map(os.path.expanduser, pip.get("find-links", "").split())]),
        constraints=unique([*pip.get("constraint", "").split(), *variables.get("UV_CONSTRAINT", "").split()]),
        certificates=pip.get("cert") or variables.get("SSL_CERT_FILE") or variables.get("REQUESTS_CA_BUNDLE"),
        client_certificate=pip.get("client-cert") or variables.get("SSL_CLIENT_CERT"),
        trusted_hosts=unique([*pip.get("trusted-host", "").split(), *variables.get("UV_INSECURE_HOST", "").split()]),
        proxy=pip.get("proxy"),
        exclude_newer=_day(variables.get("UV_EXCLUDE_NEWER", "")),
        offline=variables.get("UV_OFFLINE", "").lower() in _TRUE,
        merged_indexes=bool(pip_extra) and not of_uv.get("extra-index-url"),
        known_to_uv=tuple(url for urls in of_uv.values() for url in urls),
    )


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text[:10])
    except ValueError:
        return None


def _pip_settings(prefix: str | None, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the options of `pip install`. Later files win, `[install]` wins over `[global]`, and variables win."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files(prefix, variables):
        parser = configparser.RawConfigParser()
        try:
            parser.read(path)
        except (configparser.Error, UnicodeDecodeError) as error:
            raise InputError(f"{path}: pip's configuration cannot be read ({type(error).__name__})") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {key.removeprefix("--").replace("_", "-"): value for key, value in parser.items(name)}
    given = {name[4:].lower().replace("_", "-"): value for name, value in variables.items() if name.startswith("PIP_")}
    return {key: value for part in (*sections.values(), given) for key, value in part.items() if value}


def _pip_files(prefix: str | None, variables: Mapping[str, str]) -> Iterator[str]:
    named = variables.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    home = os.path.expanduser("~")
    if os.name == "nt":
        name = "pip.ini"
        system = [os.path.join(variables.get("PROGRAMDATA", "C:\\ProgramData"), "pip")]
        user = [os.path.join(home, "pip"), os.path.join(variables.get("APPDATA", home), "pip")]
    else:
        name = "pip.conf"
        system = [*(f"{folder}/pip" for folder in (variables.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")), "/etc"]
        user = [f"{home}/.pip", f"{variables.get('XDG_CONFIG_HOME') or home + '/.config'}/pip"]
        if sys.platform == "darwin":
            system.append("/Library/Application Support/pip")
            user.append(f"{home}/Library/Application Support/pip")
    folders = [*system, *(() if named and os.path.exists(named) else user), *filter(None, [prefix])]
    yield from (os.path.join(folder, name) for folder in folders)
    yield from filter(None, [named])


def _ask_uv(uv: str, variables: Mapping[str, str], *options: str) -> dict[str, list[str]]:
    """Return uv's indexes by option name. It prints them at the top of a resolution, here of nothing."""
    emit = ["--emit-index-url", "--emit-find-links", "--no-header", "--python", sys.executable]
    local = {name: value for name, value in variables.items() if name not in ("UV_CONSTRAINT", "UV_OVERRIDE")}
    done = run_child([uv, "pip", "compile", "-", "--offline", *emit, *options], _ASK_SECONDS, local)
    if done.status != 0:
        raise InputError(f"uv cannot read its configuration: {hide_url_credentials(' '.join(done.stderr.split()))}")
    found: dict[str, list[str]] = {}
    for option, value in re.findall(r"^--([a-z-]+) (.+)$", done.stdout, re.MULTILINE):
        found.setdefault(option, []).append(value.strip())
    return found


def _uv_default(uv: str) -> list[str] | None:
    variables = {name: value for name, value in os.environ.items() if name not in _UV_INDEX_VARIABLES}
    return _ask_uv(uv, variables, "--no-config").get("index-url")


def _pip_default(python: str) -> str | None:
    """Return the index that pip's help names as its default."""
    for candidate in unique([python, sys.executable]):
        text = run_child([candidate, "-I", "-m", "pip", "download", "--help"], _ASK_SECONDS).stdout
        if found := re.search(r"--index-url <url>[^(]*\(default\s+(\S+?)\)", text):
            return found[1]
    raise InputError("neither uv nor pip was found; install uv, or envdoctor with its extra [fix]")
