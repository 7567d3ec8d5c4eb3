"""What a user would import or run: each package's top-level modules, and the project's scripts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from envdoctor.model.files import FileView, entries, kind_of
from envdoctor.probes.packages.inventory import Installation
from envdoctor.skips import limited
from envdoctor.specs.versions import normalize

MIN_IMPORTED_FRACTION = 0.2  # a package that imports fewer of its own files is used through its submodules
_INNER = re.compile(r"utils?|contrib|ext|extern(als?)?|vendor(ed)?|compat|sandbox|experimental|integrations?|plugins")
MAX_SCRIPTS = 200
MAX_SUBFOLDERS = 500
# Wheels ship these at the top level by mistake, and nobody imports them.
_STRAY = re.compile(
    r"_.*|tests?|test_.*|.*_tests?|testing|examples?|samples?|demos?|docs?|benchmarks?|scripts|tools"
    r"|setup|conftest|build|bin|noxfile|sitecustomize|usercustomize"
)


def package_roots(
    installation: Installation, elsewhere: Sequence[str]
) -> Iterator[tuple[str, Literal["main", "side"]]]:
    """Yield a distribution's importable packages. The main ones are those named like it; if none is, all are."""
    package = installation.package
    tops = [top for top in dict.fromkeys([*package.modules, *elsewhere]) if not _STRAY.fullmatch(top)]
    names = [name for top in tops for name in _below_namespaces(installation, top)]
    wanted = {package.key.replace("-", ""), re.sub(r"^py(thon)?-?|-py(thon)?$", "", package.key).replace("-", "")}
    main = [name for name in names if normalize(name).replace("-", "") in wanted]
    main = main or [name for name in names if normalize(name) == package.key.partition("-")[0]]
    if not main and len(names) <= 2:
        main = names
    for name in names:
        # A module that only serves a command may do anything when it is imported.
        if name in main or all(name != script.module for script in installation.console_scripts):
            yield name, "main" if name in main else "side"


def _below_namespaces(installation: Installation, top: str) -> list[str]:
    """Return the regular packages inside a namespace package: `google.protobuf`, not `google`."""
    files, start = installation.files, f"{installation.package.location}/"
    if f"{start}{top}/__init__.py" in files:
        return [top]
    inside = [path[len(start) :].split("/") for path in installation.sources if path.startswith(f"{start}{top}/")]
    if not inside:
        return [top]
    packages = {tuple(parts[:-1]) for parts in inside if parts[-1] == "__init__.py"}
    outermost = [parts for parts in packages if not any(parts[:size] in packages for size in range(1, len(parts)))]
    return sorted(
        ".".join(parts) for parts in outermost if all(p.isidentifier() and not _STRAY.fullmatch(p) for p in parts)
    )


def public_parts(location: str, sources: Sequence[str], name: str) -> tuple[int, list[str]]:
    """Return a package's number of files, and its `api` module and public subpackages, largest first."""
    start = f"{location}/{name.replace('.', '/')}/"
    inside = {path[len(start) :] for path in sources if path.startswith(start)}
    sizes = Counter(path.partition("/")[0] for path in sorted(inside) if "/test" not in f"/{path}")
    folders = (part for part, _ in sizes.most_common() if f"{part}/__init__.py" in inside)
    public = [part for part in folders if not _STRAY.fullmatch(part) and not _INNER.fullmatch(part)]
    return sizes.total(), [*(["api"] if "api.py" in sizes else []), *public]


def project_scripts(view: FileView, project: str) -> list[str]:
    names = [name for name, kind in entries(view, project).items() if kind == "file" and name.endswith(".py")]
    return limited(sorted(name for name in names if not _STRAY.fullmatch(name[:-3])), MAX_SCRIPTS, "scripts")


def project_packages(view: FileView, project: str) -> list[str]:
    """Return the folders that are packages. None is listed, since it may hold a data set."""
    folders = sorted(name for name, kind in entries(view, project).items() if kind == "dir" and name.isidentifier())
    candidates = limited((name for name in folders if not _STRAY.fullmatch(name)), MAX_SUBFOLDERS, "project folders")
    return [name for name in candidates if kind_of(view, f"{project}/{name}/__init__.py")]
