"""Names the prebuilt wheel of an extension of torch, or says what building it will take."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.prebuilt import PrebuiltRow, prebuilt_rows
from envdoctor.data.wheels import torch_releases
from envdoctor.engine.accelerators import cuda
from envdoctor.engine.checks.compilers import SETUP_PY, faults_of
from envdoctor.engine.frameworks.base import FrameworkBuild, is_x86
from envdoctor.engine.frameworks.builds import framework_build
from envdoctor.engine.frameworks.torch_releases import fitting_wheels, supports_python, variant_name
from envdoctor.model.causes import Cause, pair_cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix, Install, Reinstall, Remove, Upgrade
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs import ranges
from envdoctor.specs.versions import dotted, numbers, satisfies


def source_builds(snapshot: Snapshot) -> Iterator[Finding]:
    """A requirements file asks for such a package by name, and the default index has only its source."""
    if snapshot.origin != "listing" or not snapshot.project_files or snapshot.packages_complete:
        return
    for package in filter(None, map(snapshot.package, prebuilt_rows())):
        torch = _published_torch(snapshot)
        if torch and package.manager == "pip" and not (package.url or snapshot.extra_indexes):
            row = next(_fitting(package.key, torch, _wanted(package.key, None, snapshot), snapshot), None)
            if not (row and row.releases):  # or its setup.py downloads that wheel
                yield Finding(
                    "prebuilt-wheel",
                    "warning" if snapshot.gpu.assumed else "note",
                    (package.key, "torch"),
                    f"Installing {package.label} beside {torch.label} may start a long build from source.",
                    causes=(pair_cause(package.key, "torch"),),
                )


def with_prebuilt_wheel(finding: Finding, snapshot: Snapshot) -> Finding:
    """Complete the fix of a finding by which such a package is missing, or does not fit torch."""
    actions = finding.fix.actions if finding.fix else ()
    installed = [one.package for one in actions if isinstance(one, Install | Reinstall | Upgrade)]
    for name in (name for name in finding.subjects if name in prebuilt_rows()):
        at_fault = {pair_cause(name, "torch"), Cause("absent", (name,))}.intersection(finding.causes)
        keeps_torch = not set(installed) - {name} or pair_cause(name, "torch") in finding.causes
        torch = _published_torch(snapshot) if (at_fault or name in installed) and keeps_torch else None
        if torch is None:
            continue
        wanted = _wanted(name, finding.fix, snapshot)
        if row := next(_fitting(name, torch, wanted, snapshot), None):
            removals = tuple(one for one in actions if isinstance(one, Remove))
            fix = _install(name, row, torch, removals, snapshot)
            kept = finding.fix if finding.fix and installed else None
            return replace(finding, fix=replace(fix, alternatives=(kept,) if kept else ()))
        return replace(finding, evidence=(*finding.evidence, *_building(name, torch, wanted, snapshot)))
    return finding


def _published_torch(snapshot: Snapshot) -> FrameworkBuild | None:
    """The wheels are for PyTorch's own builds, on Linux."""
    torch = framework_build(snapshot, "torch")
    known = torch and torch.is_usual_wheel and torch.release and (torch.build.cuda or torch.build.accelerator == "cpu")
    return torch if known and is_x86(snapshot) and snapshot.system.os in (None, "linux") else None


def _wanted(name: str, fix: Fix | None, snapshot: Snapshot) -> str:
    """Return the versions that the fix, the project and the other packages allow."""
    package = snapshot.package(name)
    limits = [one.specifier for one in (fix.actions if fix else ()) if isinstance(one, Install) and one.package == name]
    limits += (one.specifier for file in snapshot.project_files for one in file.requirements if one.name == name)
    limits += (specifier for build in snapshot.builds for other, specifier in build.accepts if other == name)
    for other in snapshot.active.values():
        limits += (one.specifier for one in other.requirements if one.name == name and not one.optional)
    limits.append((package and package.constraint) or "")
    return ranges.intersect(*filter(ranges.is_valid, limits))


def _fitting(name: str, torch: FrameworkBuild, wanted: str, snapshot: Snapshot) -> Iterator[PrebuiltRow]:
    """Yield the rows that fit, those of the installed version first."""
    own = (snapshot.version(name) or "").partition("+")[0]
    rows = sorted(prebuilt_rows()[name], key=lambda row: row.version != own)
    return (row for row in rows if _fits(row, torch.release, torch.build.cuda, wanted, snapshot))


def _fits(row: PrebuiltRow, torch: tuple[int, ...], built_with: str | None, wanted: str, snapshot: Snapshot) -> bool:
    python = dotted(numbers(snapshot.interpreter.version)[:2])
    platform = dotted(numbers(built_with)[:1]) if row.releases else variant_name("cuda", built_with)
    versions = ((dotted(torch[:2]), row.torch), (python, row.python), (row.version, wanted))
    return platform in row.cuda and all(not version or satisfies(version, allowed) for version, allowed in versions)


def _install(
    name: str, row: PrebuiltRow, torch: FrameworkBuild, removals: tuple[Remove, ...], snapshot: Snapshot
) -> Fix:
    series, python = dotted(torch.release[:2]), "".join(map(str, numbers(snapshot.interpreter.version)[:2]))
    built_for = f"built for torch {series} and {torch.platform}"
    first = "".join(f"Uninstall {one.package}. " for one in removals)
    if row.page:
        page = row.page.format(torch=series, variant=variant_name("cuda", torch.build.cuda))
        requirement = f"{name}=={row.version}" if row.version else name
        again = " --force-reinstall --no-deps" if snapshot.has(name) and snapshot.origin != "listing" else ""
        return Fix(f"{first}Install the wheel {built_for}: pip install{again} {requirement} --find-links {page}")
    # PyTorch's wheels took up the C++11 ABI with CUDA 12.6 in 2.6, and everywhere in 2.7.
    new_abi = (torch.release[:2], numbers(torch.build.cuda)) >= ((2, 6), (12, 6))
    local = f"cu{numbers(torch.build.cuda)[0]}torch{series}cxx11abi{str(new_abi).upper()}"
    file = f"{name.replace('-', '_')}-{row.version}+{local}-cp{python or '3XX'}-cp{python or '3XX'}-linux_x86_64.whl"
    url = f"{row.releases}/{row.tag or f'v{row.version}'}/{file}"
    if not python:
        return Fix(f"Install the wheel {built_for}, with your Python's version in its name: {url}")
    install = Install(name, f"=={row.version}", url=url)
    return Fix(f"{first}Install {file}, which is {built_for}.", (*removals, install))


def _building(name: str, torch: FrameworkBuild, wanted: str, snapshot: Snapshot) -> Iterator[Evidence]:
    python = dotted(numbers(snapshot.interpreter.version)[:2])
    here = f"torch {dotted(torch.release[:2])}, {torch.platform}" + (f" and Python {python}" if python else "")
    yield Evidence("wheel", f"none of {name}{wanted} is known for {here}, so installing it starts a long build")
    if torch.build.cuda and snapshot.toolchain and snapshot.toolchain.toolkits is not None:
        faults = [one.finding.message for one in faults_of(snapshot, SETUP_PY) if not one.when]
        yield Evidence("build", f"it will fail here: {faults[0]}" if faults else "nothing was found that would stop it")
    series = [row for row in torch_releases() if supports_python(row, snapshot)]
    place = sum(numbers(row.torch)[:2] < torch.release[:2] for row in series)
    for _, other in sorted(enumerate(series), key=lambda item: (abs(item[0] - place), -item[0])):
        for wheel in fitting_wheels(other, cuda, snapshot):
            rows = prebuilt_rows()[name]
            if any(_fits(row, numbers(other.torch), wheel.built_with, wanted, snapshot) for row in rows):
                yield Evidence("nearest", f"torch {other.torch} for CUDA {wheel.built_with} has a wheel")
                return
