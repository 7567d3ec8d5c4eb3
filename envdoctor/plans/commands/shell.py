"""How a command is written: for a POSIX shell, for PowerShell or cmd, or as a line of a Dockerfile."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.errors import Refused
from envdoctor.util.records import frozen

REDACTED = re.compile(r"<(?:home|host|user\d*)>")


def known(path: str | None) -> str | None:
    """Return a path unless a report has hidden a name in it. The reader's own environment and folder then serve."""
    return None if path is None or REDACTED.search(path) else path


@frozen
class Shell:
    windows: bool = False
    dockerfile: bool = False
    cmd: bool = False  # on Windows: cmd.exe, and not PowerShell

    @classmethod
    def of(cls, snapshot: Snapshot) -> Shell:
        image = snapshot.origin == "image" or bool(snapshot.image and snapshot.image.dockerfile)
        return cls(
            windows=snapshot.system.os == "windows" and not image, dockerfile=image, cmd=snapshot.system.shell == "cmd"
        )

    @property
    def separator(self) -> str:
        return ";" if self.windows else ":"

    def path(self, path: str) -> str:
        """Return a Windows path with backslashes. A Windows environment examined from Linux keeps its slashes."""
        return path.replace("/", "\\") if self.windows and not path.startswith("/") else path

    def quote(self, word: str) -> str:
        """Quote a word. A redacted path's leading `~` still means the home folder."""
        at_home = word == "~" or word.startswith(("~/", "~\\"))
        if not self.windows:
            return word[:2] + (shlex.quote(word[2:]) if word[2:] else "") if at_home else shlex.quote(word)
        if self.cmd and (at_home or not re.fullmatch(r"[\w.:/\\+-]+", word)):
            return '"' + re.sub(r"(\\+)$", r"\1\1", _for_cmd(word)) + '"'  # a last backslash would escape the quote
        if at_home:
            return f'"$HOME{_escaped(word[1:])}"'
        return word if re.fullmatch(r"[\w.:/\\+=-]+", word) else f'"{_escaped(word)}"'

    def run(self, *commands: Sequence[str], variables: Sequence[tuple[str, str]] = ()) -> str:
        """Return one line of commands, with the variables that they need."""
        if self.windows:
            settings = [self.set_variable(name, [value]) for name, value in variables]
            return (" && " if self.cmd else "; ").join([*settings, *map(self._windows_call, commands)])
        settings = [f"{name}={self.quote(value)}" for name, value in variables]
        line = " && ".join(" ".join([*settings, *map(self.quote, argv)]) for argv in commands)
        return f"RUN {line}" if self.dockerfile else line

    def set_variable(self, name: str, entries: Sequence[str], *, keep: bool = False) -> str:
        """Return the line that sets a search path, or unsets it. With `keep`, whatever it held follows."""
        if self.dockerfile:  # which has no way to unset a variable
            value = re.sub(r'([\\"$])', r"\\\1", ":".join(entries))
            return f'ENV {name}="{value}' + (f'${{{name}:+:${name}}}"' if keep else '"')
        if self.cmd:
            value = ";".join([*map(_for_cmd, entries), *([f"%{name}%"] if keep else [])])
            return f'set "{name}={value}"'
        if self.windows:
            parts = (re.sub(r"^~(?=[/\\]|$)", "$HOME", _escaped(entry)) for entry in entries)
            value = ";".join([*parts, *([f"$env:{name}"] if keep else [])])
            return f'$env:{name} = "{value}"' if entries else f"$env:{name} = $null"
        value = ":".join(self.quote(entry) if entry else "" for entry in entries)
        rest = f'"${{{name}:+:${name}}}"' if keep else ""
        return f"export {name}={value}{rest}" if entries else f"unset {name}"

    def _windows_call(self, argv: Sequence[str]) -> str:
        program, *arguments = map(self.quote, (self.path(argv[0]), *argv[1:]))
        return " ".join(["& " + program if program.startswith('"') and not self.cmd else program, *arguments])


def _for_cmd(text: str) -> str:
    """Return text for cmd's double quotes, in which neither a quote nor a variable can be escaped."""
    if re.search(r'"|%.+%', text):
        raise Refused("it has characters that cmd cannot quote, so run envdoctor from PowerShell")
    return re.sub(r"^~(?=[/\\]|$)", "%USERPROFILE%", text)


def _escaped(text: str) -> str:
    """Escape text for PowerShell's double quotes, which typographic ones also end."""
    return re.sub('([`$"\u201c-\u201e])', r"`\1", text)
