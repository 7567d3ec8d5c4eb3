"""A package's files, and the constants in them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from envdoctor.binary.formats.base import BinaryError
from envdoctor.binary.formats.elf import read_elf
from envdoctor.model.files import Buffer, FileView, entries, read_text
from envdoctor.probes.context import Context
from envdoctor.skips import skip
from envdoctor.util.records import frozen


@frozen
class PackageFiles:
    key: str
    site: str
    view: FileView
    version: str | None

    def path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.site}/{name}"

    def text(self, *names: str) -> str:
        """Return the text of the first of these files that exists, or else an empty text."""
        texts = (read_text(self.view, self.path(name)) for name in names)
        return next(filter(None, texts), "")

    def names_in(self, folder: str) -> list[str]:
        return sorted(entries(self.view, self.path(folder)))

    def strings(self, name: str, start: bytes, pattern: bytes) -> list[str]:
        """Return the matches among a binary's constants. Each begins with `start`, which is far quicker to look for."""
        try:
            with self.view.map(self.path(name)) as data:
                return _matches(data, start, re.compile(pattern))
        except FileNotFoundError:
            return []
        except OSError as error:
            skip(f"{self.path(name)} could not be read: {error.strerror or error}")
            return []


def files_of(context: Context, names: Iterable[str]) -> PackageFiles | None:
    """Return the files of the first of these packages that is installed."""
    for installation in filter(None, map(context.inventory.get, names)):
        package = installation.package
        if package.location:
            return PackageFiles(package.key, package.location, context.machine.view, package.python_version)
    return None


def constant(source: str, name: str) -> str | None:
    """Return the text that is given to `name`: by assignment, with or without a type, as a key, or in a pair."""
    found = re.search(
        rf"""(?m)(?:^\s*{name}\s*(?::[^=\n]*)?=|['"]{name}['"]\s*:|\(['"]{name}['"],)\s*(?:[\w.]*parse\()?['"]([^'"\n]*)""",
        source,
    )
    return found[1] if found else None


def is_true(source: str, name: str) -> bool:
    return re.search(rf"""\b{name}['"]?\s*[=:,]\s*True""", source) is not None


def release(text: str | None) -> str | None:
    """Return the major and minor version in a text. Builds without the part say 'False', '0.0' or nothing."""
    found = re.match(r"[1-9]\d?(\.\d+)?", text or "")
    return found[0] if found else None


def _matches(data: Buffer, start: bytes, pattern: re.Pattern[bytes]) -> list[str]:
    found: list[str] = []
    try:
        first, end = read_elf(data).sections.get(".rodata", (0, len(data)))
    except BinaryError:
        first, end = 0, len(data)
    at = data.find(start, first, end)
    while at >= 0:
        if match := pattern.match(data[at : at + 1000]):
            found.append(match[0].strip(b"\0").decode("ascii"))
        at = data.find(start, at + 1, end)
    return found
