"""Which builds of torch may be replaced, and where the others come from."""

from __future__ import annotations

from envdoctor.data.frameworks import torch_family
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import parse_version

COMPANIONS = torch_family().companions


def irreplaceable_torch(snapshot: Snapshot) -> Package | None:
    """Return the installed torch if it is a vendor's, a nightly or a source build, which no index can restore."""
    torch = snapshot.package("torch")
    if torch is None or torch.python_version is None or torch.manager == "conda":
        return None
    built = [build.version for build in snapshot.builds if build.package == "torch" and build.version]
    from_elsewhere = torch.url is not None and not torch.url.startswith(torch_family().index)
    unusual = not all(map(_is_published, (torch.python_version, *built)))
    return torch if unusual or from_elsewhere or torch.editable or torch.manager == "system" else None


def index_for(name: str, snapshot: Snapshot) -> str | None:
    """Return the index of the installed torch, for torch and its companions. `None` is the default index."""
    if name != "torch" and name not in COMPANIONS:
        return None
    return index_of_version(snapshot.version("torch"))


def index_of_version(version: str | None) -> str | None:
    variant = (version or "").partition("+")[2]
    return torch_family().index_of(variant) if torch_family().is_variant(variant) else None


def _is_published(text: str) -> bool:
    version = parse_version(text)
    return bool(version and not version.is_prerelease and torch_family().is_variant(version.local or "cpu"))
