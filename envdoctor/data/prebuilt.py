"""Extensions of torch whose wheels are not on the default index: see `tables/prebuilt-wheels.toml`."""

from __future__ import annotations

from functools import cache

from envdoctor.data.tables import table
from envdoctor.model.codec import decode
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen


@frozen
class PrebuiltRow:
    torch: str
    cuda: tuple[str, ...]
    version: str | None = None
    tag: str | None = None
    python: str = ""
    releases: str | None = None
    page: str | None = None


@cache
def prebuilt_rows() -> dict[str, list[PrebuiltRow]]:
    """Return each package's builds, the newest first."""
    found: dict[str, list[PrebuiltRow]] = {}
    for project in table("prebuilt-wheels")["project"]:
        place = {key: project[key] for key in ("releases", "page") if key in project}
        for name in project["packages"]:
            found.setdefault(name, []).extend(decode(PrebuiltRow, {**row, **place}) for row in project["builds"])
    return found


def may_need_building(snapshot: Snapshot) -> bool:
    """Return whether one of these packages is at fault or wanted, so that a fix may have to compile it."""
    names = {
        *(normalize(fault.module.partition(".")[0]) for fault in (snapshot.imports.faults if snapshot.imports else ())),
        *(fault.package for fault in (snapshot.native.faults if snapshot.native else ())),
        *(need.constant("requires") or "" for need in snapshot.needs or ()),
    } - {""}
    return bool(names) and not names.isdisjoint(prebuilt_rows())
