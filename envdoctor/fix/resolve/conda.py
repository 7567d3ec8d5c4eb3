"""conda's packages are resolved and installed by conda's own tools: conda, mamba or micromamba."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from envdoctor.fix.resolve.installers import MAX_SECONDS, InstallerError, complaint
from envdoctor.fix.resolve.moves import Impossible, Unreachable
from envdoctor.model.fixing import PackageChange
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.listings.values import tables, text, texts
from envdoctor.plans.commands.conda import conda_command, conda_tool
from envdoctor.plans.moves import Move
from envdoctor.specs import ranges
from envdoctor.specs.conda import parse_spec
from envdoctor.specs.versions import normalize, satisfies
from envdoctor.util.child import Finished, run_child
from envdoctor.util.credentials import hide_url_credentials

_NO_NETWORK = ("CondaHTTPError", "Download error", "Could not resolve host", "Multiple errors occurred")


class Conda:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._records = {package.name: package for package in snapshot.packages if package.manager == "conda"}

    def manages(self, name: str) -> bool:
        package = self._snapshot.package(name)
        return package is not None and package.manager == "conda"

    def split(self, moves: Sequence[Move]) -> tuple[list[Move], list[Move]]:
        """Return the moves for conda, and those for pip or uv."""
        ours = [move for move in moves if self._records and self._name(move)]
        for move in ours:
            if move.index or move.url:
                raise Impossible(f"{move.name} is conda's package, and the build that is needed is not")
        # Where pip has installed over conda's package, pip's copy goes first.
        over = [Move(m.name, verb="remove") for m in ours if self._snapshot.has(m.name) and not self.manages(m.name)]
        return ours, [*(move for move in moves if move not in ours), *over]

    def resolve(self, moves: Sequence[Move], pins: Mapping[str, str]) -> list[PackageChange]:
        """Ask conda's solver. Raises `Impossible` and `Unreachable`."""
        changes: dict[str, PackageChange] = {}
        if specs := [self._spec(move) for move in moves if move.verb == "install"]:
            present = (one for one in self._records.values() if one.active and one.key in pins)
            kept = [
                one.name + ranges.for_conda(pins[one.key]) for one in present if satisfies(one.version, pins[one.key])
            ]
            actions = self._solve(
                [*specs, *kept, *(f"python=={p.version}" for p in [self._records.get("python")] if p)]
            )
            changes = {item["name"]: self._change(item["name"], None, None) for item in actions.get("UNLINK", ())}
            for item in actions.get("LINK", ()):
                build = item.get("build_string") or item["build"]
                changes[item["name"]] = self._change(item["name"], item["version"], build)
        for move in moves:
            record = self._records.get(self._name(move) or "")
            overwritten = move.verb == "install" and not self.manages(move.name)
            if record and record.conda and (move.verb == "reinstall" or overwritten):
                changes.setdefault(record.name, self._change(record.name, record.version, record.conda.build))
            elif record and move.verb == "remove":
                changes[record.name] = self._change(record.name, None, None)
        return list(changes.values())

    def commands(self, prefix: str, changes: Sequence[PackageChange]) -> list[list[str]]:
        """Return the commands that make exactly these changes."""
        removed = [change.conda for change in changes if change.conda and not change.new]
        again = [change.conda for change in changes if change.conda and change.new and self._is_installed(change)]
        others = [change.conda for change in changes if change.conda and change.new and change.conda not in again]
        install = [*conda_command("install", prefix, self._snapshot), "--no-deps"]
        commands = [
            (removed, conda_command("remove", prefix, self._snapshot)),
            (others, install),
            (again, [*install, "--force-reinstall"]),
        ]
        return [[*start, *specs] for specs, start in commands if specs]

    def change(self, prefix: str, changes: Sequence[PackageChange]) -> None:
        """Make the changes in a clone. conda removes a file before it writes one, so hard links are safe."""
        for argv in self.commands(prefix, changes):
            done = self._run(argv)
            if done.status != 0:
                raise InstallerError(complaint(done.stdout + done.stderr))

    def executable(self) -> str | None:
        """Return the tool's path. It is often a shell function, known only by the variable that its set-up exports."""
        tool = conda_tool(self._snapshot)
        exported = (os.environ.get(name, "") for name in ("MAMBA_EXE", "CONDA_EXE"))
        return shutil.which(tool) or next((p for p in exported if os.path.basename(p).startswith(tool)), None)

    def _solve(self, specs: Sequence[str]) -> Any:
        prefix = self._snapshot.interpreter.prefix or ""
        done = self._run([*conda_command("install", prefix, self._snapshot), "--dry-run", "--json", *specs])
        try:
            answer = json.loads(done.stdout)
        except ValueError:
            answer = {}
        if done.status == 0 and isinstance(answer, dict) and answer.get("success"):
            return answer.get("actions") or {}
        # micromamba 2 has the solver's explanation only in its log.
        logged = [
            text(entry, "message") or "" for entry in tables(answer, "log_history") if entry.get("level") == "error"
        ]
        reasons = [*(logged or texts(answer, "solver_problems")), text(answer, "message") or "", done.stderr]
        said = hide_url_credentials(" ".join(" ".join(reasons).split()))
        raise (Unreachable if any(sign in done.stdout + done.stderr for sign in _NO_NETWORK) else Impossible)(said)

    def _run(self, argv: Sequence[str]) -> Finished:
        program = self.executable()
        if program is None:
            raise Impossible(f"{argv[0]} manages this environment, and is not on PATH")
        return run_child([program, *argv[1:]], MAX_SECONDS, {**os.environ, "CONDA_REGISTER_ENVS": "false"})

    def _name(self, move: Move) -> str | None:
        """Return conda's name of the package, if conda is to move it."""
        if spec := parse_spec(move.conda or ""):
            return spec.name
        package = self._snapshot.package(move.name)
        if package and package.manager == "conda":
            return package.name
        # A missing package comes from conda if one of conda's packages depends on it.
        needed = package is None and any(move.name in one.dependencies for one in self._records.values())
        return move.name if needed and move.verb == "install" and not move.extras else None

    def _spec(self, move: Move) -> str:
        return move.conda or f"{self._name(move)}{ranges.for_conda(move.specifier)}"

    def _change(self, name: str, version: str | None, build: str | None) -> PackageChange:
        record = self._records.get(name)
        spec = "=".join(filter(None, (name, version, build)))
        key, old = (record.key, record.version) if record else (normalize(name), None)
        return PackageChange(key, old, version, conda=spec)

    def _is_installed(self, change: PackageChange) -> bool:
        record = self._records.get((change.conda or "").partition("=")[0])
        return bool(record and record.conda and change.conda == f"{record.name}={record.version}={record.conda.build}")
