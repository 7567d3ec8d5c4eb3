"""Commands for pip, and for uv's pip interface."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from envdoctor.data.frameworks import torch_family
from envdoctor.model.fixes import Change
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.shell import Shell, known
from envdoctor.plans.errors import Refused
from envdoctor.plans.torch_builds import COMPANIONS, index_of_version
from envdoctor.specs import ranges
from envdoctor.specs.versions import satisfies
from envdoctor.util.records import frozen


@frozen
class Installer:
    """pip or uv, and the Python to install into."""

    python: str | None  # None for a listing or a log, whose reader knows which environment is meant
    uv: bool = False
    embedded: bool = False  # as ComfyUI's; without -s, its pip would count the user's other packages as installed

    def command(self, verb: str, *words: str) -> list[str]:
        if self.uv:
            return ["uv", "pip", verb, *(["--python", self.python] if self.python else []), *words]
        python = [self.python or "python", *(["-s"] if self.embedded else [])]
        return [*python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else []), *words]

    def framework_index(self, index: str | None) -> list[str]:
        """Return the options that add PyTorch's index for its own packages, beside the user's for the rest."""
        variant = torch_family().variant_of(index) if self.uv else None
        return ["--torch-backend", variant] if variant else ["--extra-index-url", index] if index else []


def installer_for(snapshot: Snapshot, shell: Shell) -> Installer:
    interpreter = snapshot.interpreter
    python = known(interpreter.executable) if snapshot.origin == "live" or shell.dockerfile else None
    # uv sees only the environment's own folder, and would install a second copy of what is inherited.
    inherits = any(package.place in ("base", "user-site") for package in snapshot.active.values())
    uv = interpreter.manager == "uv" or (interpreter.has_pip is False and "uv" in interpreter.tools)
    uv = uv and not (inherits and interpreter.has_pip)
    return Installer(shell.path(python) if python else None, uv, interpreter.kind == "embedded")


def removal_commands(changes: Sequence[Change], installer: Installer) -> Iterator[list[str]]:
    own = [c.name for c in changes if not (installer.uv and c.package and c.package.place == "user-site")]
    if own:
        yield installer.command("uninstall", *own)
    for change in changes:
        if change.name not in own and change.package:
            yield installer.command("uninstall", "--target", change.package.location or "", change.name)


def install_commands(
    changes: Sequence[Change], constraints: Mapping[str, str], installer: Installer
) -> Iterator[list[str]]:
    """Yield one command for each index, so that the resolver sees as much as possible at once."""
    for index in sorted({change.index for change in changes}, key=lambda url: (url is None, url)):
        group = [change for change in changes if change.index == index]
        options = [*_user_option(group, installer), *(["--index-url", index] if index else [])]
        if stale := [change for change in group if _same_version_other_build(change)]:
            yield installer.command("install", *_forced(installer), *options, *map(requirement_of, stale))
        if upgrades := [change.name for change in group if change.upgrade]:
            options += [f"--upgrade-package={name}" for name in upgrades] if installer.uv else ["--upgrade"]
        # What an earlier command has just installed must survive this one.
        settled = [requirement_of(c) for c in changes if c.index and not index and c.name == "torch"]
        held = [name + allowed for name, allowed in constraints.items()]
        yield installer.command("install", *options, *map(requirement_of, group), *settled, *held)


def reinstall_commands(changes: Sequence[Change], installer: Installer) -> Iterator[list[str]]:
    """Yield forced installs without dependencies, which would otherwise be upgraded too."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for change in changes:
        options = [*_user_option([change], installer), *(["--index-url", change.index] if change.index else [])]
        if change.rebuild:  # against the packages that are installed, not those of a build environment
            options += ["--no-cache" if installer.uv else "--no-cache-dir", "--no-build-isolation"]
            options += [] if change.package and change.package.url else ["--no-binary", change.name]
        groups.setdefault(tuple(options), []).extend(_same_source(change))
    for shared, sources in groups.items():
        yield installer.command("install", *_forced(installer), *shared, *sources)


def requirement_of(change: Change) -> str:
    if change.url:
        return f"{change.name} @ {change.url}"
    extras = f"[{','.join(change.extras)}]" if change.extras else ""
    version, variant = ranges.exact(change.specifier), torch_family().variant_of(change.index)
    # With the local version spelt out, an installer sees that the build it has is not the one wanted.
    # PyTorch's wheels for macOS and some for Arm have none.
    if version and variant and "+" not in version and change.name in ("torch", *COMPANIONS) and variant != "cpu":
        return f"{change.name}{extras}=={version}+{variant}"
    return change.name + extras + change.specifier


def _same_version_other_build(change: Change) -> bool:
    installed = change.package.python_version if change.package else None
    if change.url:
        return bool(change.package and change.package.location and satisfies(installed, change.specifier))
    if not change.index or not installed or index_of_version(installed) == change.index:
        return False
    return bool(satisfies(installed, requirement_of(change).removeprefix(change.name).rpartition("]")[2]))


def _forced(installer: Installer) -> list[str]:
    return ["--reinstall" if installer.uv else "--force-reinstall", "--no-deps"]


def _user_option(changes: Sequence[Change], installer: Installer) -> list[str]:
    """Return `--user` if the copy to replace is in the user site."""
    in_user_site = any(change.package and change.package.place == "user-site" for change in changes)
    return ["--user"] if in_user_site and not installer.uv else []


def _same_source(change: Change) -> list[str]:
    url = change.package.url if change.package else None
    if url is None:
        return [change.name + change.specifier]
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Refused(f"the URL that {change.name} came from cannot be read") from None
    if change.package and change.package.editable and parts.scheme == "file":
        path = unquote(parts.path)
        return ["-e", path[1:] if path[2:3] == ":" or path.startswith("/~") else path]
    if parts.username and parts.username != "git":
        raise Refused(f"{change.name} came from a URL that needs your credentials")
    # pip 23 refuses `name @ git+file:///path`, since that URL has no host.
    return [url if parts.scheme.endswith("+file") else f"{change.name} @ {url}"]
