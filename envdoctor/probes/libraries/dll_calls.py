"""What a Python file tells the Windows loader: folders to search, and DLLs to load.

This reads delvewheel's block, torch's loading of `torch/lib/*.dll`, and a project's own `os.add_dll_directory`.
"""

from __future__ import annotations

import ast
import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor.model.files import entries
from envdoctor.model.windows_paths import WindowsFiles, has_drive
from envdoctor.probes.context import Context
from envdoctor.probes.libraries.loader_calls import LoaderCall, call_name
from envdoctor.probes.libraries.string_values import UNKNOWN, StringValues, Surroundings, Values
from envdoctor.util.records import frozen

ALL_OF_PATH = "%PATH%"  # stands for every entry of PATH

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


def dll_calls(context: Context, path: str, trees: Sequence[ast.Module], loads: Sequence[LoaderCall]) -> DllCalls:
    """Folders count wherever the file adds them, since another file may call the function that does."""
    disk = _Disk(context)
    values = StringValues(trees, Surroundings(_names(context, path), disk.variable, disk.glob))
    adding = (call.args[0] for call in values.calls if call_name(call) in _ADDS_DIRECTORY and call.args)
    added = [text for argument in adding for text in values.of(argument) if text]
    assigned = (one.value for one in values.assignments if _sets_path(one))
    on_path = [part for value in assigned for text in values.of(value) for part in text.split(";")]
    return DllCalls(
        directories=tuple(dict.fromkeys(folder for text in added for folder in disk.folders(text))),
        adds_unknown=any(text.startswith(UNKNOWN) for text in added),
        path_additions=tuple(folder for text in on_path if text != ALL_OF_PATH for folder in disk.folders(text)),
        loads=tuple(load for call in loads for load in _loads(disk, values, call)),
    )


def _loads(disk: _Disk, values: StringValues, call: LoaderCall) -> Iterator[DllLoad]:
    names = values.of(call.node.args[0]) if call.node.args else ()
    plain = call_name(call.node) in _PLAIN_LOADS or any(keyword.arg == "winmode" for keyword in call.node.keywords)
    # Several values are alternatives, unless a loop goes over them.
    certain = call.certain and (len(names) == 1 or call.in_loop)
    for name in (name for name in names if name and UNKNOWN not in name and ALL_OF_PATH not in name):
        if "/" in name:
            yield from (DllLoad(found, certain, plain) for found in disk.glob(name))
        else:
            yield DllLoad(name if "." in name else f"{name}.dll", certain and not plain, plain)


def _sets_path(assignment: ast.Assign | ast.AugAssign) -> bool:
    target = assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target
    return isinstance(target, ast.Subscript) and ast.unparse(target).upper().endswith("ENVIRON['PATH']")


def _names(context: Context, path: str) -> dict[str, str]:
    interpreter, working = context.interpreter, context.machine.project or UNKNOWN
    prefix, base = interpreter.prefix or UNKNOWN, interpreter.base_prefix or UNKNOWN
    return {
        "__file__": path,
        "__path__": posixpath.dirname(path),
        "sys.executable": context.machine.python,
        "sys.prefix": prefix,
        "sys.exec_prefix": prefix,
        "sys.base_prefix": base,
        "sys.base_exec_prefix": base,
        "os.pardir": "..",
        "os.path.pardir": "..",
        "os.sep": "/",
        "os.path.sep": "/",
        "os.pathsep": ";",
        "getcwd()": working,
        "cwd()": working,
        "get_config_var()": prefix,  # the folders that it names hold no more DLLs than the prefix does
    }


class _Disk:
    def __init__(self, context: Context) -> None:
        self._machine = context.machine
        self._files = WindowsFiles(context.machine.view, context.interpreter.prefix or "")

    def variable(self, name: str) -> Values:
        """A name that ends in an unknown part, as in CUDA_PATH_V12_4, stands for all that start with it."""
        variables, (start, unknown, _) = self._machine.variables, name.upper().partition(UNKNOWN)
        if start == "PATH":
            return (ALL_OF_PATH,)
        if "PATH" not in variables or not start:  # from another system, the variables are not known
            return (UNKNOWN,)
        names = [known for known in variables if known.startswith(start)] if unknown else [start]
        return tuple(variables[known].replace("\\", "/") for known in names if known in variables)

    def folders(self, text: str) -> Values:
        if not text or text.startswith(UNKNOWN):
            return ()
        return self.glob(text) if UNKNOWN in text else (text if text == ALL_OF_PATH else self._absolute(text),)

    def glob(self, pattern: str) -> Values:
        """Return the existing paths that match. An unknown part matches anything within one name."""
        located = (
            None if pattern.startswith(UNKNOWN) else self._files.locate(self._absolute(pattern.replace(UNKNOWN, "*")))
        )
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
