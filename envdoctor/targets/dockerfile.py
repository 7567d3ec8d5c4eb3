"""A Dockerfile as the target, with the folder that it is built from."""

from __future__ import annotations

import os
from collections.abc import Sequence
from glob import escape, glob
from itertools import pairwise

from envdoctor.model.location import Location
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.dockerfile import read_dockerfile
from envdoctor.parsers.dockerfile.files import Context, Text
from envdoctor.parsers.dockerfile.syntax import instructions
from envdoctor.parsers.project import read_project_text
from envdoctor.targets.images.platforms import DEFAULT_PLATFORM, parse_platform
from envdoctor.targets.local import LocalView
from envdoctor.targets.options import TargetOptions
from envdoctor.util.errors import InputError
from envdoctor.util.folders import repository_root


def open_dockerfile(target: str, text: str, options: TargetOptions) -> Snapshot:
    platform = parse_platform(options.platform or DEFAULT_PLATFORM)
    if options.build.context and not os.path.isdir(options.build.context):
        raise InputError(f"--context {options.build.context}: not a folder")
    # A paste may be a stranger's, and must not choose which of this machine's files are read.
    folder = options.build.context or (None if target == "-" else _likely_context(target, text))
    return read_dockerfile(
        "stdin" if target == "-" else target.replace(os.sep, "/"),
        text,
        _context(folder),
        arguments=_build_arguments(options.build.arguments),
        target=options.build.stage,
        architecture=platform.architecture,
        python=options.python,
    )


def _build_arguments(words: Sequence[str]) -> dict[str, str]:
    """As in `docker build`, a name alone takes its value from this shell, if it has one."""
    parts = (word.partition("=") for word in words)
    return {
        name: value if equals else os.environ[name] for name, equals, value in parts if equals or name in os.environ
    }


def _likely_context(target: str, text: str) -> str:
    """Return the Dockerfile's folder, or one above it in the repository that has more of the files to copy."""
    folders = [os.path.dirname(target) or os.curdir]
    top = repository_root(os.path.abspath(folders[0])) or os.getcwd()
    while os.path.abspath(folders[-1]).startswith(os.path.join(top, "")):
        folders.append(os.path.normpath(os.path.join(folders[-1], os.pardir)))
    sources = []
    for one in instructions(text):
        if one.keyword in ("COPY", "ADD") and one.flag("from") is None:
            sources += one.words()[:-1]
        elif one.keyword == "RUN":  # after `COPY . .`, only these tell
            words = one.words()
            sources += (word for before, word in pairwise(words) if before == "-r")
            sources += (
                part.partition("=")[2] for _, mount in one.flags for part in mount.split(",") if "s" in part[:1]
            )
            sources += ["pyproject.toml", "setup.py"] if {".", "sync"} & set(words) or ".[" in one.text else []
    return max(folders, key=lambda folder: sum(bool(_matches(folder, source)) for source in set(sources)))


def _matches(folder: str, pattern: str) -> list[str]:
    return sorted(glob(os.path.join(escape(folder), pattern.lstrip("/"))))


def _context(folder: str | None) -> Context:
    def local(path: str) -> str:
        found = os.path.normpath(os.path.join(folder or "", path.lstrip("/")))
        # A builder follows no link out of its context.
        if folder is None or not os.path.join(os.path.realpath(found), "").startswith(
            os.path.join(os.path.realpath(folder), "")
        ):
            raise FileNotFoundError(path)
        return found

    def read(path: str) -> Text:
        found = local(path).replace(os.sep, "/")
        if not os.path.isfile(found):
            raise FileNotFoundError(path)
        return Text(read_project_text(LocalView(), found), Location(found, 1))

    def matching(pattern: str) -> list[str]:
        paths = _matches(folder, pattern) if folder else []
        return ["/" + os.path.relpath(path, folder).replace(os.sep, "/") for path in paths]

    return Context(read, matching, lambda path: bool(folder and os.path.isdir(os.path.join(folder, path.lstrip("/")))))
