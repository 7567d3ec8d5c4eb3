"""The functions of `os.path`, `pathlib` and `glob`, and the constants that describe a system.

Paths have forward slashes on every system.
"""

from __future__ import annotations

import ast
import fnmatch
import posixpath
from collections.abc import Callable, Sequence

from envdoctor.pyanalysis.containers import ListValue
from envdoctor.pyanalysis.evaluator.functions import Known
from envdoctor.pyanalysis.evaluator.interpreter import Interpreter
from envdoctor.pyanalysis.values import (
    HOLE,
    MISSING,
    UNKNOWN,
    Arguments,
    Symbol,
    Value,
    each_of,
    text_or_pattern,
    with_holes,
)
from envdoctor.util.records import frozen

_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "Darwin"}


@frozen
class Path(Symbol):
    """A `pathlib.Path`, or an entry from `os.scandir`."""

    text: str

    def attribute(self, name: str) -> Value:
        parent, last = posixpath.split(self.text)
        if name == "parents" and HOLE not in self.text:
            ancestors = [parent]
            while (above := posixpath.dirname(ancestors[-1])) != ancestors[-1]:
                ancestors.append(above)
            return tuple(map(Path, ancestors))
        if name == "parent":
            return Path(_dirname(self.text) or ".")
        stem, suffix = posixpath.splitext(last)
        texts = {"name": last, "stem": stem, "suffix": suffix, "path": self.text, "__str__": self.text}
        return texts[name] if name in texts and (HOLE not in self.text or name == "__str__") else UNKNOWN

    def combine(self, operator: ast.operator, right: Value) -> Value:
        return _path(self.text, text_of(right)) if isinstance(operator, ast.Div) else UNKNOWN


def text_of(value: Value) -> str:
    """Return a path's text, with holes for what is unknown of it."""
    return (value.text if isinstance(value, Path) else with_holes(value)).replace("\\", "/")


def is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:3] == ":/"


def system_constants(platform: str | None, version: Sequence[int] = (), machine: str | None = None) -> dict[str, Value]:
    """Return what a module can learn of the Python that runs it. `platform` is as in `sys.platform`."""
    windows = platform == "win32"
    known: dict[str, Value] = {
        "sys.platform": platform,
        "os.name": platform and ("nt" if windows else "posix"),
        "platform.system()": _SYSTEMS.get(platform or ""),
        "platform.machine()": machine,
        "sys.version_info": (*version[:3], *[UNKNOWN] * 5)[:5],
    }
    separators = {"pardir": "..", "curdir": ".", "pathsep": platform and (";" if windows else ":")}
    separators["sep"] = "/" if platform and not windows else None
    known |= {f"{module}.{name}": text for module in ("os", "os.path") for name, text in separators.items()}
    return {name: value for name, value in known.items() if value}


def _join(*parts: str) -> str:
    start = max((index for index, part in enumerate(parts) if is_absolute(part)), default=0)
    return posixpath.join(*parts[start:] or [""])


def _path(*parts: str) -> Path:
    return Path(_join(*parts).rstrip("/") or ("/" if any(parts) else "."))


def _dirname(path: str) -> str:
    return path if path.endswith(HOLE) and "/" not in path else posixpath.dirname(path)


def _normal(path: str) -> str:
    return path if HOLE in path else posixpath.normpath(path)


def _absolute(frame: Interpreter, path: str) -> str:
    return _normal(path if path.startswith(HOLE) else _join(frame.working_folder or HOLE, path))


def of_paths(function: Callable[..., Value], size: int | None = 1) -> Known:
    """Make a known function of one that takes a frame and texts. Holes in a string that it returns are kept."""

    def call(frame: Interpreter, arguments: Arguments) -> Value:
        def apply(*values: Value) -> Value:
            result = function(frame, *map(text_of, values))
            return text_or_pattern(result) if isinstance(result, str) else result

        fits = arguments.plain and size in (None, len(arguments.positional))
        return each_of(arguments.positional, apply) if fits else MISSING

    return call


def _exact(function: Callable[[str], Value]) -> Known:
    return of_paths(lambda frame, path: UNKNOWN if HOLE in path else function(path))


def _is_kind(*kinds: str) -> Known:
    def test(frame: Interpreter, path: str) -> Value:
        kind = UNKNOWN if HOLE in path else frame.kind_of(path)
        return UNKNOWN if kind is UNKNOWN else kind in kinds

    return of_paths(test)


def _listing(*, as_paths: bool) -> Known:
    def listed(frame: Interpreter, folder: str) -> Value:
        names = frame.list_folder(folder)
        if names is None:
            return UNKNOWN
        return ListValue(Path(f"{folder}/{name}") if as_paths else name for name in sorted(names))

    return of_paths(listed)


def _glob(frame: Interpreter, *parts: str) -> Value:
    """With two parts, the first is a `Path`, and so are the results."""
    folder, last = posixpath.split(_join(*parts))
    names = None if "**" in last or HOLE in last else frame.list_folder(folder)
    if names is None:
        return UNKNOWN
    found = (f"{folder}/{name}" for name in sorted(names) if fnmatch.fnmatchcase(name, last) and name[0] != ".")
    return ListValue(map(Path, found) if len(parts) > 1 else found)


PATH_FUNCTIONS: dict[str, Known] = {
    "os.path.join": of_paths(lambda frame, *parts: _join(*parts), None),
    "os.path.dirname": of_paths(lambda frame, path: _dirname(path)),
    "os.path.normpath": of_paths(lambda frame, path: _normal(path)),
    "os.path.basename": _exact(posixpath.basename),
    "os.path.split": _exact(posixpath.split),
    "os.path.splitext": _exact(posixpath.splitext),
    "os.getcwd": of_paths(lambda frame: frame.working_folder or UNKNOWN, 0),
    "pathlib.Path.cwd": of_paths(lambda frame: Path(frame.working_folder or HOLE), 0),
    "os.listdir": _listing(as_paths=False),
    "Path.glob": of_paths(_glob, 2),
    **dict.fromkeys(("glob.glob", "glob.iglob"), of_paths(_glob)),
    **dict.fromkeys(("os.scandir", "Path.iterdir"), _listing(as_paths=True)),
    **dict.fromkeys(("os.fspath", "Path.as_posix"), of_paths(lambda frame, path: path)),
    **dict.fromkeys(("os.path.abspath", "os.path.realpath"), of_paths(_absolute)),
    **dict.fromkeys(("Path.resolve", "Path.absolute"), of_paths(lambda frame, path: Path(_absolute(frame, path)))),
    **dict.fromkeys(
        ("pathlib.Path", "pathlib.PurePath", "pathlib.WindowsPath", "Path.joinpath"),
        of_paths(lambda frame, *parts: _path(*parts), None),
    ),
    **dict.fromkeys(("os.path.isdir", "Path.is_dir"), _is_kind("dir")),
    **dict.fromkeys(("os.path.isfile", "Path.is_file"), _is_kind("file")),
    **dict.fromkeys(("os.path.exists", "Path.exists"), _is_kind("dir", "file")),
}
