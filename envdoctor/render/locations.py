"""The line of the project that a finding points at, as CI systems want it: from the top of the repository."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.model.report import Report


class Checkout(NamedTuple):
    """The repository in which the command runs."""

    root: str
    working_folder: str

    def relative(self, path: str) -> str | None:
        """Return the path from the top of the repository, or `None` if it lies outside."""
        whole = posixpath.normpath(path if path[1:2] == ":" else posixpath.join(self.working_folder, path))
        top = f"{self.root.rstrip('/')}/"
        return whole.removeprefix(top) if whole.startswith(top) else None


def project_location(report: Report, finding: Finding, checkout: Checkout) -> Location | None:
    """Return the finding's location in the repository, or `None` if it lies outside."""
    location, snapshot = finding.location, report.snapshot
    if location is None or snapshot.origin == "image":  # a path in an image says nothing of the repository
        return None
    path = posixpath.normpath(location.path)
    path = path.removeprefix(f"{snapshot.project.rstrip('/')}/") if snapshot.project else path
    inside = checkout.relative(path)
    return Location(inside, location.line) if inside else None
