"""Commands for conda's packages: conda, mamba, micromamba and pixi."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from envdoctor.model.fixes import Change
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.shell import Shell, known
from envdoctor.plans.errors import Refused
from envdoctor.specs import ranges
from envdoctor.specs.conda import parse_spec


def conda_commands(
    changes: Sequence[Change], constraints: Mapping[str, str], snapshot: Snapshot, shell: Shell
) -> list[str]:
    if any(not re.match(r"\w", change.conda or "") for change in changes):
        raise Refused("that is not a package's name")
    by_verb = {verb: [c for c in changes if c.verb == verb] for verb in ("remove", "reinstall", "install")}
    tool = _pixi if snapshot.interpreter.manager == "pixi" else _conda
    return [shell.run(argv) for argv in tool(by_verb, constraints, snapshot, shell)]


def conda_tool(snapshot: Snapshot) -> str:
    manager = snapshot.interpreter.manager
    return manager if manager in ("mamba", "micromamba") else "conda"


def conda_command(verb: str, prefix: str | None, snapshot: Snapshot, first: Sequence[Change] = ()) -> list[str]:
    """Return the start of a command of conda's. The channels of the packages in `first` come first."""
    start = [conda_tool(snapshot), verb, "-y", *(["-p", prefix] if prefix else [])]
    # Without --force, all that depends on a package would go with it.
    return [*start, "--force"] if verb == "remove" else [*start, *_channels(first, snapshot)]


def pixi_project(snapshot: Snapshot, shell: Shell) -> list[str]:
    project = known(snapshot.interpreter.managed_project)
    return ["--manifest-path", shell.path(project)] if project else []


def pixi_environment(snapshot: Snapshot) -> str:
    return posixpath.basename(snapshot.interpreter.prefix or "default")


def pixi_feature(snapshot: Snapshot) -> list[str]:
    """Return the option that keeps a change out of the project's other environments."""
    feature = snapshot.interpreter.pixi_feature
    return ["--feature", feature] if feature else []


def pixi_install(snapshot: Snapshot, shell: Shell) -> list[str]:
    """Return the line that must follow `pixi add` or `pixi remove`, which install only the default environment."""
    environment = pixi_environment(snapshot)
    if snapshot.interpreter.manager != "pixi" or environment == "default":
        return []
    return [shell.run(["pixi", "install", *pixi_project(snapshot, shell), "-e", environment])]


def _conda(
    by_verb: Mapping[str, list[Change]], constraints: Mapping[str, str], snapshot: Snapshot, shell: Shell
) -> Iterator[list[str]]:
    interpreter = snapshot.interpreter
    prefix = known(interpreter.prefix) if snapshot.origin in ("live", "image") else None
    prefix = prefix and shell.path(prefix)
    if removed := by_verb["remove"]:
        yield [*conda_command("remove", prefix, snapshot), *(change.conda or "" for change in removed)]
    if again := by_verb["reinstall"]:
        yield [*conda_command("install", prefix, snapshot, again), "--force-reinstall", *map(_same_build, again)]
    if installs := by_verb["install"]:
        held = [name + ranges.for_conda(allowed) for name, allowed in constraints.items()]
        # `update` takes bare names only.
        verb = "update" if all(one.upgrade and not one.specifier for one in installs) and not held else "install"
        if verb == "install" and (
            upgrades := [one.conda or "" for one in installs if one.upgrade and not one.specifier]
        ):
            yield [*conda_command("update", prefix, snapshot, installs), *upgrades]
        yield [*conda_command(verb, prefix, snapshot, installs), *map(_match_spec, installs), *held]


def _pixi(
    by_verb: Mapping[str, list[Change]], constraints: Mapping[str, str], snapshot: Snapshot, shell: Shell
) -> Iterator[list[str]]:
    """Yield pixi's commands. Its solver sees the whole project, so it needs no constraints."""
    target = pixi_project(snapshot, shell)
    if removed := by_verb["remove"]:
        yield ["pixi", "remove", *target, *pixi_feature(snapshot), *(change.conda or "" for change in removed)]
    if again := by_verb["reinstall"]:
        yield [
            "pixi",
            "reinstall",
            *target,
            "-e",
            pixi_environment(snapshot),
            *(change.conda or "" for change in again),
        ]
    if installs := by_verb["install"]:
        yield ["pixi", "add", *target, *pixi_feature(snapshot), *map(_match_spec, installs)]


def _match_spec(change: Change) -> str:
    """Return the match spec: the finding's own, if it says more than a PEP 440 specifier can."""
    spec = parse_spec(change.conda_spec or "")
    if spec and spec.build:
        return str(spec)
    if spec and spec.version and not spec.pep440():
        return str(spec)
    return f"{change.conda}{ranges.for_conda(change.specifier)}"


def _same_build(change: Change) -> str:
    package = change.package
    build = package.conda.build if package and package.conda else None
    version = package.version if package else None
    return "=".join(filter(None, (change.conda, version, version and build)))


def _channels(changes: Sequence[Change], snapshot: Snapshot) -> list[str]:
    """Return `-c` options: the channel of each package, then the main one. For no package, all channels."""
    counts = Counter(p.conda.channel for p in snapshot.packages if p.conda and p.conda.channel)
    own = [c.package.conda.channel for c in changes if c.package and c.package.conda]
    channels = (
        "defaults" if c.startswith("pkgs/") else c
        for c in (*own, *dict(counts.most_common(1 if changes else None)))
        if c
    )
    # One with a password or a token in it is left to the user's own settings.
    usable = [c for c in dict.fromkeys(channels) if re.fullmatch(r"\w[\w./:-]*", c) and "/t/" not in c]
    return [word for channel in usable for word in ("-c", channel)]
