"""Packages in columns: `pip list`, `conda list`, and the like from uv, mamba, pixi and Poetry."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from envdoctor.model.packages import CondaRecord, Package
from envdoctor.parsers.listings.conda import add_conda_package, conda_package
from envdoctor.parsers.listings.facts import Facts, Rank
from envdoctor.parsers.listings.names import NAME, VERSION, distribution_name, is_well_known
from envdoctor.specs.versions import normalize, numbers
from envdoctor.util.records import frozen

_ROW = re.compile(rf"({NAME})(?: +\(!\))?(\s+)({VERSION}|[a-z]\w{{0,20}}(?=\s\s))((?:\s.*)?)")
_LEGACY_ROW = re.compile(rf"({NAME}) \(({VERSION})(?:, [^)]+)?\)")  # pip before 10
_HEADER = re.compile(r"(?:# *)?(?:Package|Name)\s+(?:Version|Installed)\b(.*)")
_COMMAND = re.compile(r"\b(?:(conda|mamba|pixi) list|pip[\d.]* list|poetry show)\b")
_CONDA_BUILD = re.compile(r"<pip>|(?=.*[a-z])[\w.+]*_\d+(?:_\w+)?|py\d+(?:_\w+)?")
_BUILD = re.compile(r"<pip>|[\w.+]+")
_PIP_TAIL = re.compile(r"(?:\d\w*)?\s*(?P<path>(?:/|~|[A-Za-z]:[\\/]).*?)?(?:\s+(?:pip|uv|conda))?")
_FILLER = re.compile(r"[-─=#.…|: ]*|\[?(?:WARNING|DEPRECATION|notice)\b.*|[-~][\w.-]* +\d\S*")


@frozen
class _Row:
    index: int
    name: str
    version: str
    tail: str
    aligned: bool


@dataclass
class _Table:
    kind: str | None = None  # what a header or a command announced: "pip", "conda" or "collect_env"
    described: bool = False  # more columns follow the version, with any text in them
    rows: list[_Row] = field(default_factory=list)


def read_tables(lines: Sequence[str], facts: Facts) -> list[str]:
    """Add the rows to `facts`, and return the lines with those blanked."""
    rest = list(lines)
    for table in _tables(lines):
        conda = table.kind in ("conda", "collect_env") or any(map(_has_conda_build, table.rows))
        found = list(_conda_rows(table) if conda else _pip_rows(table))
        foreign = table.kind == "collect_env" and _is_another_environment(found, lines)
        for row, package in found:
            rest[row.index] = ""
            if conda:
                add_conda_package(replace(package, active=not foreign), facts)
            else:
                facts.add_package(package, Rank.PIP)
    return rest


def _tables(lines: Sequence[str]) -> Iterator[_Table]:
    table = _Table()
    for index, raw in enumerate(lines):
        line = raw.strip()
        if line.startswith("|"):  # pasted as a Markdown table
            line = line.replace("|", "  ").strip()
        if line.startswith("[conda] "):
            line = line[8:]
            if table.kind != "collect_env":
                yield table
                table = _Table("collect_env")
        if header := _HEADER.fullmatch(line):
            yield table
            conda = "Channel" in header[1] or "Kind" in header[1] or line.startswith("#")
            table = _Table("conda" if conda else "pip", described="Latest" in header[1])
        elif row := _row(index, line):
            table.rows.append(row)
        elif not _FILLER.fullmatch(line) or (not line and table.rows and not _continues(lines, index)):
            yield table
            command = _COMMAND.search(line)
            table = _Table(command and ("conda" if command[1] else "pip"), described="poetry show" in line)
    yield table


def _row(index: int, line: str) -> _Row | None:
    if found := _ROW.fullmatch(line):
        return _Row(index, found[1], found[3], found[4].strip(), found[2] != " ")
    found = _LEGACY_ROW.fullmatch(line)
    return _Row(index, found[1], found[2], "", True) if found else None


def _continues(lines: Sequence[str], blank: int) -> bool:
    """Return whether the table goes on after a blank line: some pastes put one after every row."""
    row = _row(blank + 1, lines[blank + 1].strip()) if blank + 1 < len(lines) else None
    return row is not None and row.aligned and not lines[blank - 2].strip()


def _has_conda_build(row: _Row) -> bool:
    words = row.tail.split()
    return 0 < len(words) < 3 and row.version[0].isdigit() and bool(_CONDA_BUILD.fullmatch(words[0]))


def _conda_rows(table: _Table) -> Iterator[tuple[_Row, Package]]:
    for row in table.rows:
        words = row.tail.split()
        if "pypi" in words[2:4] or (words and words[-1].endswith(".whl")):  # pixi's "Kind" column
            yield row, Package(row.name, row.version)
        elif words and _BUILD.fullmatch(words[0]) and (len(words) < 3 or "conda" in words[1:4]):
            if row.aligned or len(words) == 1 or _has_conda_build(row) or is_well_known(row.name):
                channel = words[1] if len(words) == 2 else None
                yield row, conda_package(row.name, row.version, CondaRecord(words[0], channel))
        elif not words and row.aligned and row.version[0].isdigit():
            yield row, Package(row.name, row.version)


def _pip_rows(table: _Table) -> Iterator[tuple[_Row, Package]]:
    rows = [row for row in table.rows if row.version[0].isdigit()]
    announced = table.kind is not None
    # Figures come in columns too. Without a header, it accepts a package that everyone knows.
    if not announced and not any(row.aligned and _is_package(row) and "." in row.version for row in rows):
        return
    described = table.described or (len(rows) > 4 and all(" " in row.tail and row.aligned for row in rows))
    for row in rows:
        tail = _PIP_TAIL.fullmatch(row.tail)
        if not (tail or described) or normalize(row.name) in ("python", "cuda", "ubuntu", "pytorch"):
            continue
        if announced or (row.aligned and "." in row.version) or _is_package(row):
            yield row, Package(row.name, row.version)


def _is_package(row: _Row) -> bool:
    return is_well_known(row.name) and distribution_name(row.name) == normalize(row.name)


def _is_another_environment(found: list[tuple[_Row, Package]], lines: Sequence[str]) -> bool:
    """Return whether collect_env's conda rows are of another environment: in a venv, it lists conda's base."""
    pins = (line.split("] ", 1)[1].strip().partition("==") for line in lines if re.match(r"\s*\[pip3?\] ", line))
    by_pip = {normalize(name): numbers(version) for name, _, version in pins}
    shared = [package for _, package in found if package.key in by_pip]
    return bool(shared) and all(numbers(package.version) != by_pip[package.key] for package in shared)
