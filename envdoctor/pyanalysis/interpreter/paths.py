"""Evaluates paths and folder listings.

That is needed for programs that add to `sys.path`, and for packages that import every file of a folder.
Functions are recognised by their last name, since `os.path` is bound in many ways.
"""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from envdoctor.model.files import Kind, entries, kind_of
from envdoctor.pyanalysis.finder import Finder
from envdoctor.pyanalysis.interpreter.operations import container_of
from envdoctor.pyanalysis.modules import UNKNOWN, Module, Value, elements
from envdoctor.util.records import frozen

_OF_ONE_PATH: dict[str, Callable[[str], Value]] = {
    "basename": posixpath.basename,
    "dirname": posixpath.dirname,
    "normpath": posixpath.normpath,
    "split": posixpath.split,
    "splitext": posixpath.splitext,
    "str": str,
    "fspath": str,
}
_ABSOLUTE = ("abspath", "realpath", "resolve", "absolute")
_KIND_TESTS = {"isdir": "dir", "is_dir": "dir", "isfile": "file", "is_file": "file"}


@frozen
class Path:
    """A `pathlib.Path`, or an entry from `os.scandir`."""

    text: str

    def attribute(self, name: str) -> Value:
        parent, last = posixpath.split(self.text)
        stem, suffix = posixpath.splitext(last)
        if name == "parents":
            ancestors = [parent]
            while (above := posixpath.dirname(ancestors[-1])) != ancestors[-1]:
                ancestors.append(above)
            return tuple(map(Path, ancestors))
        known = {"parent": Path(parent or "."), "name": last, "stem": stem, "suffix": suffix, "path": self.text}
        return known.get(name, UNKNOWN)


class ModuleInfo(NamedTuple):
    """What `pkgutil.iter_modules` yields."""

    module_finder: Value
    name: str
    ispkg: bool


def text_of(value: Value) -> str | None:
    return value.text if isinstance(value, Path) else value if isinstance(value, str) else None


def module_attribute(module: Module, name: str) -> Value:
    """Return `__file__`, `__path__` or `__name__`."""
    if name == "__file__" and module.spec.kind == "source" and module.spec.path.endswith(".py"):
        return module.spec.path
    return {"__path__": module.spec.folders or UNKNOWN, "__name__": module.name}.get(name, UNKNOWN)


class PathFunctions:
    """The functions of `os.path`, `pathlib`, `glob` and `pkgutil`, for one run of one module."""

    def __init__(self, finder: Finder, module: Module) -> None:
        self._finder, self._view = finder, finder.runtime.view
        self._may_list = module.summary is not None and module.summary.imports_folder
        self._home = posixpath.dirname(module.spec.path)
        self.listed: dict[str, Mapping[str, Kind]] = {}

    def call(self, name: str, receiver: Value, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Return the result, or UNKNOWN for any other function. `receiver` is what stands before the dot."""
        if name in ("iter_modules", "walk_packages"):
            given = {**dict(zip(("path", "prefix"), arguments, strict=False)), **keywords}
            return self._modules(given.get("path"), given.get("prefix", ""), recursive=name == "walk_packages")
        is_method = isinstance(receiver, Path)
        texts = [text_of(value) for value in ([receiver, *arguments] if is_method else arguments)]
        paths = [text for text in texts if text is not None]
        if keywords or len(paths) != len(texts):
            return UNKNOWN
        if name in ("getcwd", "cwd") and not paths and (folder := self._finder.working_folder):
            return folder if name == "getcwd" else Path(folder)
        if name in ("Path", "joinpath"):
            return Path(posixpath.join(*paths or ["."]).rstrip("/") or "/")
        if not paths:
            return UNKNOWN
        if name in ("join", "glob"):
            joined = posixpath.join(*paths)
            return joined if name == "join" else self._glob(joined, Path if is_method else str)
        return self._of_one_path(name, paths[0], receiver) if len(paths) == 1 else UNKNOWN

    def _of_one_path(self, name: str, path: str, receiver: Value) -> Value:
        if name in _OF_ONE_PATH:
            return _OF_ONE_PATH[name](path)
        if name in _ABSOLUTE:
            path = path if _is_absolute(path) else posixpath.join(self._finder.working_folder or "", path)
            if not _is_absolute(path):
                return UNKNOWN
            return Path(posixpath.normpath(path)) if isinstance(receiver, Path) else posixpath.normpath(path)
        folder, last = posixpath.split(path)
        if name in _KIND_TESTS and folder in self.listed:  # any other file may be made while the program runs
            return self.listed[folder].get(last) == _KIND_TESTS[name]
        if name in ("listdir", "scandir", "iterdir") and (names := self._list(path)) is not None:
            # basicsr's and mmcv's own `scandir` yield names, as `listdir` does.
            as_entries = name == "iterdir" or (name == "scandir" and getattr(receiver, "name", "") == "os")
            return container_of(Path(f"{path}/{one}") if as_entries else one for one in sorted(names))
        return UNKNOWN

    def _list(self, folder: str) -> Mapping[str, Kind] | None:
        """List a folder of code. Any other may hold a data set."""
        if not (self._may_list and _is_absolute(folder)):
            return None
        if folder != self._home and not kind_of(self._view, f"{folder}/__init__.py"):
            return None
        return self.listed.setdefault(folder, entries(self._view, folder))

    def _glob(self, pattern: str, convert: Callable[[str], Value]) -> Value:
        folder, last = posixpath.split(pattern)
        names = self._list(folder)
        if names is None or "**" in last:
            return UNKNOWN
        found = (name for name in sorted(names) if fnmatch.fnmatchcase(name, last) and name[0] != ".")
        return container_of(convert(f"{folder}/{name}") for name in found)

    def _modules(self, path: Value, prefix: Value, *, recursive: bool) -> Value:
        folders = [text_of(folder) for folder in elements(path) or [None]]
        if not isinstance(prefix, str) or any(folder is None or self._list(folder) is None for folder in folders):
            return UNKNOWN
        # Without a prefix, `walk_packages` cannot import the subpackages, and does not enter them.
        found = (self._modules_in(folder or "", prefix, recursive and bool(prefix)) for folder in folders)
        return container_of(module for modules in found for module in modules)

    def _modules_in(self, folder: str, prefix: str, recursive: bool) -> Iterator[ModuleInfo]:
        for name in sorted({file.partition(".")[0] for file in self._list(folder) or ()} - {"", "__init__"}):
            spec = self._finder.find(name, [folder])
            if spec and spec.kind != "namespace":
                yield ModuleInfo(UNKNOWN, prefix + name, bool(spec.folders))
                if recursive and spec.folders:
                    yield from self._modules_in(spec.folders[0], f"{prefix}{name}.", recursive)


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"
