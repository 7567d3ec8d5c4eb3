"""Small environments, and what the planner prints for them."""

import zipfile
from dataclasses import replace
from pathlib import Path

from envdoctor.model.findings import Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.location import Location
from envdoctor.model.packages import CondaRecord, Package
from envdoctor.model.project import ProjectFile, ProjectRequirement
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.system import Interpreter, System
from envdoctor.plans.plan import plan_fixes
from envdoctor.specs.requirements import parse_requirement

PIP = "/env/bin/python -m pip"


def pip(name, version, *requires, **fields):
    return Package(name, version, requires=requires, **fields)


def conda(name, version, *depends, **fields):
    record = CondaRecord("b_0", "conda-forge", depends=depends)
    return Package(name, version, "conda", **{"dist_name": name, "requires": (), **fields}, conda=record)


def environment(*packages, origin="live", system=None, **interpreter):
    usual = {"executable": "/env/bin/python", "prefix": "/env", "kind": "venv", "manager": "pip", "has_pip": True}
    return Snapshot(
        origin=origin,
        interpreter=Interpreter(**{"version": "3.11.7", **usual, **interpreter}),
        system=system or System(os="linux"),
        packages=packages,
        packages_complete=True,
    )


def planned(snapshot, *fixes, severity="error"):
    findings, plan = plan_fixes(snapshot, [Finding("rule", severity, (), "", fix=fix) for fix in fixes])
    return [finding.fix for finding in findings], plan


def commands(snapshot, *actions):
    return planned(snapshot, Fix("Do it.", actions))[0][0].commands


def with_project(snapshot, *lines, path="requirements.txt", format="requirements", tool="pip", kind="requirement"):
    parsed = enumerate(map(parse_requirement, lines), 1)
    requirements = (ProjectRequirement(r.name, Location(path, i), r.specifier, kind, url=r.url) for i, r in parsed)
    return replace(snapshot, project="/p", project_files=(ProjectFile(path, format, tool, tuple(requirements)),))


def publish(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    headers = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {**files, f"{info}/METADATA": "\n".join(headers) + "\n"}
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(Path(folder, f"{name}-{version}-py3-none-any.whl"), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
