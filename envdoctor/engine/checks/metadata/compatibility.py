"""Whether packages fit the interpreter, by their `Requires-Python` and their wheel tags.

https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from envdoctor.engine.checks.metadata.unmet import downgrade, upgrade
from envdoctor.model.causes import files_cause, pair_cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix, Reinstall
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.system import System
from envdoctor.specs.versions import numbers, satisfies

_SYSTEMS = {"linux": "linux", "manylinux": "linux", "musllinux": "linux", "macosx": "macos", "win": "windows"}
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64", "i386": "i686", "x86": "i686", "32": "i686"}
_KNOWN_PROCESSORS = ("x86_64", "aarch64", "i686", "ppc64le", "s390x", "riscv64")
_OLD_MANYLINUX = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}


def requires_python(snapshot: Snapshot) -> Iterator[Finding]:
    version = numbers(snapshot.interpreter.version)[:3]
    if len(version) < 2:
        return
    for package in snapshot.active.values():
        wanted = package.requires_python
        if wanted and excludes_python(wanted, version):
            too_old = any(excludes_python(clause, version) for clause in wanted.split(",") if "<" not in clause)
            move = downgrade(package) if too_old else upgrade(package)
            yield Finding(
                "requires-python",
                "warning" if package.manager == "pip" else "note",
                (package.key, "python"),
                f"{package.label} requires Python {wanted}, but this is {snapshot.interpreter.version}.",
                fix=Fix(f"Install a release of {package.key} that supports this Python.", move.actions),
                causes=(pair_cause(package.key, "python"),),
                declared=True,
            )


def wrong_platform(snapshot: Snapshot) -> Iterator[Finding]:
    """Check wheel tags. Only a wheel for another system or processor is a warning.

    Wheels that work do get their Python or libc wrong in WHEEL (decord 0.6.0 says cp36 on every Python).
    """
    system, own = snapshot.system, snapshot.interpreter.tag
    for package in snapshot.active.values():
        tags = [tag.lower().split("-") for tag in package.tags if tag.count("-") == 2]
        if package.manager != "pip" or not tags:
            continue
        native = [tag for tag in tags if any(_is_native(name, system) for name in tag[2].split("."))]
        if any(_fits_python(*tag[:2], own) and _fits_libc(tag[2], system) for tag in native):
            continue
        here = own or " ".join(filter(None, (system.os, system.machine)))
        libc = f" with {system.libc} {system.libc_version}" if native and system.libc_version else ""
        yield Finding(
            "wrong-platform",
            "note" if native else "warning",
            (package.key,),
            f"{package.label} comes from a wheel for another platform.",
            evidence=(Evidence("wheel", package.tags[0]), Evidence("here", f"{here}{libc}")),
            fix=Fix(f"Install {package.key} again on this platform.", (Reinstall(package.key),)),
            causes=(files_cause(package.key), pair_cause(package.key, "python")),
            declared=True,
        )


@lru_cache(maxsize=256)
def excludes_python(specifier: str, version: tuple[int, ...]) -> bool:
    """Return whether the range excludes this Python. A listing's 3.11 stands for all its patch releases."""
    patches = [version] if len(version) > 2 else [(*version, 0), (*version, 99)]
    return all(satisfies(".".join(map(str, patch)), specifier) is False for patch in patches)


def _is_native(platform: str, system: System) -> bool:
    """Return whether the platform tag may fit this system and processor. An unknown tag may."""
    found = re.fullmatch(r"(manylinux|musllinux|linux|macosx|win)(?:\d*(?:_\d+_\d+)?_)?(\w+)", platform)
    if found is None:
        return True
    if system.os not in (None, _SYSTEMS[found[1]]):
        return False
    wheel, machine = (_PROCESSORS.get(name, name) for name in (found[2], (system.machine or "").lower()))
    if system.os == "windows":  # it runs Pythons made for other processors
        return True
    return wheel == machine or wheel not in _KNOWN_PROCESSORS or machine not in _KNOWN_PROCESSORS


def _fits_libc(platforms: str, system: System) -> bool:
    for platform in platforms.split("."):
        found = re.match(r"(many|musl)linux(?:(1|2010|2014)_|_(\d{1,4})_(\d{1,4})_)", platform)
        if found is None or system.libc is None:
            return True
        needed = _OLD_MANYLINUX[found[2]] if found[2] else (int(found[3]), int(found[4]))
        if (found[1] == "musl") == (system.libc == "musl") and needed <= (numbers(system.libc_version) or needed):
            return True
    return False


@lru_cache(maxsize=256)
def _fits_python(pythons: str, abis: str, own: str | None) -> bool:
    found = re.match(r"cp(\d)(\d{1,4})-(\w+)-", own or "")
    if found is None:
        return True
    major, minor, own_abi = found[1], int(found[2]), found[3]
    earlier = [f"{major}{number}" for number in range(minor + 1)]
    generic = {f"py{major}", f"cp{major}{minor}", *(f"py{version}" for version in earlier)}
    for abi in abis.split("."):
        if abi.startswith("abi3"):
            allowed = {f"cp{version}" for version in earlier}
        else:  # before Python 3 the interpreter does not tell its ABI flags
            fits = abi in ("none", own_abi) or (major == "2" and abi.startswith(own_abi))
            allowed = generic if fits else set()
        if allowed.intersection(pythons.split(".")):
            return True
    return False
