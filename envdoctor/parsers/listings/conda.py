"""conda's packages: `conda list --export` and `--explicit`, and environment files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envdoctor.data.conda_names import pip_name, renamed_distribution
from envdoctor.data.history import package_history
from envdoctor.model.packages import CondaRecord, Package
from envdoctor.model.system import Interpreter
from envdoctor.parsers.listings.facts import Facts, Rank
from envdoctor.parsers.listings.names import NAME, is_well_known
from envdoctor.parsers.listings.platforms import CONDA_PLATFORMS, system_of
from envdoctor.parsers.listings.requirements import (
    add_requirement,
    file_name,
    indexes_in,
    parse_requirement_line,
    public_url,
)
from envdoctor.parsers.listings.yaml import Scalar, parse_yaml
from envdoctor.specs.conda import parse_spec
from envdoctor.specs.versions import normalize, numbers

_PYTHON_BUILD = re.compile(r"(?<![a-z])(?:pypy|py)(?:\d|h|_|$)")
_EXPORTED = re.compile(rf"(?:- )?(?:(\S{{1,200}})::)?({NAME})==?(\d[\w.+!]*|[a-z]\w*)=([\w.+]+)")
_URL = re.compile(r"[a-z0-9]+://\S+\.(?:conda|tar\.bz2)(?:#\S*)?")
_HEADER = re.compile(r"# platform: (\S+)|(?:# packages in environment at|prefix:) (.+?):?")
_DEPENDENCIES = re.compile(r"(\s*)(?:(dependencies)|- pip):\s*(?:$|[#\[])")


class Item(NamedTuple):
    """One dependency in an environment file."""

    text: str
    line: int  # from 1
    for_pip: bool


def conda_package(name: str, version: str | None, record: CondaRecord) -> Package:
    """Return the package of a row. conda lists pip's packages too, with a build or channel such as `pypi`."""
    if record.build in ("pypi_0", "<pip>", "dev_0") or record.channel in ("pypi", "<develop>"):
        return Package(name, version, editable=record.build == "dev_0")
    key = normalize(name)
    is_python = _PYTHON_BUILD.search(record.build) if record.build else is_well_known(name)
    distribution = renamed_distribution(key) or (key if is_python and key != "python" else None)
    return Package(name, version, "conda", distribution, conda=record)


def add_conda_package(package: Package, facts: Facts) -> None:
    facts.add_package(package, Rank.CONDA if package.manager == "conda" else Rank.PIP)
    if package.active:
        facts.add_interpreter(Interpreter(kind="conda", manager="conda"))
    if package.conda and package.conda.subdir in CONDA_PLATFORMS:
        facts.add_system(system_of(CONDA_PLATFORMS[package.conda.subdir]))


def package_at(url: str) -> Package | None:
    """Return the package at a URL that ends in CHANNEL/SUBDIR/NAME-VERSION-BUILD.conda."""
    parts = re.sub(r"\.(?:conda|tar\.bz2)$", "", file_name(url)).rsplit("-", 2)
    folders = url.split("#")[0].split("/")
    if len(parts) != 3 or len(folders) < 3:
        return None
    channel = folders[-3] if "@" not in folders[-3] else None
    return conda_package(parts[0], parts[1], CondaRecord(parts[2], channel, folders[-2]))


def read_conda(lines: Sequence[str], facts: Facts) -> list[str]:
    """Add conda's packages to `facts`. Return the lines with those blanked, so that pip's parser skips them."""
    rest = _read_environment_files(lines, facts)
    for index, raw in enumerate(rest):
        line = raw.strip()
        package = None
        if exported := _EXPORTED.fullmatch(line):
            channel, name, version, build = exported.groups()
            if "." in version or "_" in build or name.startswith("_"):  # not `a=1=b`
                package = conda_package(name, version, _record(build, channel))
        elif _URL.fullmatch(line):
            package = package_at(line)
        elif header := _HEADER.fullmatch(line):
            if header[1] in CONDA_PLATFORMS:
                facts.add_system(system_of(CONDA_PLATFORMS[header[1]]))
            elif header[2] and (line.startswith("#") or facts.interpreter.kind):
                facts.add_interpreter(Interpreter(prefix=header[2], kind="conda"))
        if package:
            add_conda_package(package, facts)
            rest[index] = ""
    return rest


def environment_items(lines: Sequence[str]) -> Iterator[Item]:
    """Yield the dependencies of each environment file in a text. A paste may start at `- pip:`."""
    start = 0
    while start < len(lines):
        end = start + 1
        if found := _DEPENDENCIES.match(lines[start]):
            while end < len(lines) and _continues_list(lines[end], len(found[1])):
                end += 1
            head = [] if found[2] else ["dependencies:"]
            block = [*head, lines[start].lstrip(), *(line.removeprefix(found[1]) for line in lines[start + 1 : end])]
            yield from _items(parse_yaml(block).get("dependencies"), start - len(head))
        start = end


def _continues_list(line: str, margin: int) -> bool:
    return line.lstrip()[:1] in ("", "-", "#", ".", "]") or _indent(line) > margin


def _items(dependencies: object, offset: int, for_pip: bool = False) -> Iterator[Item]:
    for item in dependencies if isinstance(dependencies, list) else ():
        if isinstance(item, Scalar):
            yield Item(str(item), item.line + offset, for_pip)
        elif isinstance(item, dict) and "pip" in item:
            yield from _items(item["pip"], offset, for_pip=True)
            for_pip = item["pip"] is None  # a paste has lost its indentation, so the items that follow are pip's


def _read_environment_files(lines: Sequence[str], facts: Facts) -> list[str]:
    rest = list(lines)
    for item in environment_items(lines):
        facts.format = "environment.yml"
        text = " ".join(item.text.split())
        if not item.for_pip and (package := package_of_spec(text)):
            add_conda_package(package, facts)
        elif item.for_pip and (parsed := parse_requirement_line(text)):
            add_requirement(*parsed, facts)
        elif text.startswith("-") and not text.startswith(("-e", "--editable")):
            facts.indexes += indexes_in(text)
        else:
            facts.skip(f"{public_url(text)[:60]}: not checked, as it names no package and version")
            continue
        rest[item.line - 1] = ""
    return rest


def package_of_spec(spec: str) -> Package | None:
    """Parse a match spec: `numpy`, `numpy>=1.20`, `pytorch::pytorch=2.1.0=py3.10_0`, `numpy 1.26.4 py311_0`."""
    found, channel = parse_spec(spec), spec.rpartition("::")[0] or None
    if found is None or not (found.build or re.match(r"[=<>~!]*[\d*]|$", found.version)):
        return None
    name, exact = found.name, re.fullmatch(r"(=?=?)(\w[\w.+!]*)", found.version)
    # To conda, `=2` means any 2.x. That matters where the history can tell which release it would take.
    parts = len(numbers(exact[2])) if exact and exact[1] == "=" and not found.build else 3
    is_series = parts < 3 and name != "python" and package_history(pip_name(name) if parts == 1 else normalize(name))
    if exact and not is_series:
        return conda_package(name, exact[2], _record(None if "*" in found.build else found.build or None, channel))
    constraint = found.pep440() or found.version or None
    return replace(conda_package(name, None, _record(None, channel)), constraint=constraint)


def _record(build: str | None, channel: str | None) -> CondaRecord:
    name, _, subdir = (channel or "").rpartition("/")
    if subdir in CONDA_PLATFORMS or subdir == "noarch":
        return CondaRecord(build, name, subdir)
    return CondaRecord(build, channel)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
