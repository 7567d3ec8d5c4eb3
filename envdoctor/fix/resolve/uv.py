"""uv as the installer."""

from __future__ import annotations

import json
import os
import re
import shutil
import sysconfig
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path

from envdoctor.data.frameworks import torch_family
from envdoctor.fix.resolve.installers import Found, Installer, InstallerError, complaint, local_path, python_of
from envdoctor.fix.resolve.moves import Unreachable
from envdoctor.fix.resolve.sources import located
from envdoctor.parsers.listings.values import Table, table, tables, text
from envdoctor.parsers.project.origins import NamedIndex
from envdoctor.plans.moves import Move
from envdoctor.specs.versions import normalize
from envdoctor.util.child import Finished
from envdoctor.util.toml import parse_toml

_ADDS = re.compile(r"^ \+ ([\w.-]+)(?:==(\S+))?(?: \(from (.+)\)| @ (.+))?$", re.MULTILINE)
_NO_ANSWER = re.compile(
    r"Failed to fetch|error sending request|network was disabled|"
    r"valid authentication credentials|\b40[13] (?:Unauth|Forb)"
)


def find_uv() -> str | None:
    """Return uv from PATH, or the one that the extra `envdoctor[fix]` installed beside us."""
    return shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts"))


class Uv(Installer):
    is_uv = True
    _logged_in = False

    def make_environment(self, python: str, prefix: str) -> str:
        self.run([*self.program, "venv", "--no-project", "--no-config", "--python", python, prefix])
        return python_of(prefix)

    def resolve(
        self, python: str, moves: Sequence[Move], limits: Sequence[str], built: Collection[str], options: Sequence[str]
    ) -> dict[str, Found]:
        files = [
            word for path in (self.write("limits.txt", *limits), *self.sources.constraints) for word in ("-c", path)
        ]
        argv = [*self._pip("install", python), "--dry-run", "--no-require-hashes", "--no-upgrade", *files, *options]
        wanted = self._requirements({move: self._line(move) for move in moves}, "-r")
        added = _ADDS.findall(self.run([*argv, *self._policy(built), *wanted], moves).stderr)
        if added and self.sources.merged and not self._logged_in:
            self._require_logins(python, added[0][0])
        # uv follows the sources only of what it is asked for by name.
        if indirect := {normalize(one[0]) for one in added} & self.sources.assigned.keys() - {m.name for m in moves}:
            return self.resolve(python, [*moves, *map(Move, sorted(indirect))], limits, built, options)
        return {
            normalize(name): Found(new or None, self._note_address(normalize(name), url or at))
            for name, new, url, at in added
        }

    def newest(self, python: str, move: Move, *, source: bool, version: str | None = None) -> Found | None:
        options = [*(self._index_policy() if source else self._policy(())), "--resolution", "highest"]
        try:
            return self._compile(python, [move], [*options, *(["--python-version", version] if version else ())]).get(
                move.name
            )
        except InstallerError:
            return None

    def until(self, day: date) -> list[str]:
        own = os.environ.get("UV_EXCLUDE_NEWER") or str(self.sources.uv.get("exclude-newer", ""))
        return ["--exclude-newer", min(f"{day}T00:00:00Z", own) if re.match(r"\d{4}-", own) else f"{day}T00:00:00Z"]

    def variables(self) -> dict[str, str]:
        variables, sources, pip = super().variables(), self.sources, self.sources.pip
        # pip passes over a folder that is not there, and uv would stop.
        links = [url for url in sources.find_links if os.path.exists(local_path(url) or ".")]
        unknown = [index for index in sources.first if not any(_is_same(index, one) for one in sources.known_to_uv)]
        default = next((index for index in sources.known_to_uv if index.default), None)
        main = None if sources.main and default and _is_same(sources.main, default) else sources.main
        lists = {
            "UV_INDEX": (" ", [_spelled(index) for index in unknown if not index.flat]),
            "UV_EXTRA_INDEX_URL": (" ", sources.extra),
            "UV_FIND_LINKS": (",", [*links, *(index.url for index in unknown if index.flat)]),
            "UV_INSECURE_HOST": (" ", [*pip.get("trusted-host", "").split(), *sources.values("trusted-host")]),
        }
        certificates = pip.get("cert") or variables.get("REQUESTS_CA_BUNDLE")
        has_keyring = pip.keys() & {"index-url", "extra-index-url"} and shutil.which("keyring")
        keyring = has_keyring and pip.get("keyring-provider") != "disabled"
        unless_set = {
            "UV_INDEX_STRATEGY": sources.merged and "index-strategy" not in sources.uv and "unsafe-best-match",
            "UV_KEYRING_PROVIDER": keyring and "keyring-provider" not in sources.uv and "subprocess",
            "SSL_CERT_DIR" if os.path.isdir(certificates or "") else "SSL_CERT_FILE": certificates,
            "SSL_CLIENT_CERT": pip.get("client-cert"),
        }
        told = {
            **{name: variables.get(name) or value for name, value in unless_set.items()},
            **{name: gap.join(filter(None, [variables.get(name), *more])) for name, (gap, more) in lists.items()},
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), pip.get("proxy")),
            "UV_DEFAULT_INDEX": main and _spelled(main),
            "UV_NO_PROGRESS": "1",
        }
        return variables | {name: value for name, value in told.items() if isinstance(value, str) and value}

    def _require_logins(self, python: str, name: str) -> None:
        """Where all indexes count alike, uv passes over one that refuses the login, and would take a namesake."""
        try:
            self._compile(python, [Move(name)], [*self._policy(()), "--index-strategy", "first-index"])
        except (InstallerError, Unreachable) as error:
            if re.search(r"\b401 Unauth", str(error)):
                raise
        self._logged_in = True

    def _look_up(self, python: str, moves: Sequence[Move], built: Collection[str]) -> dict[str, Found]:
        options = self._index_policy() if any(not move.name for move in moves) else self._policy(built)
        return self._compile(python, moves, [*options, "--generate-hashes"], built)

    def _compile(
        self, python: str, moves: Sequence[Move], options: Sequence[str], built: Collection[str] = ()
    ) -> dict[str, Found]:
        """Have uv write a lock, which has the files and their upload times. `-o` overrides its `output-file`."""
        lock = Path(self.write("pylock.toml"))
        lock.unlink()
        argv = [*self._pip("compile", python), "--quiet", "--no-deps", "--no-universal", "-o", str(lock), *options]
        self.run([*argv, *self._requirements({move: self._line(move) for move in moves})], moves)
        entries = tables(parse_toml(lock.read_text("utf-8")), "packages")
        return {entry["name"]: _found(entry, entry["name"] in built, str(lock.parent)) for entry in entries}

    def _installs(self, python: str, lines: Mapping[Move, str], built: Collection[str]) -> list[list[str]]:
        argv = [*self._pip("install", python), "--no-deps", "--no-require-hashes", *self._policy(built)]
        return [[*argv, *self._requirements(lines, "-r")]]

    def _forced(self, names: Sequence[str]) -> list[str]:
        return [f"--reinstall-package={name}" for name in names]

    def _removal(self, python: str, names: Sequence[str]) -> list[str]:
        return [*self._pip("uninstall", python), *names]

    def _apart(self, prefix: str) -> list[str]:
        """Through a symbolic link, a trial could write into uv's cache."""
        linked = "symlink" in (os.environ.get("UV_LINK_MODE"), self.sources.uv.get("link-mode"))
        return ["--prefix", prefix, *["--link-mode=copy"] * linked]

    def _isolation(self) -> list[str]:
        if "" in self.unisolated:  # an address whose package is not known yet
            return ["--no-build-isolation"]
        return [f"--no-build-isolation-package={name}" for name in sorted(self.unisolated)]

    def _require_success(self, done: Finished) -> None:
        if done.status != 0:
            said = complaint(done.stderr)
            raise Unreachable(said) if _NO_ANSWER.search(said) else InstallerError(said, done.stderr)

    def _pip(self, verb: str, python: str) -> list[str]:
        if setting := next((key for key in ("target", "prefix") if key in self.sources.uv), None):
            raise InstallerError(f"uv's setting '{setting}' would make it write outside the environment")
        project = ["--project", self.sources.project] if self.sources.project else []
        return [*self.program, "pip", verb, "--python", python, *project]

    def _requirements(self, lines: Mapping[Move, str], *option: str) -> list[str]:
        """Return the arguments for these lines. Only a project's `tool.uv.sources` can tie a package to one index."""
        words = [*option, self.write("requirements.txt", *lines.values())]
        for url in sorted({move.index for move in lines if move.index and not self.sources.serves(move.index)}):
            variant = torch_family().variant_of(url)
            words += ["--torch-backend", variant] if variant and self._knows_backend(variant) else ["--index", url]
        assigned = {
            move.name: self.sources.assigned[move.name]
            for move in lines
            if move.name in self.sources.assigned and not move.url
        }
        if not assigned:
            return words
        if self.sources.uv.keys() & {"no-sources", "no-sources-package"}:
            raise InstallerError(f"with its setting 'no-sources', uv cannot take {min(assigned)} from its own index")
        names = {
            index: index.name or f"index-{number}" for number, index in enumerate(dict.fromkeys(assigned.values()))
        }
        project = [
            f'[project]\nname = "envdoctor-request"\nversion = "0"\ndependencies = {json.dumps(list(assigned))}',
            "[tool.uv.sources]",
            *(f"{package} = {{ index = {json.dumps(names[index])} }}" for package, index in assigned.items()),
        ]
        for index, name in names.items():
            project += ["[[tool.uv.index]]", f"name = {json.dumps(name)}", f"url = {json.dumps(index.url)}"]
            project += ["explicit = true", *['format = "flat"'] * index.flat]
        return [*words, *option, self.write("pyproject.toml", *project)]

    def _knows_backend(self, variant: str) -> bool:
        """`--torch-backend` has a closed list of values, which grows with uv's releases."""
        done = self.launch(
            [*self.program, "pip", "install", "--torch-backend", variant, "--help"], self.variables(), ()
        )
        return done.status == 0


def _is_same(index: NamedIndex, known: NamedIndex) -> bool:
    """Return whether uv has this index in its settings, where a path may be relative."""
    same_place = index.url == known.url or "://" not in known.url
    return same_place and (index.name, index.explicit, index.default) == (known.name, known.explicit, known.default)


def _spelled(index: NamedIndex) -> str:
    return f"{index.name}={index.url}" if index.name else index.url


def _found(entry: Table, from_source: bool, folder: str) -> Found:
    """Read a package of a pylock.toml in `folder`. https://peps.python.org/pep-0751/"""
    wheels = [] if from_source else tables(entry, "wheels")
    files = wheels or tables(entry, "sdist") or tables(entry, "archive")
    digests = (text(table(file, "hashes"), "sha256") for file in files)
    urls = (text(file, "url") or located(file["path"], folder) for file in files)
    return Found(
        text(entry, "version"),
        from_source=not wheels,
        files=tuple((url, f"sha256:{digest}" if digest else "") for url, digest in zip(urls, digests, strict=True)),
        uploaded=min((str(file["upload-time"])[:10] for file in files if "upload-time" in file), default=""),
        commit=text(table(entry, "vcs"), "commit-id"),
    )
