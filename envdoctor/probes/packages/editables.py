"""Editable installs and import hooks: what the .pth files of each package point at."""

from __future__ import annotations

import ast
import posixpath
import re
from dataclasses import field

from envdoctor.model.files import FileView, read_text
from envdoctor.probes.packages.inventory import Installation
from envdoctor.util.records import frozen


@frozen
class Pointers:
    folders: list[str] = field(default_factory=list)  # added to the path
    modules: dict[str, str] = field(default_factory=dict)  # redirected: a module, and its path
    hooked: set[str] = field(default_factory=set)  # top-level names that a hook we cannot follow mentions


def pointers_of(view: FileView, installation: Installation) -> Pointers:
    pointers, site = Pointers(), installation.package.location
    for path in (path for path in installation.files if ".pth" in path):
        if path.endswith(".pth") and posixpath.dirname(path) == site:
            for line in (read_text(view, path) or "").splitlines():
                if hook := re.match(r"import[ \t]+([\w.]+)", line):
                    _read_hook(pointers, read_text(view, f"{site}/{hook[1]}.py") or "", installation)
                elif line.strip() and not line.startswith("#"):
                    pointers.folders.append(posixpath.normpath(posixpath.join(site, line.rstrip().replace("\\", "/"))))
    return pointers


def _read_hook(pointers: Pointers, source: str, installation: Installation) -> None:
    mapped = _setuptools_mapping(source) or dict(re.findall(r"map_module\('([\w.]+)', '([^']+)'\)", source))
    for module, target in mapped.items():
        pointers.modules[module] = target.replace("\\", "/").removesuffix("/__init__.py")
    if not mapped and installation.package.editable:  # meson-python, scikit-build-core and others
        pointers.hooked.update(re.findall(r"""['"]([A-Za-z_]\w*)['"]""", source[source.rfind("\ninstall(") + 1 :]))


def _setuptools_mapping(source: str) -> dict[str, str]:
    found = re.search(r"^MAPPING[^=\n]*= (\{.*\})$", source, re.MULTILINE)
    try:
        return {str(module): str(path) for module, path in ast.literal_eval(found[1]).items()} if found else {}
    except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError):
        return {}
