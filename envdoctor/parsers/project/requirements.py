"""Requirements and constraints files, with their includes and index lines, and conda's environment.yml.

https://pip.pypa.io/en/stable/reference/requirements-file-format/
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.conda_names import pip_name
from envdoctor.model.location import Location
from envdoctor.model.project import ProjectRequirement
from envdoctor.parsers.listings.conda import environment_items
from envdoctor.parsers.listings.requirements import indexes_in, options_in, parse_requirement_line, points_to_location
from envdoctor.parsers.project.builder import Builder, Kind
from envdoctor.parsers.project.origins import Address
from envdoctor.specs.conda import parse_spec
from envdoctor.specs.versions import normalize

MAX_INCLUDES = 100

_COMMENT = re.compile(r"(?:^|\s)#.*")
_CONDA_EXPORT = re.compile(r"[\w.-]+=[^=\s]+=\S+")
_HASH = re.compile(r"\s--hash[= ]\s*(\w+:\w+)")
_OWN_OPTIONS = re.compile(r"\s+--?[a-zA-Z]")
_EDITABLE = re.compile(r"-e\s*|--editable[ =]\s*")
_ADDRESS = re.compile(r"""(?:([\w.-]+)(?:\[([^\]]*)\])?\s*@\s*(?=[\w+]+:/|[./]))?["']?(.*?)["']?(?:\[([\w ,.-]*)\])?""")
_INCLUDES: dict[str, Kind] = {"requirement": "requirement", "constraint": "constraint"}


def read_requirements(
    builder: Builder, text: str, path: str | None = None, group: str | None = None, kind: Kind = "requirement"
) -> None:
    path = path or builder.file.path
    builder.included.add((path, kind, group))
    for number, line in _logical_lines(text):
        add_line(builder, line, Location(path, number), group, kind)


def read_environment(builder: Builder, text: str) -> None:
    builder.file = replace(builder.file, tool="conda")
    for item in environment_items(text.split("\n")):
        (add_line if item.for_pip else add_conda_spec)(builder, item.text, Location(builder.file.path, item.line), None)


def add_line(builder: Builder, line: str, location: Location, group: str | None, kind: Kind = "requirement") -> None:
    """Add one logical line: a requirement, a URL or a path, or an option."""
    option, value = next(options_in(line), ("", ""))
    if option in _INCLUDES:
        include(builder, value, location, group, _INCLUDES[option])
    elif line.startswith("-") and not _EDITABLE.match(line):
        builder.indexes += indexes_in(line)
        builder.origins.options += ((name, value, location) for name, value in options_in(line))
    elif _EDITABLE.match(line) or points_to_location(_OWN_OPTIONS.split(line)[0].partition(";")[0].strip()):
        if kind == "requirement" and not group:
            builder.origins.addresses.append(_address(line, location))
        # A folder or a repository has a name only if `#egg=` or the file name gives one.
        if parsed := parse_requirement_line(line):
            package, marker = parsed
            specifier = f"=={package.version}" if package.version else ""
            builder.requirements.append(
                ProjectRequirement(package.key, location, specifier, kind, (), marker or "", group, package.url)
            )
    elif _CONDA_EXPORT.fullmatch(line):  # `conda list --export > requirements.txt` is common
        builder.file = replace(builder.file, tool="conda")
        add_conda_spec(builder, line, location, group)
    else:
        requirement = _OWN_OPTIONS.split(line)[0]
        builder.add(requirement, location, group, kind, _HASH.findall(line))
        own = options_in(line[len(requirement) :])
        builder.origins.options += ((name, value, location) for name, value in own if name != "hash")


def _address(line: str, location: Location) -> Address:
    editable = _EDITABLE.match(line)
    written = _OWN_OPTIONS.split(line[editable.end() if editable else 0 :])[0]
    written, *marker = re.split(r";(?=\s)|\s;" if "://" in written else ";", written, maxsplit=1)
    found = _ADDRESS.fullmatch(written.strip())
    name, own_extras, url, extras = found.groups() if found else (None, None, written, None)
    url = re.sub(r"#egg=[^&]*$|(?<=#)egg=[^&]*&|&egg=[^&]*", "", url)  # the build says the name, and may differ
    names = tuple(map(normalize, (own_extras or extras or "").replace(",", " ").split()))
    hashes = tuple(_HASH.findall(line))
    return Address(url, location, name and normalize(name), names, "".join(marker).strip(), bool(editable), hashes)


def add_conda_spec(builder: Builder, text: str, location: Location, group: str | None = None) -> None:
    spec = parse_spec(text)
    if spec is None:
        builder.skip(location, "is not a valid conda package specification", group)
    elif spec.name == "python":
        builder.set_python(spec.pep440(), location.line)
    else:
        # The build string is left out: it fits one platform only, and a file is often used on others.
        conda = None if spec.build == "pypi_0" else str(spec._replace(build=""))
        requirement = ProjectRequirement(pip_name(spec.name), location, spec.pep440(), group=group, conda=conda)
        builder.requirements.append(requirement)


def include(builder: Builder, name: str, location: Location, group: str | None, kind: Kind = "requirement") -> None:
    """Read the requirements file `name`, which is relative to the file that names it."""
    name = name.removeprefix("file://").removeprefix("file:").replace("\\", "/")
    path = posixpath.normpath(posixpath.join(posixpath.dirname(location.path), name))
    if "://" in name:
        builder.skip(location, "includes a URL, which was not fetched", group, include=True)
    elif len(builder.included) > MAX_INCLUDES:
        builder.skip(location, f"includes {path}, past the limit of {MAX_INCLUDES} files", group, include=True)
    elif (path, kind, group) not in builder.included:
        try:
            read_requirements(builder, builder.read(path), path, group, kind)
        except OSError as error:
            builder.skip(location, f"includes {path}, which was not read: {error.strerror}", group, include=True)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines with continuations joined and comments removed, each with the number of its first line."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            parts.append(line[:-1])
            continue
        last = f" {line}" if line.startswith("#") else line
        if joined := _COMMENT.sub("", "".join([*parts, last])).strip():
            yield number - len(parts), joined
        parts = []
