"""Follows the tests, scripts and notebooks in a folder, for `--for FOLDER`."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.model.files import FileView, kind_of
from envdoctor.probes.context import Context
from envdoctor.probes.imports.scripts import is_notebook, read_script
from envdoctor.pyanalysis.analysis import ImportAnalysis, Script
from envdoctor.pyanalysis.scan.search import has_main_guard
from envdoctor.skips import limited, skip

MAX_PROGRAMS = 2000
MAX_FOLDERS = 5000
_TEST = re.compile(r"test.*\.py|.*_tests?\.py|conftest\.py")
_NOT_SOURCE = re.compile(r"\..*|__pycache__|node_modules|site-packages|build|dist|wandb|mlruns|.*\.egg-info")
# Run by a tool, in an environment of its own.
_TOOL_FILES = ("setup.py", "noxfile.py", "conf.py")


def has_programs(view: FileView, folder: str) -> bool:
    return any(_python_files(view, folder))


def add_folder(analysis: ImportAnalysis, context: Context, label: str, folder: str) -> None:
    """Follow each test, script and notebook, and then the files outside packages that none of them imported."""
    view = context.machine.view
    found = sorted(_python_files(view, folder), key=lambda path: (not path.endswith("/conftest.py"), path))
    paths = limited(found, MAX_PROGRAMS, "files", name=lambda path: posixpath.relpath(path, folder), essential=True)
    others: list[Script] = []
    added: tuple[str, ...] = ()
    for path in paths:
        name = posixpath.normpath(posixpath.join(label, posixpath.relpath(path, folder)))
        try:
            script = read_script(analysis, name, path, essential=True)
        except ValueError as error:
            skip(f"{name} was not examined: {error}", essential=True)
            continue
        if _TEST.fullmatch(posixpath.basename(path)):
            script = _placed(context, folder, script, is_module=True, first=True)
            # What a conftest.py adds to `sys.path` is there for every test.
            module = analysis.add_script(replace(script, search_path=(*script.search_path, *added)))
            if path.endswith("/conftest.py"):
                added = tuple(entry for entry in module.search_path if entry not in script.search_path)
                analysis.imports.preloaded.append(module)
        elif is_notebook(path) or has_main_guard(script.source):
            analysis.add_script(_placed(context, folder, script, is_module=False, first=True))
        elif path == f"{folder}/__init__.py" or not kind_of(view, f"{posixpath.dirname(path)}/__init__.py"):
            others.append(script)
    for script in others:
        if not analysis.imports.has_run(script.path):
            is_module = script.path.endswith("/__init__.py")
            first = is_module or posixpath.dirname(script.path) == folder
            analysis.add_script(_placed(context, folder, script, is_module=is_module, first=first))


def _placed(context: Context, folder: str, script: Script, *, is_module: bool, first: bool) -> Script:
    """Give a file its `sys.path`, and its name if it is imported as pytest imports a test.

    We do not know how it is started, so the project's usual folders are tried when all else fails.
    `first` is False for what may be a helper module, whose neighbours would not shadow installed packages.
    """
    view, project = context.machine.view, context.machine.project
    home = base = posixpath.dirname(script.path)
    packages: list[str] = []
    while kind_of(view, f"{base}/__init__.py") and posixpath.basename(base):
        base, name = posixpath.split(base)
        packages.insert(0, name)
    stem = posixpath.basename(script.path).removesuffix(".py")
    installed = [entry.path for entry in context.interpreter.path]
    own = home if is_notebook(script.path) else base  # inside a package, a script is run with `python -m`
    fallbacks = (own, home, folder, *((project, f"{project}/src") if project else ()))
    path = tuple(dict.fromkeys((*[own] * first, *installed, *fallbacks)))
    name = ".".join(packages if stem == "__init__" else [*packages, stem]) if is_module else "__main__"
    return replace(script, search_path=path, name=name, package=".".join(packages))


def _python_files(view: FileView, folder: str) -> Iterator[str]:
    """Yield the scripts and notebooks at any depth, outside environments and the folders that tools fill."""
    pending, seen = deque([folder]), set[str]()
    while pending:
        current = pending.popleft()
        if len(seen) >= MAX_FOLDERS:
            skip(f"only {MAX_FOLDERS} folders were searched for programs, not {current}", essential=True)
            return
        if (real := view.realpath(current)) in seen:
            continue
        seen.add(real)
        try:
            names = view.listdir(f"{current}/.") or {}  # under its own name, the project's folder shows only modules
        except OSError as error:
            skip(f"{current} was not examined: {error.strerror}", essential=True)
            continue
        if current != folder and ("pyvenv.cfg" in names or "conda-meta" in names):
            continue
        for name, kind in sorted(names.items()):
            if kind == "dir" and not _NOT_SOURCE.fullmatch(name):
                pending.append(f"{current}/{name}")
            elif kind == "file" and name not in _TOOL_FILES and (name.endswith(".py") or is_notebook(name)):
                yield f"{current}/{name}"
