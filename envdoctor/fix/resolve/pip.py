"""pip as the installer, where there is no uv or the user's settings need pip."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

from envdoctor.data.frameworks import torch_family
from envdoctor.fix.resolve.installers import Found, Installer, InstallerError, complaint, python_of
from envdoctor.fix.resolve.moves import Unreachable
from envdoctor.fix.resolve.sources import Sources
from envdoctor.model.system import Interpreter
from envdoctor.parsers.listings.values import Table, table, text
from envdoctor.parsers.project.origins import NamedIndex
from envdoctor.plans.moves import Move
from envdoctor.specs.requirements import parse_requirement
from envdoctor.specs.versions import normalize, numbers, satisfies
from envdoctor.util.child import Finished, run_child
from envdoctor.util.credentials import hide_url_credentials

OLDEST_PIP = (22, 3)  # the first with --python; --dry-run and --report came in 22.2

# pip passes over an index that fails, and would take a namesake from the next. Only its log tells.
_PASSED_OVER = re.compile(r"Could not fetch URL (https?://\S+): (?!404)(.*?) - skipping")
_NOT_FOUND = re.compile(r"No matching distribution found for (\S+)")


def find_pip(interpreter: Interpreter) -> tuple[str, ...] | None:
    """Return the command of a pip that is recent enough: the environment's, or our own."""
    for python in filter(None, (interpreter.executable, sys.executable)):
        said = run_child([python, "-I", "-B", "-m", "pip", "--version"], 60).stdout
        if numbers(said.removeprefix("pip ")) >= OLDEST_PIP:
            return python, "-I", "-m", "pip"  # without -I, a pip.py in the project would run
    return None


class Pip(Installer):
    """pip cannot tie a package to one index. So such a package is looked up there alone, and then named by its file."""

    is_uv = False

    def __init__(self, program: Sequence[str], sources: Sources, folder: str) -> None:
        super().__init__(program, sources, folder)
        self._log = Path(self.write("pip.log"))
        self._versions: dict[tuple[str, ...], list[str]] = {}

    def make_environment(self, python: str, prefix: str) -> str:
        self.run([python, "-I", "-B", "-m", "venv", "--without-pip", prefix])
        return python_of(prefix)

    def resolve(
        self, python: str, moves: Sequence[Move], limits: Sequence[str], built: Collection[str], options: Sequence[str]
    ) -> dict[str, Found]:
        limits_files = (self.write("limits.txt", *limits), *self.sources.constraints)
        options = [*(word for path in limits_files for word in ("-c", path)), *self._policy(built), *options]
        tied: dict[str, Found] = {}
        seen: set[str] = set()
        untied: list[Move] = list(moves)
        again: list[str] = []
        while True:
            for home, group in self._by_index(python, untied).items():
                if home:
                    tied |= self._report(
                        python, [*_alone(home), *map(self._line, group)], [*options, "--no-deps", *again], ()
                    )
            seen |= {move.name for move in untied}
            files = (f"{name} @ {_with_login(one.files[0][0], self.home(python, name))}" for name, one in tied.items())
            try:
                found = self._report(
                    python, [*self._frameworks(moves), *map(self._line, moves), *files], options, moves
                )
                needed = [Move(name) for name, one in found.items() if not one.url]
            except InstallerError as error:
                absent = filter(None, map(parse_requirement, _NOT_FOUND.findall(str(error))))
                needed = [Move(one.name, one.specifier) for one in absent if one.name not in seen]
                if not any(self.home(python, move.name) for move in needed):
                    raise
            untied = [move for move in needed if move.name not in seen and self.home(python, move.name)]
            again = ["--ignore-installed"]
            if not untied:
                break
        found |= tied
        for name, one in found.items():
            if not one.url:
                self._found.setdefault((name, one.version, None, name in built), one)
        return {name: replace(one, url=self._note_address(name, one.url)) for name, one in found.items()}

    def newest(self, python: str, move: Move, *, source: bool, version: str | None = None) -> Found | None:
        options = [
            *(self._index_policy() if source else self._policy(())),
            *(["--python-version", version] if version else ()),
        ]
        versions = self._listed(python, move.name, self.home(python, move.name), options)
        return next((Found(one) for one in versions if satisfies(one, move.specifier)), None)

    def until(self, day: date) -> list[str]:
        """pip has this option since 26.0, and an older one fails with it."""
        own = self.sources.pip.get("uploaded-prior-to", "")
        return ["--uploaded-prior-to", min(f"{day}T00:00:00Z", own) if re.match(r"\d{4}-", own) else f"{day}T00:00:00Z"]

    def variables(self) -> dict[str, str]:
        sources = self.sources
        told = {
            "PIP_INDEX_URL": sources.main and sources.main.url,
            "PIP_EXTRA_INDEX_URL": " ".join(sources.extra) or " ",  # a blank outweighs the configuration's
            "PIP_FIND_LINKS": " ".join(sources.find_links),
            "PIP_TRUSTED_HOST": " ".join(
                [*sources.pip.get("trusted-host", "").split(), *sources.values("trusted-host")]
            ),
            **dict.fromkeys(("PIP_USER", "PIP_UPGRADE", "PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_HASHES"), "0"),
            "PIP_USE_PEP517": "1",  # `setup.py develop` would not stay under a prefix
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        return super().variables() | {name: value for name, value in told.items() if isinstance(value, str) and value}

    def run(self, argv: Sequence[str], moves: Sequence[Move] = ()) -> Finished:
        self._log.write_bytes(b"")
        return super().run([*argv, "--log", str(self._log)] if "pip" in argv else argv, moves)

    def _look_up(self, python: str, moves: Sequence[Move], built: Collection[str]) -> dict[str, Found]:
        found: dict[str, Found] = {}
        for home, group in self._by_index(python, moves).items():
            options = ["--no-deps", "--ignore-installed", *self._policy(built)]
            found |= self._report(
                python, [*_alone(home), *self._frameworks(group), *map(self._line, group)], options, group
            )
        return found

    def _installs(self, python: str, lines: Mapping[Move, str], built: Collection[str]) -> list[list[str]]:
        """Where one line of a file has a hash, pip wants one of each, and a folder has none."""
        argv = [*self._pip("install", python), "--no-deps", *self._policy(built), "-r"]
        parts = ([move for move in lines if ("--hash=" in lines[move]) is hashed] for hashed in (True, False))
        return [
            [*argv, self.write("requirements.txt", *_alone(home), *self._frameworks(group), *(lines[m] for m in group))]
            for part in parts
            for home, group in self._by_index(python, part).items()
        ]

    def _forced(self, names: Sequence[str]) -> list[str]:
        return ["--force-reinstall"]

    def _removal(self, python: str, names: Sequence[str]) -> list[str]:
        return [*self._pip("uninstall", python), "-y", *names]

    def _apart(self, prefix: str) -> list[str]:
        return ["--prefix", prefix, "--ignore-installed", "--no-compile", "--no-warn-script-location"]

    def _isolation(self) -> list[str]:
        return ["--no-build-isolation"]

    def _require_success(self, done: Finished) -> None:
        log = self._log.read_text("utf-8", "replace")
        for url, reason in _PASSED_OVER.findall(log):
            # To an unknown name, PyTorch's index answers 403, and so does any other in a bucket of S3.
            if not reason.startswith("403") or (done.status != 0 and not url.startswith(torch_family().index)):
                raise Unreachable(hide_url_credentials(f"{url} gave no answer: {reason}"))
        if host := re.search(r"^User for (\S+): ", done.stdout, re.MULTILINE):  # it asked, and had no terminal
            raise Unreachable(f"{host[1]} refused the login (401)")
        if done.status != 0:
            said = complaint(output := f"{done.stdout}\n{done.stderr}")
            raise (
                Unreachable(said) if re.search("ConnectionError|ConnectTimeout", said) else InstallerError(said, output)
            )

    def _pip(self, verb: str, python: str) -> list[str]:
        if setting := next((key for key in ("target", "prefix", "root", "python") if key in self.sources.pip), None):
            raise InstallerError(f"pip's setting '{setting}' would make it write outside the environment")
        return [*self.program, *(["--python", python] if python != self.program[0] else []), verb]

    def _report(
        self, python: str, lines: Sequence[str], options: Sequence[str], moves: Sequence[Move]
    ) -> dict[str, Found]:
        """https://pip.pypa.io/en/stable/reference/installation-report/"""
        report = Path(self.write("report.json"))
        argv = [*self._pip("install", python), "--dry-run", "--report", str(report), "--src", str(report.parent)]
        self.run([*argv, *options, "-r", self.write("requirements.txt", *lines)], moves)
        return {
            normalize(item["metadata"]["name"]): _found(item) for item in json.loads(report.read_bytes())["install"]
        }

    def _listed(self, python: str, name: str, home: NamedIndex | None, options: Sequence[str]) -> list[str]:
        """Return a package's versions, the highest first."""
        key = (name, home.url if home else "", *options)
        if key not in self._versions:
            asker = self
            if home:  # `pip index` takes no requirements file
                alone = Sources(
                    self.sources.pip, main=home, find_links=[home.url] * home.flat, options=self.sources.options
                )
                asker, options = Pip(self.program, alone, self.folder), [*options, *["--no-index"] * home.flat]
            try:
                said = asker.run([*self._pip("index", python), "versions", name, *options]).stdout
            except InstallerError:
                said = ""
            self._versions[key] = "".join(re.findall(r"Available versions: (.*)", said)).replace(",", " ").split()
        return self._versions[key]

    def home(self, python: str, name: str) -> NamedIndex | None:
        """Return the only index that may serve a package: its own, or the first that has the name."""
        having = (index for index in self.sources.first if self._listed(python, name, index, ["--pre"]))
        return self.sources.assigned.get(name) or next(having, None)

    def _frameworks(self, moves: Iterable[Move]) -> list[str]:
        return sorted({f"--extra-index-url {m.index}" for m in moves if m.index and not self.sources.serves(m.index)})

    def _by_index(self, python: str, moves: Iterable[Move]) -> dict[NamedIndex | None, list[Move]]:
        groups: dict[NamedIndex | None, list[Move]] = {}
        for move in moves:
            groups.setdefault(None if move.url else self.home(python, move.name), []).append(move)
        return groups


def _alone(index: NamedIndex | None) -> list[str]:
    """Return the lines of a requirements file with which pip asks this index and no other."""
    if index is None:
        return []
    return ["--no-index", f"--find-links {index.url}"] if index.flat else [f"--index-url {index.url}"]


def _with_login(url: str, index: NamedIndex | None) -> str:
    """Give a file on an index's own host the login of that index, which pip's report leaves out."""
    own = urlsplit(index.url if index else "")
    start = f"{own.scheme}://{own.netloc.rpartition('@')[2]}/"
    return f"{own.scheme}://{own.netloc}/{url.removeprefix(start)}" if url.startswith(start) else url


def _found(item: Table) -> Found:
    origin = item["download_info"]
    url, vcs, archive = origin["url"], table(origin, "vcs_info"), table(origin, "archive_info")
    digest = text(table(archive, "hashes"), "sha256") or (text(archive, "hash") or "").partition("sha256=")[2]
    files = ((url, digest and f"sha256:{digest}"),) if "archive_info" in origin else ()
    address = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    address += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    direct = address if item.get("is_direct") else None
    return Found(item["metadata"]["version"], direct, not url.endswith(".whl"), files, commit=text(vcs, "commit_id"))
