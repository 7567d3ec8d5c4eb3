"""The interpreter and the machine. `None` is unknown throughout."""

from __future__ import annotations

from typing import Literal

from envdoctor.model.packages import Place
from envdoctor.util.records import frozen

InterpreterKind = Literal["venv", "conda", "pixi", "system", "embedded", "standalone"]
Manager = Literal["pip", "uv", "poetry", "pdm", "pipenv", "conda", "mamba", "micromamba", "pixi"]


@frozen
class PathEntry:
    """An entry of `sys.path`, and how it came to be there."""

    path: str
    place: Place | Literal["stdlib"]


@frozen
class InterpreterFault:
    """Why the interpreter cannot start, or is not the one that the environment was made for."""

    kind: Literal["base-gone", "base-changed", "does-not-start"]
    detail: str
    base: str | None = None


@frozen
class Interpreter:
    version: str | None = None
    implementation: str | None = None  # as in `sys.implementation.name`
    executable: str | None = None
    prefix: str | None = None
    base_prefix: str | None = None
    kind: InterpreterKind | None = None
    manager: Manager | None = None
    managed_project: str | None = None  # the folder whose uv, Poetry or pixi lock file owns the environment
    pixi_feature: str | None = None  # the first feature of a pixi environment other than the default one
    has_pip: bool | None = None
    tools: tuple[str, ...] = ()  # installers found on PATH
    externally_managed: bool = False
    tag: str | None = None  # interpreter, ABI and platform, as in `cp311-cp311-linux_x86_64`
    extension_suffixes: tuple[str, ...] = ()
    markers: tuple[tuple[str, str], ...] = ()  # only the values that are known
    path: tuple[PathEntry, ...] = ()
    fault: InterpreterFault | None = None
    unexamined: tuple[str, ...] = ()  # other environments that lie in the project folder
    stale: tuple[tuple[str, str], ...] = ()  # the calling process loaded these versions, which are gone from disk
    shell_pip: str | None = None  # of a Jupyter kernel: the other Python that the shell's `pip` installs for


@frozen
class System:
    os: Literal["linux", "windows", "macos", "other"] | None = None
    machine: str | None = None  # as `uname -m` spells it
    distribution: str | None = None  # for people: "Ubuntu 22.04.4 LTS"
    distribution_ids: tuple[str, ...] = ()  # its id, then those that it is like
    kernel: str | None = None
    libc: Literal["glibc", "musl"] | None = None
    libc_version: str | None = None
    cpu: str | None = None
    cpu_count: int | None = None
    cpu_flags: tuple[str, ...] | None = None  # only those that builds depend on
    container: bool | None = None
    wsl: bool | None = None
    shell: Literal["cmd", "powershell"] | None = None  # Windows only
    shm_bytes: int | None = None
    modules: tuple[str, ...] = ()  # loaded environment modules
    variables: tuple[tuple[str, str], ...] | None = None  # an allow-list

    def variable(self, name: str) -> str | None:
        return dict(self.variables or ()).get(name)
