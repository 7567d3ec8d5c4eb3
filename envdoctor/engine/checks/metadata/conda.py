"""conda's `depends` and `constrains`, and packages that both conda and pip installed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.conda_names import pip_name
from envdoctor.engine.checks.metadata.unmet import unmet_requirement, upgrade
from envdoctor.model.causes import pair_cause
from envdoctor.model.findings import Evidence, Finding, Skipped, UnmetRequirement
from envdoctor.model.fixes import Fix, Install
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.conda import MatchSpec, parse_spec
from envdoctor.util.text import listed

RULE = "conda-requirement"

_SYSTEMS = {"__linux": ("linux",), "__osx": ("macos",), "__win": ("windows",), "__unix": ("linux", "macos")}


def conda_requirements(snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    records = {package.name.lower(): package for package in snapshot.packages if package.conda}
    unknown = []
    for required_by in records.values():
        if not required_by.conda or not required_by.active:  # pip's copy has requirements of its own
            continue
        needs = [(line, True) for line in required_by.conda.depends or ()]
        for line, required in needs + [(line, False) for line in required_by.conda.constrains]:
            spec = parse_spec(line)
            if spec is None:
                unknown.append(f"{line[:80]} (for {required_by.name})")
            elif spec.name.startswith("__"):
                yield from _virtual(required_by, spec, required, snapshot)
            elif (found := _provider(spec.name, records.get(spec.name), required, snapshot)) is None:
                # conda adds pip to Python's dependencies by a setting, and Python does not need it.
                if required and snapshot.packages_complete and (required_by.name, spec.name) != ("python", "pip"):
                    yield _finding(required_by, spec, None, required)
            elif (met := spec.matches(found.version, found.conda.build if found.conda else None)) is None:
                unknown.append(f"{spec} (for {required_by.name})")
            elif not met:
                yield _finding(required_by, spec, found, required)
    if unknown:
        yield Skipped("conda-requirements", f"could not check {listed(unknown)}")


def pip_conda_overlap(snapshot: Snapshot) -> Iterator[Finding]:
    """Note the packages that pip installed over conda's. That is harmless until conda next updates them."""
    for record in snapshot.packages:
        active = snapshot.package(record.key) if record.conda and not record.active else None
        if active and active.manager == "pip" and active.place == "environment":
            yield Finding(
                "pip-conda-overlap",
                "note",
                (record.key,),
                f"pip installed {active.label} over conda's {record.name} {record.version}, "
                "which conda still lists as installed.",
                evidence=(Evidence("", "conda's next update of it will mix the files of both"),),
                fix=Fix(
                    f"Go back to conda's {record.name}, or leave this package to pip from now on.",
                    (Install(record.key, f"=={record.python_version}", conda=f"{record.name} {record.version}"),),
                ),
            )


def _provider(name: str, record: Package | None, required: bool, snapshot: Snapshot) -> Package | None:
    """Return the copy that Python would import: conda's, or one that pip put over it or in its place."""
    if record is None:
        return snapshot.package(pip_name(name)) if required else None
    return record if record.active else snapshot.package(record.key) or record


def _finding(required_by: Package, spec: MatchSpec, found: Package | None, required: bool) -> Finding:
    name = found.key if found else pip_name(spec.name)
    install = Install(name, spec.pep440(), conda=str(spec))
    fix = Fix(f"Install {spec}.", (install,), alternatives=(upgrade(required_by),))
    finding = unmet_requirement(RULE, "warning", required_by, name, str(spec), found, fix)
    evidence = [*finding.evidence]
    if found and found.conda and spec.build:
        evidence.append(Evidence("build", f"{found.name} {found.version} {found.conda.build}"))
    if found and not found.conda:
        evidence.append(Evidence("", f"pip installed {found.label}, and conda does not know of it"))
    if not required:
        evidence.append(Evidence("", f"{required_by.name} does not need {spec.name}, but limits its version"))
    return replace(finding, evidence=tuple(evidence))


def _virtual(required_by: Package, spec: MatchSpec, required: bool, snapshot: Snapshot) -> Iterator[Finding]:
    """Check a requirement on a virtual package such as `__glibc`. A machine without `__cuda` is not a fault."""
    system = snapshot.system
    if spec.name == "__glibc" and system.libc == "glibc" and spec.matches(system.libc_version) is False:
        subject, has = "glibc", f"glibc {system.libc_version}"
    elif spec.name == "__glibc" and system.libc == "musl" and required:
        subject, has = "glibc", "musl in place of glibc"
    elif spec.name == "__cuda" and spec.matches(snapshot.gpu.driver_cuda) is False:
        subject, has = "driver", f"a driver for CUDA {snapshot.gpu.driver_cuda}"
    elif spec.name in _SYSTEMS and required and system.os not in (None, "other", *_SYSTEMS[spec.name]):
        subject, has = "python", f"another operating system ({system.os})"
    else:
        return
    message = f"{required_by.label} requires {spec}, but this machine has {has}."
    yield Finding(
        RULE,
        "warning",
        (required_by.key, subject),
        message,
        fix=Fix("Create the environment again on this machine, so that conda picks builds that fit it."),
        causes=(pair_cause(required_by.key, subject),),
        declared=True,
        unmet=(UnmetRequirement(required_by.key, subject, message),),
    )
