"""uv and pip: their command lines, and the variables that give each the user's whole configuration."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from datetime import date

from envdoctor.data.frameworks import torch_family
from envdoctor.fix.resolve.sources import Sources, find_uv
from envdoctor.model.fixing import PackageChange
from envdoctor.model.system import Interpreter
from envdoctor.specs.versions import normalize, numbers
from envdoctor.util.child import run_child
from envdoctor.util.credentials import hide_url_credentials
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

MAX_SECONDS = 3600  # a CUDA build of torch on a slow line
OLDEST_PIP = (22, 3)  # the first with --python; --dry-run and --report came in 22.2

# These would make an installer see, or write to, something else than the environment that it is given.
_MISLEADING = (
    *("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_REQUIREMENT"),
    *("UV_SYSTEM_PYTHON", "UV_PYTHON", "VIRTUAL_ENV", "FORCE_COLOR", "CLICOLOR_FORCE"),
)
_UV_ADDS = re.compile(r"^ \+ ([\w.-]+)(?:==(\S+))?(?: \(from (.+)\)| @ (.+))?$", re.MULTILINE)


class InstallerError(Exception):
    """An installer refused or failed. The message is what it said."""


@frozen
class Resolved:
    version: str | None  # uv does not say it for a URL that it has not built yet
    url: str | None = None
    from_source: bool = False


@frozen
class Installer:
    program: tuple[str, ...]  # uv, or a Python and `-m pip`
    sources: Sources

    @property
    def is_uv(self) -> bool:
        return len(self.program) == 1

    def make_environment(self, python: str, prefix: str) -> None:
        """Make an empty venv."""
        uv = [*self.program, "venv", "--no-project", "--python", python, prefix]
        self._run(uv if self.is_uv else [python, "-I", "-B", "-m", "venv", "--without-pip", prefix])

    def resolve(
        self, python: str, requirements: Sequence[str], constraints: Sequence[str], options: Sequence[str]
    ) -> dict[str, Resolved]:
        """Return what would be installed into the environment of `python`. Raises `InstallerError`."""
        with tempfile.TemporaryDirectory(prefix="envdoctor-") as folder:
            limits, report = os.path.join(folder, "constraints.txt"), os.path.join(folder, "report.json")
            with open(limits, "w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in constraints)
            # uv's option takes the place of its variable, so the user's files are named here too.
            files = [word for path in (limits, *self.sources.constraints) for word in ("-c", path)]
            argv = [*self.aimed("install", python), "--dry-run", *files, *options, *requirements]
            if self.is_uv:
                added = _UV_ADDS.findall(self._run(argv))
                return {normalize(name): Resolved(new or None, url or at or None) for name, new, url, at in added}
            self._run([*argv, "--report", report])
            with open(report, "rb") as written:
                items = json.load(written)["install"]
        return {
            normalize(item["metadata"]["name"]): Resolved(
                item["metadata"]["version"], item["download_info"]["url"] if item.get("is_direct") else None
            )
            for item in items
        }

    def unpack(self, python: str, changes: Sequence[PackageChange], prefix: str) -> None:
        """Install packages for `python`, but under `prefix`."""
        apart = [] if self.is_uv else ["--ignore-installed", "--no-compile", "--no-warn-script-location"]
        self._run([*self.aimed("install", python), "--prefix", prefix, *apart, *self._exactly(changes)])

    def options(self, from_source: Collection[str], indexes: Collection[str | None]) -> list[str]:
        """Return the options that allow only wheels, except for `from_source`, and add frameworks' own indexes."""
        words = ["--only-binary", ":all:", *(word for name in from_source for word in ("--no-binary", name))]
        return [*words, *self.index_options(indexes), *(["--no-index"] if self.sources.index is None else [])]

    def index_options(self, indexes: Collection[str | None]) -> list[str]:
        words = []
        for index in sorted(filter(None, set(indexes))):
            variant = torch_family().variant_of(index) if self.is_uv else None
            words += ["--torch-backend", variant] if variant else ["--extra-index-url", index]
        return words

    def until(self, day: date) -> list[str]:
        """Return the option that hides later uploads. pip has it since 26.0, and an older one fails with it."""
        limit = f"{min(day, self.sources.exclude_newer or day)}T00:00:00Z"
        return ["--exclude-newer" if self.is_uv else "--uploaded-prior-to", limit]

    def commands(self, python: str, changes: Sequence[PackageChange]) -> list[list[str]]:
        """Return the commands that make exactly these changes. Removals come first: two packages may share files."""
        commands = []
        if removed := [change.name for change in changes if change.new is None]:
            commands.append([*self.aimed("uninstall", python), *([] if self.is_uv else ["-y"]), *removed])
        if added := [change for change in changes if change.new is not None]:
            again = any(change.old == change.new for change in added)
            forced = ["--reinstall" if self.is_uv else "--force-reinstall"] * again
            commands.append([*self.aimed("install", python), *forced, *self._exactly(added)])
        return commands

    def variables(self) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
        variables |= {"PYTHONNOUSERSITE": "1", "NO_COLOR": "1"}
        settings = _uv_settings(self.sources, variables) if self.is_uv else _pip_settings(self.sources)
        return variables | {name: value for name, value in settings.items() if value}

    def _exactly(self, changes: Sequence[PackageChange]) -> list[str]:
        options = self.options([c.name for c in changes if c.from_source], [c.index for c in changes])
        return ["--no-deps", *options, *(change.requirement for change in changes)]

    def aimed(self, verb: str, python: str) -> list[str]:
        """Return the start of a command for the environment of `python`."""
        if self.is_uv:
            return [*self.program, "pip", verb, "--python", python]
        return [*self.program, *(["--python", python] if python != self.program[0] else []), verb]

    def _run(self, argv: Sequence[str]) -> str:
        try:
            done = run_child(argv, MAX_SECONDS, {**self.variables(), "PYTHONDONTWRITEBYTECODE": "1"})
        except OSError as error:
            raise InstallerError(f"{argv[0]} cannot be run: {error.strerror}") from None
        if done.status != 0:
            raise InstallerError(complaint(f"{done.stdout}\n{done.stderr}" if not self.is_uv else done.stderr))
        return done.stderr


def complaint(output: str) -> str:
    """Return an installer's output from its first error on, as one line."""
    start = re.search(r"^\s*(?:error\b|ERROR\b|critical\b|×)", output, re.MULTILINE)
    text = output[start.start() :] if start else "\n".join(output.splitlines()[-5:])
    return hide_url_credentials(" ".join(text.split()))


def resolving_installer(interpreter: Interpreter, sources: Sources) -> Installer:
    """Return uv, or else a pip that is recent enough: the environment's, or our own."""
    if uv := find_uv():
        return Installer((uv,), sources)
    for python in filter(None, (interpreter.executable, sys.executable)):
        said = run_child([python, "-I", "-B", "-m", "pip", "--version"], 60).stdout
        if numbers(said.removeprefix("pip ")) >= OLDEST_PIP:
            return Installer((python, "-m", "pip"), sources)
    raise InputError("this needs uv, or pip 22.3 or later; install uv, or envdoctor with its extra [fix]")


def own_installer(interpreter: Interpreter, resolving: Installer) -> Installer:
    """Return the tool that manages this environment."""
    if interpreter.executable and interpreter.has_pip and not (interpreter.manager == "uv" and resolving.is_uv):
        return Installer((interpreter.executable, "-m", "pip"), resolving.sources)
    return resolving


def _uv_settings(sources: Sources, variables: Mapping[str, str]) -> dict[str, str | None]:
    """Only what uv does not know already: an index of its own may have credentials that go by its name."""

    def with_new(name: str, separator: str, urls: Sequence[str]) -> str:
        new = [url for url in urls if url not in sources.known_to_uv]
        return separator.join(filter(None, [variables.get(name), *new]))

    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), sources.proxy)
    in_folder = os.path.isdir(sources.certificates or "")
    return {
        "UV_DEFAULT_INDEX": None if sources.index in sources.known_to_uv else sources.index,
        "UV_EXTRA_INDEX_URL": with_new("UV_EXTRA_INDEX_URL", " ", sources.extra_indexes),
        "UV_FIND_LINKS": with_new("UV_FIND_LINKS", ",", sources.find_links),
        "UV_INDEX_STRATEGY": variables.get("UV_INDEX_STRATEGY") or "unsafe-best-match" * sources.merged_indexes,
        "UV_INSECURE_HOST": " ".join(sources.trusted_hosts),
        "UV_NO_PROGRESS": "1",
        "SSL_CERT_DIR" if in_folder else "SSL_CERT_FILE": sources.certificates,
        "SSL_CLIENT_CERT": sources.client_certificate,
        **proxies,
    }


def _pip_settings(sources: Sources) -> dict[str, str | None]:
    return {
        "PIP_INDEX_URL": sources.index,
        "PIP_EXTRA_INDEX_URL": " ".join(sources.extra_indexes),
        "PIP_FIND_LINKS": " ".join(sources.find_links),
        "PIP_CERT": sources.certificates,
        "PIP_TRUSTED_HOST": " ".join(sources.trusted_hosts),
        "PIP_USER": "0",
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_NO_INPUT": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
