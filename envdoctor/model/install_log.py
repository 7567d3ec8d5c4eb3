"""What the log of a failed install shows. A `line` is an index into `LogFacts.lines`."""

from __future__ import annotations

from typing import Literal

from envdoctor.util.records import frozen

Installer = Literal["pip", "uv", "poetry", "conda"]


@frozen
class Constraint:
    """A requirement that the resolver had to meet."""

    package: str  # normalised; also "python", and conda's virtual packages such as "__glibc"
    specifier: str = ""  # as the installer prints it, without spaces
    required_by: str | None = None  # `None`: the user or the project
    required_by_version: str | None = None


@frozen
class Conflict:
    """The resolver found no set of versions that meets all of these."""

    line: int
    constraints: tuple[Constraint, ...]


@frozen
class Unavailable:
    """The index has no file for a requirement that can be installed here."""

    line: int
    wanted: Constraint
    reason: Literal["python", "platform", "version", "name"] | None = None  # what does not match, if the log says
    needs: Constraint | None = None  # what it requires of the interpreter or the system
    own_tag: str | None = None  # this machine's platform tag
    wheel_tags: tuple[str, ...] = ()  # the Python or platform tags that it has wheels for
    versions: tuple[str, ...] | None = None  # those that can be installed here, if the log lists them
    others: tuple[Constraint, ...] = ()  # conda names all that it did not find


@frozen
class FailedBuild:
    """The build of a source distribution failed. Its output is in the lines from `line` to before `end`."""

    line: int
    end: int
    package: str | None
    version: str | None = None
    isolated: bool | None = None  # whether it ran in a temporary environment (PEP 517)
    from_index: bool = False  # and not from a folder, a repository or a URL


@frozen
class InstallFailure:
    """Exactly one of the last three fields is set."""

    installer: Installer
    end: int  # the line after the installer's last error
    conflict: Conflict | None = None
    unavailable: Unavailable | None = None
    build: FailedBuild | None = None
