"""What a Python file tells the Windows loader: folders to search, and DLLs to load.

This reads delvewheel's block, torch's loading of `torch/lib/*.dll`, and a project's own `os.add_dll_directory`.
"""

from __future__ import annotations

import ast
import fnmatch
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

from envdoctor.model.files import entries
from envdoctor.model.windows_paths import WindowsFiles, has_drive
from envdoctor.probes.context import Context
from envdoctor.probes.libraries.loader_calls import LoaderCall, LoaderCalls, LoadingFrame
from envdoctor.pyanalysis.containers import ListValue, Perhaps
from envdoctor.pyanalysis.evaluator.frames import PathEnded
from envdoctor.pyanalysis.evaluator.functions import Known
from envdoctor.pyanalysis.evaluator.interpreter import BudgetExceeded, Closure
from envdoctor.pyanalysis.evaluator.paths import Path, of_paths, system_constants, text_of
from envdoctor.pyanalysis.syntax import last_name
from envdoctor.pyanalysis.values import ANY_ARGUMENTS, HOLE, MISSING, UNKNOWN, Arguments, Value, join, options_of
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen

ALL_OF_PATH = "%PATH%"  # stands for every entry of PATH
MAX_DLLS = 2000  # that one loop loads

_ADDS_DIRECTORY = ("add_dll_directory", "AddDllDirectory", "SetDllDirectoryW", "SetDllDirectoryA")
_PLAIN_LOADS = ("LoadLibraryW", "LoadLibraryA")  # they search PATH


class DllLoad(NamedTuple):
    name: str  # a path, or a bare name to search for
    certain: bool  # it always runs, and its failure ends the import
    search_path: bool


@frozen
class DllCalls:
    directories: tuple[str, ...] = ()
    adds_unknown: bool = False  # it also adds a folder that could not be worked out
    path_additions: tuple[str, ...] = ()  # to os.environ["PATH"]
    loads: tuple[DllLoad, ...] = ()


def dll_calls(context: Context, path: str, trees: Sequence[ast.Module]) -> tuple[LoaderCalls, DllCalls]:
    """Folders count wherever the file adds them, since another file may call the function that does."""
    frame = _WindowsFrame(context, path)
    disk, calls = frame.disk, frame.run(trees)
    frame.calls = LoaderCalls()  # what those functions load does not count
    called = {getattr(one.func, "id", "") for tree in trees for one in ast.walk(tree) if isinstance(one, ast.Call)}
    for node in (one for tree in trees for one in frame.unread_functions(tree) if one.name not in called):
        with suppress(PathEnded, BudgetExceeded):
            frame.follow(Closure(node, frame), ANY_ARGUMENTS)
    added = [text for value in frame.directories for text in _texts(value) if text]
    assigned = (value for name, value in frame.variables.assigned if str(name).upper() == "PATH")
    on_path = [part for value in assigned for text in _texts(value) for part in text.split(";")]
    return calls, DllCalls(
        directories=tuple(dict.fromkeys(folder for text in added for folder in disk.folders(text))),
        adds_unknown=any(text.startswith(HOLE) for text in added),
        path_additions=tuple(
            dict.fromkeys(folder for text in on_path if text != ALL_OF_PATH for folder in disk.folders(text))
        ),
        loads=tuple(load for call in calls.loads for load in _loads(disk, call)),
    )


def _texts(value: Value) -> list[str]:
    texts = (text_of(one) for one in options_of(value) if one is not None)
    return [text if HOLE in text or not text or ";" in text else posixpath.normpath(text) for text in texts]


def _loads(disk: _Disk, call: LoaderCall) -> Iterator[DllLoad]:
    names = [text_of(one) for one in options_of(call.name) if one is not None]
    plain = last_name(call.node.func) in _PLAIN_LOADS or any(keyword.arg == "winmode" for keyword in call.node.keywords)
    certain = call.certain and len(names) == 1 and not call.alternative
    for name in (name for name in names if name and HOLE not in name and ALL_OF_PATH not in name):
        if "/" in name:
            yield from (DllLoad(found, certain, plain) for found in disk.glob(posixpath.normpath(name)))
        else:
            yield DllLoad(name if "." in name else f"{name}.dll", certain and not plain, plain)


def _add_directory(frame: _WindowsFrame, arguments: Arguments) -> Value:
    frame.directories.append(arguments.at(0))
    return MISSING


def _glob(frame: _WindowsFrame, *parts: str) -> Value:
    pattern = posixpath.join(*parts)
    found = frame.disk.glob(pattern if HOLE in pattern else posixpath.normpath(pattern))
    items = map(Path, found) if len(parts) > 1 else found
    return UNKNOWN if pattern.startswith(HOLE) else ListValue(map(Perhaps, items) if HOLE in pattern else items)


class _WindowsFrame(LoadingFrame):
    functions: ClassVar[Mapping[str, Known]] = {
        **LoadingFrame.functions,
        **dict.fromkeys((f".{name}" for name in _ADDS_DIRECTORY), _add_directory),
        **dict.fromkeys(("glob.glob", "glob.iglob", "Path.glob"), of_paths(_glob, None)),
        "os.path.normcase": of_paths(lambda frame, path: path),
        # The folders that it names hold no more DLLs than the prefix does.
        ".get_config_var": lambda frame, arguments: frame.named("sys.prefix"),
    }
    max_rounds = MAX_DLLS

    def __init__(self, context: Context, path: str) -> None:
        interpreter, self.disk = context.interpreter, _Disk(context)
        constants = system_constants("win32", numbers(interpreter.version))
        constants |= {"sys.executable": context.machine.python, "os.sep": "/", "os.path.sep": "/"}
        for name in ("prefix", "exec_prefix"):
            constants[f"sys.{name}"] = interpreter.prefix or UNKNOWN
            constants[f"sys.base_{name}"] = interpreter.base_prefix or UNKNOWN
        super().__init__(path, constants, self.disk.variable)
        self.working_folder = context.machine.project
        self.directories: list[Value] = []


class _Disk:
    def __init__(self, context: Context) -> None:
        self._machine = context.machine
        self._files = WindowsFiles(context.machine.view, context.interpreter.prefix or "")

    def variable(self, name: str, default: Value) -> Value:
        """A name that ends in an unknown part, as in CUDA_PATH_V12_4, stands for all that start with it."""
        variables, (start, unknown, _) = self._machine.variables, name.upper().partition(HOLE)
        if start == "PATH":
            return ALL_OF_PATH
        if "PATH" not in variables or not start:  # from another system, the variables are not known
            return UNKNOWN if default is None else default
        values = [variables[known] for known in variables if known.startswith(start)] if unknown else []
        return join(values) if values else variables.get(start, default)

    def folders(self, text: str) -> tuple[str, ...]:
        if not text or text.startswith(HOLE):
            return ()
        return self.glob(text) if HOLE in text else (text if text == ALL_OF_PATH else self._absolute(text),)

    def glob(self, pattern: str) -> tuple[str, ...]:
        """Return the existing paths that match. An unknown part matches anything within one name."""
        located = None if pattern.startswith(HOLE) else self._files.locate(self._absolute(pattern.replace(HOLE, "*")))
        if located is None:
            return ()
        folder, name = posixpath.split(located)
        folders = self.glob(folder) if "*" in folder else (folder,)
        listed = ((folder, entry) for folder in folders for entry in sorted(entries(self._machine.view, folder)))
        return tuple(
            f"{folder}/{entry}" for folder, entry in listed if fnmatch.fnmatchcase(entry.lower(), name.lower())
        )

    def _absolute(self, path: str) -> str:
        return path if has_drive(path) else posixpath.join(self._machine.project or "/", path)
