"""Makes a snapshot small enough for a report block, by dropping facts in a fixed order."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from envdoctor.model.block import BlockData
from envdoctor.model.codec import encode
from envdoctor.model.findings import Skipped
from envdoctor.model.packages import Package
from envdoctor.model.project import ProjectFile
from envdoctor.model.release import __version__
from envdoctor.model.report import Report
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.block.sections import package_order, write_data
from envdoctor.specs.requirements import parse_requirement
from envdoctor.util.records import frozen

_REMARK_CHARS = 200  # for the line that says what was left out

PackageEdit = Callable[[Package], Package | None]


@frozen
class Truncated:
    data: BlockData
    left_out: str | None = None  # in words, beyond the details that no block holds


def truncate(report: Report, same_findings: Callable[[Snapshot], bool], max_chars: int) -> Truncated:
    """Return the block's data within `max_chars`. The packages that the findings name lose nothing that they need."""
    named = {name for finding in report.findings for name in (*finding.subjects, *finding.affects)}

    def fits(snapshot: Snapshot) -> bool:
        return _data(snapshot).size <= max_chars - _REMARK_CHARS

    whole = replace(report.snapshot, project_files=_project_lines(report.snapshot, named))
    lean = replace(whole, packages=tuple(_without_details(p, named) for p in whole.packages))
    # A rule may rest on a package that its finding does not name. The details then stay, if there is room.
    snapshot = whole if report.findings and fits(whole) and not same_findings(lean) else lean
    if fits(snapshot):
        return Truncated(_data(snapshot))
    total, losses = len(snapshot.packages), []
    needed = named.union(*(package.dependencies for package in snapshot.packages if package.key in named))
    if snapshot.native and snapshot.native.loaded:
        snapshot = replace(snapshot, native=replace(snapshot.native, loaded=()))
        losses.append("the list of loaded libraries")
    for loss, edit in _STEPS:
        if fits(snapshot):
            break
        edited = partial(_edit_first, snapshot, edit, needed)
        shorter = edited(bisect_left(range(total), True, key=lambda count: fits(edited(count))))
        if shorter != snapshot:
            losses.append(loss.format(gone=total - len(shorter.packages), total=total))
        snapshot = shorter
    if not fits(snapshot):
        return Truncated(BlockData(), "the package list and the facts")
    left_out, complete = ", ".join(losses), len(snapshot.packages) == total
    remark = Skipped("block" if complete else "packages", f"too long for a block, so it leaves out {left_out}")
    snapshot = replace(snapshot, skipped=(*snapshot.skipped, remark))
    if not complete and same_findings(partial_list := replace(snapshot, packages_complete=False)):
        snapshot = partial_list  # otherwise a finding says that a package is missing, which needs a complete list
    return Truncated(_data(snapshot), left_out)


def _data(snapshot: Snapshot) -> BlockData:
    tree = {"schema": snapshot.schema, "envdoctor": __version__, **encode(snapshot, compact=True)}
    return write_data({**tree, "packages": sorted(tree.get("packages", ()), key=package_order)})


def _project_lines(snapshot: Snapshot, named: set[str]) -> tuple[ProjectFile, ...]:
    """Keep only the lines about `named`. A block is posted in public, and the project's files may be private."""
    files = (
        replace(
            file,
            requirements=tuple(line for line in file.requirements if line.name in named),
            indexes=(),
            name=file.name if file.name in named else None,
            python=file.python if "python" in named else None,
            unread=(),
        )
        for file in snapshot.project_files
    )
    return tuple(file for file in files if file.requirements or file.python)


def _without_details(package: Package, named: set[str]) -> Package:
    """Drop requirements, modules and wheel tags, which are nine tenths of a snapshot, unless they concern `named`."""

    def relevant(lines: tuple[str, ...] | None) -> tuple[str, ...]:
        return tuple(line for line in lines or () if (found := parse_requirement(line)) and found.name in named)

    if package.key in named:
        return package
    conda = package.conda and replace(
        package.conda,
        subdir=None,
        depends=relevant(package.conda.depends) or None,
        constrains=relevant(package.conda.constrains),
    )
    return replace(
        package,
        modules=(),
        tags=(),
        requires=relevant(package.requires) or None,
        requires_python=None,
        conda=conda,
        installer=None if conda else package.installer,  # it would split conda's packages into many small groups
    )


def _edit_first(snapshot: Snapshot, edit: PackageEdit, kept: set[str], count: int) -> Snapshot:
    packages = (p if index >= count or p.key in kept else edit(p) for index, p in enumerate(snapshot.packages))
    return replace(snapshot, packages=tuple(filter(None, packages)))


# The least useful first. Each step edits only as many packages as it must.
_STEPS: tuple[tuple[str, PackageEdit], ...] = (
    ("conda's build strings", lambda p: replace(p, conda=p.conda and replace(p.conda, build=None))),
    ("the URLs that packages came from", lambda p: replace(p, url=None)),
    ("{gone} of {total} packages", lambda p: None),
)
