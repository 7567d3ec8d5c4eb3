"""Builds that lack their compiled part, or their GPU kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envdoctor.data.incomplete import incomplete_packages, is_placeholder, known_placeholder
from envdoctor.model.files import read_text
from envdoctor.model.gpu import Build, MissingPart
from envdoctor.model.imports import Reach
from envdoctor.probes.builds.reading import files_of
from envdoctor.probes.context import Context

_GPU_CODE = {".nv_fatbin", ".hip_fatbin"}


def incomplete_builds(context: Context, reach: Reach) -> Iterator[Build]:
    rows = incomplete_packages()
    for name in rows.gpu_kernels:
        installation = context.inventory.get(name)
        paths = [path for path in (installation.files if installation else ()) if path.endswith(".so")]
        binaries = [context.binaries.get_elf(path) for path in paths]
        if binaries and all(one and _GPU_CODE.isdisjoint(one.elf.sections) for one in binaries):
            yield Build(name, accelerator="cpu")
    for package in filter(is_placeholder, context.inventory.packages):
        known = known_placeholder(package.key)  # its user computes the names, so the import analysis is never sure
        script = read_text(context.machine.view, reach.files[0]) if known and reach.files else None
        if known and re.search(rf"(?m)^from {known.module} import (\([^)]*|.*)\b{known.supplies}", script or ""):
            yield Build(package.key, missing_part=MissingPart(known.module, known.supplies, True, True))
    for row in rows.compiled:
        folder, _, stem = row.extension.replace(".", "/").rpartition("/")
        files = files_of(context, row.packages)
        names = files.names_in(folder) if files else []  # none for an editable install, which is somewhere else
        if files and names and not any(name.partition(".")[0] == stem for name in names):
            part = MissingPart(row.module, row.extension, row.module in reach.certain, row.module in reach.possible)
            yield Build(files.key, missing_part=part)
