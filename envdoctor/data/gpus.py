"""NVIDIA's and AMD's GPUs: their architectures by name, and what sets some of them apart."""

from __future__ import annotations

import re
from functools import cache

from envdoctor.data.tables import table
from envdoctor.model.codec import decode
from envdoctor.model.gpu import Device
from envdoctor.util.records import frozen

GFX = r"gfx\d{1,2}[0-9a-f]{2}"


@frozen
class Model:
    architecture: str  # a compute capability, or a gfx target
    pattern: str


@frozen
class Brand:
    pattern: str
    brands: tuple[str, ...]


@frozen
class LastDriver:
    below: str
    branch: int


@frozen
class NvidiaGpus:
    """The `[nvidia]` section of `tables/gpus.toml`."""

    jetsons: tuple[str, ...]
    consumer: str
    brands: tuple[Brand, ...]
    last_drivers: tuple[LastDriver, ...]
    names: tuple[Model, ...]


@frozen
class AmdGpus:
    """The `[amd]` section of `tables/gpus.toml`."""

    brand: str
    integrated: tuple[str, ...]
    names: tuple[Model, ...]
    generic: tuple[tuple[str, str], ...]


@cache
def nvidia_gpus() -> NvidiaGpus:
    return decode(NvidiaGpus, table("gpus")["nvidia"])


@cache
def amd_gpus() -> AmdGpus:
    return decode(AmdGpus, table("gpus")["amd"])


def device_named(name: str) -> Device:
    """Return the GPU that a name such as "RTX 4090" or "AMD Instinct MI300X (gfx942)" describes, as far as known."""
    # Without the size of the memory, and with suffixes set apart, so that only the model's number is left.
    plain = re.sub(r"\d+ ?(mib|mb|gib|gb)\b|(?<=\d)(ti|super|xtx?|gre)|[-_]", " ", name[:200].lower())
    plain = " ".join(plain.split())
    stated = re.search(rf"\b{GFX}\b", name.lower())
    is_amd = stated or _has_word(amd_gpus().brand, plain)
    if not is_amd and (capability := _architecture(nvidia_gpus().names, plain)):
        return Device(name, capability)
    gfx = stated[0] if stated else None if "nvidia" in plain else _architecture(amd_gpus().names, plain)
    return Device(name, vendor="amd", gfx=gfx) if is_amd or gfx else Device(name)


def _architecture(models: tuple[Model, ...], name: str) -> str | None:
    return next((model.architecture for model in models if _has_word(model.pattern, name)), None)


def _has_word(pattern: str, name: str) -> bool:
    return re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", name) is not None
