"""Decides which findings matter to the program that `--for` names."""

from __future__ import annotations

from envdoctor.engine.frameworks.jax import cuda_plugins
from envdoctor.model.findings import PROJECT, Finding
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.subjects import is_package


def concerns_program(finding: Finding, snapshot: Snapshot) -> bool:
    """Whether the program reaches the packages at fault. Without `--for`, every finding counts."""
    if snapshot.imports is None or snapshot.imports.used is None:
        return True
    if finding.modules or (PROJECT in (*finding.subjects, *finding.affects) and not finding.declared):
        return True  # it was found by following the program
    imported = {*snapshot.imports.used, PROJECT}
    imported.update(cuda_plugins(snapshot) if "jax" in imported else ())  # JAX finds them by their entry points
    if finding.unmet:
        return any(one.required_by in imported or not snapshot.has(one.required_by) for one in finding.unmet)
    # Packages named python and cuda-toolkit exist, but those subjects mean more than the package.
    packages = {name for name in finding.subjects if is_package(name) and snapshot.has(name)}
    # A package also reaches what it requires, such as a library that it loads or a back end that it imports later.
    users = filter(None, map(snapshot.package, imported & {*packages, *finding.affects}))
    reached = packages & imported.union(*(user.dependencies for user in users))
    return len(reached) >= min(2, len(packages))  # it takes two to conflict
