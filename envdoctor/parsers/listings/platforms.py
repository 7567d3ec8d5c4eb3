"""Operating systems and CPUs, as conda, wheels, markers and people spell them."""

from __future__ import annotations

import re

from envdoctor.model.system import System
from envdoctor.specs.markers import Os, platform_markers
from envdoctor.util.records import frozen

_DISTRIBUTIONS = {
    "ubuntu": ("ubuntu", "debian"),
    "debian": ("debian",),
    "mint": ("linuxmint", "ubuntu", "debian"),
    "pop!_os": ("pop", "ubuntu", "debian"),
    "centos": ("centos", "rhel"),
    "rocky": ("rocky", "rhel"),
    "almalinux": ("almalinux", "rhel"),
    "red hat": ("rhel",),
    "rhel": ("rhel",),
    "oracle linux": ("ol", "rhel"),
    "amazon linux": ("amzn", "fedora"),
    "fedora": ("fedora",),
    "arch linux": ("arch",),
    "manjaro": ("manjaro", "arch"),
    "alpine": ("alpine",),
    "suse": ("suse",),
    "nixos": ("nixos",),
}


@frozen
class Platform:
    os: Os
    machine: str  # as `platform.machine()` spells it there

    @property
    def name(self) -> str:
        return f"{self.os}-{self.machine.lower()}"

    @property
    def markers(self) -> dict[str, str]:
        return platform_markers(self.os, self.machine)

    def accepts(self, wheel_platform: str) -> bool:
        """Whether a wheel with this platform tag installs here."""
        system = {"linux": "linux", "macos": "macosx", "windows": "win"}[self.os]
        machines = (self.machine.lower(), "universal2", *(("intel",) if self.machine == "x86_64" else ()))
        return wheel_platform == "any" or (system in wheel_platform and wheel_platform.endswith(machines))


CONDA_PLATFORMS = {
    "linux-64": Platform("linux", "x86_64"),
    "linux-aarch64": Platform("linux", "aarch64"),
    "osx-arm64": Platform("macos", "arm64"),
    "osx-64": Platform("macos", "x86_64"),
    "win-64": Platform("windows", "AMD64"),
    "linux-ppc64le": Platform("linux", "ppc64le"),
    "win-arm64": Platform("windows", "ARM64"),
}
COMMON_PLATFORMS = tuple(CONDA_PLATFORMS.values())[:5]


def system_of(platform: Platform) -> System:
    return System(os=platform.os, machine="x86_64" if platform.machine == "AMD64" else platform.machine)


def describe_system(text: str) -> System:
    """Parse "Ubuntu 22.04.4 LTS (x86_64)", "Windows 11", or what `platform.platform()` and `uname` print."""
    lower = text.lower()
    ids = next((ids for word, ids in _DISTRIBUTIONS.items() if word in lower), ())
    wsl = bool(re.search(r"\bwsl|-microsoft\b", lower))
    named: dict[Os, object] = {
        "linux": ids or wsl or "linux" in lower,
        "windows": not wsl and re.search(r"\bwin(?:dows|32|64| ?1[01])", lower),
        "macos": re.search(r"\b(?:mac ?os|darwin|os ?x\b|mac\b)", lower),
    }
    systems = [os for os, found in named.items() if found]
    if len(systems) != 1:  # "Windows and Ubuntu" describes no one machine
        return System()
    machine = re.search(r"x86[_-]64|amd64|aarch64|arm64|ppc64le|armv7l", lower)
    glibc = re.search(r"with-glibc(2\.\d+)", lower)
    kernel = re.match(r"Linux-(\d[\w.+-]{0,80}?)-(?:x86_64|aarch64|ppc64le)", text)
    return System(
        os=systems[0],
        machine=machine_name(machine[0], systems[0]) if machine else None,
        distribution=re.sub(r" ?\(\w+\)$", "", text[:80]) if ids and not kernel else None,
        distribution_ids=ids,
        kernel=kernel[1] if kernel else None,
        libc="glibc" if glibc else None,
        # Before 3.9, Python reported the oldest glibc that it could run on, not the one that it ran on.
        libc_version=glibc[1] if glibc and int(glibc[1][2:5]) > 17 else None,
        wsl=wsl or None,
    )


def machine_name(text: str, os: str | None = None) -> str:
    name = text.lower()
    if name == "arm64" and os == "linux":
        return "aarch64"
    return "x86_64" if name in ("amd64", "x86-64") else name
