"""The environment against what the user's project declares."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from envdoctor.data.project import UnmetLine, applicable, contradict, unmet_lines
from envdoctor.engine.checks.metadata.compatibility import excludes_python
from envdoctor.model.causes import Cause
from envdoctor.model.findings import PROJECT, Evidence, Finding, Skipped
from envdoctor.model.fixes import Fix, Install
from envdoctor.model.project import ProjectFile, ProjectRequirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.skips import limited
from envdoctor.specs.versions import numbers
from envdoctor.util.text import listed

RULE = "project-requirement"
MAX_LINES = 20  # different ranges of one package


def project_requirements(snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    """Yield one finding for each package that a plain install of the project would change."""
    for unmet in first_unmet(snapshot).values():
        if not unmet.line.group:
            yield _finding(unmet, snapshot)
    for file in snapshot.project_files:
        if snapshot.origin == "listing":
            yield from _contradictions(file, snapshot)
        elif file.unread and not file.advisory:
            yield Skipped("project", listed([str(one) for one in file.unread]))


def project_python(snapshot: Snapshot) -> Iterator[Finding]:
    version = numbers(snapshot.interpreter.version)[:3]
    files = snapshot.project_files if len(version) > 1 and snapshot.origin != "listing" else ()
    for file in sorted(files, key=lambda file: file.advisory):
        if (line := file.python) and excludes_python(line.specifier, version):
            yield Finding(
                "project-python",
                "note" if file.advisory else "warning",
                ("python", PROJECT),
                f"{line.location} requires Python {line.specifier}, but this is {snapshot.interpreter.version}.",
                fix=Fix(f"Create the environment again with Python {line.specifier}."),
                location=line.location,
                causes=(Cause("project-python"),),
                declared=True,
            )
            return


def first_unmet(snapshot: Snapshot) -> dict[str, UnmetLine]:
    """Return the line that counts most for each package: a plain one before an optional one, then a lock's."""
    first: dict[str, UnmetLine] = {}
    for unmet in sorted(unmet_lines(snapshot), key=lambda one: (bool(one.line.group), bool(one.benign))):
        first.setdefault(unmet.line.name, unmet)
    return first


def describe(unmet: UnmetLine) -> str:
    line, found = unmet.line, unmet.found
    verb = {"requirement": "requires", "constraint": "allows only", "locked": "locks"}[line.kind]
    state = f"but {found.label} is installed" if found else "which is not installed"
    return f"{line.location} {verb} {line}, {state}"


def go_back(unmet: UnmetLine, snapshot: Snapshot) -> Fix:
    """Return the fix that restores what a line asks for. A package from a URL is never sought on an index."""
    line = unmet.line
    if line.url:
        return Fix(f"Install {line.name} from {line.url}, as {line.location.path} says.")
    # A command that installs from the whole file brings the extras by itself.
    by_file = unmet.file.format == "requirements" or snapshot.interpreter.managed_project
    install = Install(line.name, line.specifier, () if by_file else line.extras, conda=line.conda)
    return Fix(f"Install {line}, as {line.location.path} says.", (install,))


def _finding(unmet: UnmetLine, snapshot: Snapshot) -> Finding:
    line, benign = unmet.line, unmet.benign
    if not unmet.found and snapshot.imports and snapshot.imports.used is not None:
        benign = benign or "no import of it by the program was found"  # one that fails is a finding of its own
    return Finding(
        RULE,
        "note" if benign else "warning",
        (line.name, PROJECT),
        f"{describe(unmet)}.",
        evidence=(Evidence("", benign),) if benign else (),
        fix=Fix("No change is needed if this is what you meant.") if unmet.benign else go_back(unmet, snapshot),
        location=line.location,
        causes=(Cause("project-requirement", (line.name,)),),  # joined to a failure only after merging
        declared=True,
    )


def _contradictions(file: ProjectFile, snapshot: Snapshot) -> Iterator[Finding]:
    """Find two lines of a checked file that no version meets. An installer refuses such a file."""
    lines: dict[str, list[ProjectRequirement]] = {}
    for line in applicable(file, snapshot):
        if not line.conda:
            lines.setdefault(line.name, []).append(line)
    for name, own in lines.items():
        pairs = combinations(
            limited({line.specifier: line for line in own}.values(), MAX_LINES, f"lines for {name}"), 2
        )
        for one, other in pairs:
            if "requirement" in (one.kind, other.kind) and contradict(one, other):
                yield Finding(
                    RULE,
                    "warning",
                    (name, PROJECT),
                    f"No version meets both {one} ({one.location}) and {other} ({other.location}).",
                    fix=Fix("Change one of the two lines: an installer refuses them together."),
                    location=other.location,
                    causes=(Cause("project-requirement", (name,)),),
                )
                break
