"""A project's own files: requirements, pyproject.toml, setup.cfg, environment.yml, Pipfile and the lock files."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable

from envdoctor.model.files import FileView
from envdoctor.model.project import ProjectFile, ProjectFormat
from envdoctor.parsers.project.builder import Builder, Reader
from envdoctor.parsers.project.origins import Origins
from envdoctor.parsers.project.pyproject import read_pipfile, read_pyproject, read_script
from envdoctor.parsers.project.requirements import read_environment, read_requirements
from envdoctor.parsers.project.setuptools import read_setup_cfg, read_setup_py
from envdoctor.util.encoding import decode_text

MAX_BYTES = 32 * 1024 * 1024

_READERS: dict[ProjectFormat, Callable[[Builder, str], None]] = {
    "requirements": read_requirements,
    "pyproject": read_pyproject,
    "setup.cfg": read_setup_cfg,
    "setup.py": read_setup_py,
    "environment.yml": read_environment,
    "Pipfile": read_pipfile,
    "script": read_script,
}
_SECTIONS: dict[ProjectFormat, str] = {
    "pyproject": r"project|tool\.poetry(?:\.dependencies)?|dependency-groups",
    "setup.cfg": "options",
    "Pipfile": "packages",
}


def read_project_file(path: str, format: ProjectFormat, text: str, read: Reader) -> ProjectFile:
    """Parse a project file and those that it includes. Raises `InputError` if its own syntax is invalid."""
    return read_with_origins(path, format, text, read)[0]


def read_with_origins(path: str, format: ProjectFormat, text: str, read: Reader) -> tuple[ProjectFile, Origins]:
    """Like `read_project_file`, for an installer: also return where the packages come from."""
    builder = Builder(ProjectFile(path, format), read)
    _READERS[format](builder, text)
    return builder.build(), builder.origins


def read_project_text(view: FileView, path: str) -> str:
    """Return the text of a project file. Raises `OSError`."""
    data = view.read(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise OSError(errno.EFBIG, f"it is larger than {MAX_BYTES >> 20} MB")
    text = decode_text(data)
    if text is None:
        raise OSError(errno.EILSEQ, "it is not a text file")
    return text


def format_by_sections(text: str) -> ProjectFormat | None:
    """Return the format of a TOML or INI file that declares requirements."""
    return next((name for name, section in _SECTIONS.items() if re.search(rf"^\[(?:{section})\]", text, re.M)), None)
