"""Packages that are there only in name: placeholders, meta packages, and builds without their compiled part."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.data.frameworks import torch_family
from envdoctor.data.incomplete import incomplete_packages, is_placeholder, known_placeholder
from envdoctor.engine.checks.gpu.severity import expects_gpu, gpu_need
from envdoctor.engine.frameworks.builds import framework_build
from envdoctor.engine.frameworks.torch_releases import variant_name
from envdoctor.model.causes import Cause, files_cause, pair_cause
from envdoctor.model.findings import PROJECT, Evidence, Finding, Severity
from envdoctor.model.fixes import Fix, Install, Remove
from envdoctor.model.gpu import MissingPart
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import normalize, satisfies
from envdoctor.util.text import listed, unique

RULE = "incomplete-package"


def only_in_name(snapshot: Snapshot) -> Iterator[Finding]:
    for package in filter(is_placeholder, snapshot.active.values()):
        yield from _placeholder(package, snapshot)
    yield from _meta_packages(snapshot)
    for build in snapshot.builds:
        if build.missing_part and not known_placeholder(build.package):
            yield _without_extension(build.package, build.missing_part, snapshot)
        elif build.accelerator == "cpu" and build.package in incomplete_packages().gpu_kernels:
            yield from _without_kernels(build.package, snapshot)


def _users_of(name: str, snapshot: Snapshot) -> list[str]:
    return [one.key for one in snapshot.active.values() if name in one.dependencies]


def _placeholder(package: Package, snapshot: Snapshot) -> Iterator[Finding]:
    """A failing import of what it should have supplied is folded into this finding, and makes it an error."""
    users, known = _users_of(package.key, snapshot), known_placeholder(package.key)
    message = f"{package.label} is an empty placeholder"
    severity: Severity = "note"
    fix = Fix(f"Install the real {package.key}, as its own documentation says.")
    if known and known.user in users:
        message += f", so {snapshot.label(known.user)} has no {known.supplies}"
        severity = "note" if _users_of(known.user, snapshot) else "warning"  # those may do without it
        if any(build.package == package.key and build.missing_part for build in snapshot.builds):
            severity, users = "error", [*users, PROJECT]
    if known and (torch := framework_build(snapshot, "torch")) and torch.built_with and not torch.custom:
        index = torch_family().index_of(variant_name(torch.build.accelerator, torch.built_with))
        install = Install(package.key, f">{package.version}", index=index)
        fix = Fix(f"Install {package.key} from {index}, which has the real wheels.", (install,))
    if any(normalize(fault.module) == package.key for fault in (snapshot.imports.faults if snapshot.imports else ())):
        users.append(PROJECT)  # a program that fails to import it has reached it
    cause = Cause("placeholder", (package.key,))
    yield Finding(RULE, severity, (package.key,), f"{message}.", fix=fix, affects=unique(users), causes=(cause,))


def _meta_packages(snapshot: Snapshot) -> Iterator[Finding]:
    for row in incomplete_packages().meta:
        package = snapshot.package(row.package)
        if package is None or "py3-none-any" not in package.tags or not satisfies(package.version, row.releases):
            continue
        parts = list(filter(None, map(snapshot.package, (*row.cores, *row.others))))
        others = [one for one in parts if one.version != package.version]
        if not any(map(snapshot.has, row.cores)):
            problem, fix = f"is only a meta package, without {' or '.join(row.cores)}", Fix(row.advice)
        elif others:
            problem = f"refuses {listed([one.label for one in others])}, of another version"
            installs = tuple(Install(one.key, f"=={package.version}") for one in others)
            fix = Fix(f"Install {listed([one.key for one in others])} {package.version}.", installs)
        else:
            continue
        only_one_framework = bool(others) and all(one.key in row.others for one in others)
        yield Finding(
            RULE,
            "warning" if only_one_framework else "error",
            (package.key, *(one.key for one in others)),
            f"Importing {package.key} will fail: {package.label} {problem}.",
            fix=fix,
            causes=(files_cause(package.key), *(pair_cause(package.key, name) for name in row.others)),
        )


def _without_extension(name: str, part: MissingPart, snapshot: Snapshot) -> Finding:
    """The light build is meant for those who never import that module."""
    row = next(row for row in incomplete_packages().compiled if name in row.packages)
    version = snapshot.version(name)
    full = next((other for releases, other in row.instead if satisfies(version, releases)), name)
    fix = Fix(f"Install a build of {full} with its compiled part.")
    if full != name:
        fix = Fix(f"Replace {name} with {full}, built for this torch.", (Remove(name), Install(full, f"=={version}")))
    return Finding(
        RULE,
        "error" if part.certain else "warning" if part.possible or full == name else "note",
        (name, full),
        f"import {part.module} will fail: {snapshot.label(name)} has no compiled part.",
        evidence=(Evidence("error", f"ModuleNotFoundError: No module named '{part.extension}'"),),
        fix=fix,
        causes=(Cause("own", (name,)),),
        modules=(part.module,) if part.certain else (),
    )


def _without_kernels(name: str, snapshot: Snapshot) -> Iterator[Finding]:
    torch = framework_build(snapshot, "torch")
    if torch and torch.vendor and (expects_gpu(snapshot, torch.vendor) or gpu_need(torch, snapshot)):
        yield Finding(
            RULE,
            "warning",
            (name,),
            f"{snapshot.label(name)} was built without GPU kernels, and fails when it is given a tensor on the GPU.",
            fix=Fix(f"Install a build of {name} for {torch.platform}, or compile it with FORCE_CUDA=1 and a toolkit."),
            causes=(pair_cause(name, "torch"),),
        )
