"""`check Dockerfile --resolve`: an installer chooses the versions that the file leaves open, and their dependencies."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.api.checking import check_snapshot
from envdoctor.api.fixing import Options, check_resolved
from envdoctor.data.frameworks import torch_family
from envdoctor.data.images import build_recipes
from envdoctor.engine.frameworks.provenance import is_custom
from envdoctor.model.findings import PROJECT, Skipped
from envdoctor.model.imports import ImportFacts
from envdoctor.model.packages import Package
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers
from envdoctor.targets.documents import is_dockerfile as is_dockerfile
from envdoctor.util.errors import InputError
from envdoctor.util.text import listed, unique

_NOT_LOADED = Skipped("files", "native libraries were not examined: they depend on the image's own system")


def check_resolved_image(image: Snapshot, python: str | None, settings: Settings, options: Options) -> Report:
    """Install what the Dockerfile names into a new environment here, and check the image as if it held that."""
    minor = dotted(numbers(image.interpreter.version)[:2])
    python = python or (shutil.which(f"python{minor}") if minor else None)
    if python is None:
        raise InputError(
            f"--resolve needs a Python {minor or 'of the version that the image has'}: give it with --python"
        )
    compiled = {recipe.package for recipe in build_recipes()} - set(options.build)
    left_out = [p for p in image.active.values() if p.conda or p.url or p.key in compiled or is_custom(p.version)]
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "requirements.txt")
        with open(path, "w", encoding="utf-8") as file:
            wanted = [package for package in image.active.values() if package not in left_out]
            file.writelines(f"{line}\n" for line in _lines(wanted, image.extra_indexes))
        # With no machine named, the installer is not steered to builds that suit one: the Dockerfile does not do that.
        tried = check_resolved(path, python, Settings(), options)
    if not tried.changes:
        reason = next((finding.message for finding in tried.findings), "nothing was installed")
        failed = Skipped("resolve", f"its packages could not be installed together: {reason}", essential=True)
        return check_snapshot(replace(image, skipped=(*image.skipped, failed)), settings)
    return check_snapshot(_holding(image, tried.snapshot, left_out), settings)


def _lines(packages: Sequence[Package], extra_indexes: Sequence[str]) -> Iterator[str]:
    indexes = [*extra_indexes, *filter(None, (package.index for package in packages))]
    for package in packages:
        extras = f"[{','.join(package.extras)}]" if package.extras else ""
        yield package.key + extras + (f"=={package.version}" if package.version else package.constraint or "")
        if package.key == "torch" and (variant := (package.version or "").partition("+")[2]):
            indexes.append(torch_family().index_of(variant))
    yield from (f"--extra-index-url {url}" for url in unique(indexes) if "://" in url)


def _holding(image: Snapshot, resolved: Snapshot, left_out: Sequence[Package]) -> Snapshot:
    """Return the image's snapshot with the resolved packages. The rest of the machine stays the Dockerfile's."""
    names = {package.key for package in left_out}
    skipped = [*(one for one in image.skipped if one.check != "files"), _NOT_LOADED]
    if names:
        skipped.append(Skipped("resolve", f"not installed here, nor their dependencies: {listed(sorted(names), 8)}"))
    return replace(
        image,
        packages=(*(package for package in resolved.packages if package.key not in names), *left_out),
        builds=(*(one for one in resolved.builds if one.package not in names), *image.builds),
        imports=None if names or resolved.imports is None else _of_packages(resolved.imports),
        skipped=tuple(skipped),
    )


def _of_packages(imports: ImportFacts) -> ImportFacts:
    """Return the facts without those of the working folder's scripts, which the image may not hold."""
    roots = (replace(fault, roots=tuple(r for r in fault.roots if r.owner != PROJECT)) for fault in imports.faults)
    return ImportFacts(tuple(fault for fault in roots if fault.importer != PROJECT and fault.roots))
