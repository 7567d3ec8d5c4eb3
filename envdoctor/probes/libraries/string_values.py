"""The strings that an expression in a Python file may evaluate to: enough to read paths and library names.

Order and conditions are ignored, so a name stands for every value that is assigned to it. A list stands for its
items, and a path object for its text. A part that cannot be read is `UNKNOWN` inside the string.
"""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, product

from envdoctor.util.records import frozen

UNKNOWN = "\0"
MAX_VALUES = 64  # of one expression; the rest become UNKNOWN

Values = tuple[str, ...]
Scope = ast.FunctionDef | None

_SAME_AS_ARGUMENT = {
    "abspath",
    "realpath",
    "normpath",
    "normcase",
    "fspath",
    "str",
    "list",
    "tuple",
    "set",
    "sorted",
    "reversed",
}
_SAME_AS_RECEIVER = {"resolve", "absolute", "as_posix", "strip", "rstrip", "encode", "replace"}
_JOINS = {"join", "Path", "PurePath", "WindowsPath"}


@frozen
class Surroundings:
    """What the file can learn from outside itself."""

    names: Mapping[str, str]  # such as "__file__" and "sys.prefix"
    variable: Callable[[str], Values]  # the values of an environment variable; none if it is not set
    glob: Callable[[str], Values]


class StringValues:
    def __init__(self, trees: Sequence[ast.Module], surroundings: Surroundings) -> None:
        self.calls: list[ast.Call] = []
        self.assignments: list[ast.Assign | ast.AugAssign] = []
        self._outside = surroundings
        self._scopes: dict[ast.AST, Scope] = {}
        self._bound: dict[tuple[Scope, str], list[ast.expr]] = {}
        self._functions: dict[str, ast.FunctionDef] = {}
        self._active: set[ast.AST] = set()
        self._known: dict[ast.AST, Values] = {}
        for tree in trees:
            self._collect(tree, None)
        for call in self.calls:
            if function := self._functions.get(getattr(call.func, "id", "")):
                for parameter, argument in zip(function.args.args, call.args, strict=False):
                    self._bind(function, parameter.arg, argument)

    def of(self, node: ast.expr) -> Values:
        if node in self._active:
            return ()  # as in `path = path + x`
        if node not in self._known:
            self._active.add(node)
            values = tuple(dict.fromkeys(islice(self._evaluate(node), MAX_VALUES + 1)))
            self._known[node] = values if len(values) <= MAX_VALUES else (*values[:MAX_VALUES], UNKNOWN)
            self._active.remove(node)
        return self._known[node]

    def _bind(self, scope: Scope, name: str, value: ast.expr) -> None:
        self._bound.setdefault((scope, name), []).append(value)

    def _collect(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.FunctionDef):
            scope = self._functions[node.name] = node
        elif isinstance(node, ast.Name):
            self._scopes[node] = scope
        elif isinstance(node, ast.Return) and node.value:
            self._bind(scope, "return", node.value)
        elif isinstance(node, ast.Call):
            self.calls.append(node)
            if isinstance(node.func, ast.Attribute) and node.func.attr in ("append", "extend", "insert", "add"):
                for value in node.args[-1:]:
                    self._bind(scope, getattr(node.func.value, "id", ""), value)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            self.assignments += [node] if isinstance(node, ast.Assign | ast.AugAssign) else []
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._bind(scope, getattr(target, "id", ""), node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            self._bind(scope, getattr(node.target, "id", ""), node.iter)
        for child in ast.iter_child_nodes(node):
            self._collect(child, scope)

    def _all(self, nodes: Iterable[ast.expr]) -> Iterable[str]:
        return (value for node in nodes for value in self.of(node))

    def _evaluate(self, node: ast.expr) -> Iterable[str]:
        match node:
            case ast.Constant(value):
                return (value.replace("\\", "/"),) if isinstance(value, str) else ()
            case ast.Name(name):
                bound = self._bound.get((self._scopes.get(node), name)) or self._bound.get((None, name))
                return self._all(bound) if bound else (self._outside.names.get(name, UNKNOWN),)
            case ast.Attribute(value, "parent"):
                return map(_parent, self.of(value))
            case ast.Attribute():
                return (self._outside.names.get(ast.unparse(node), UNKNOWN),)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(values=items):
                return self._all(items)
            case ast.IfExp(_, body, orelse):
                return self._all((body, orelse))
            case ast.NamedExpr(value=inner) | ast.Starred(inner) | ast.FormattedValue(inner):
                return self.of(inner)
            case ast.ListComp(inner) | ast.GeneratorExp(inner) | ast.SetComp(inner):
                return self.of(inner)
            case ast.JoinedStr(parts):
                return map("".join, product(*map(self.of, parts)))
            case ast.BinOp(left, operator, right):
                return self._operation(left, operator, right)
            case ast.Subscript(value, key):
                return self._subscript(value, key)
            case ast.Call():
                return self._call(node)
        return (UNKNOWN,)

    def _operation(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Iterable[str]:
        if isinstance(operator, ast.Div):
            return map(_join, product(self.of(left), self.of(right)))
        if not isinstance(operator, ast.Add):
            return (UNKNOWN,)
        if isinstance(left, ast.List | ast.Tuple) or isinstance(right, ast.List | ast.Tuple):
            return self._all((left, right))
        return map("".join, product(self.of(left), self.of(right)))

    def _subscript(self, value: ast.expr, key: ast.expr) -> Iterable[str]:
        if _last_name(value) == "environ":
            return (text for name in self.of(key) for text in self._outside.variable(name))
        if isinstance(value, ast.Attribute) and value.attr == "parents" and isinstance(key, ast.Constant):
            levels = min(key.value + 1, 16) if isinstance(key.value, int) else 0
            return (_join((path, "../" * levels)) for path in self.of(value.value))
        return self.of(value)

    def _call(self, node: ast.Call) -> Iterable[str]:
        name, arguments = _last_name(node.func), node.args
        receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
        if receiver is None and name in self._functions:
            return self._all(self._bound.get((self._functions[name], "return"), ()))
        if arguments and (name == "getenv" or (name == "get" and receiver and _last_name(receiver) == "environ")):
            found = [text for key in self.of(arguments[0]) for text in self._outside.variable(key)]
            default = arguments[1:]
            return [text for text in found if text != UNKNOWN or not default] or self._all(default)
        if name == "join" and receiver and (isinstance(receiver, ast.Constant) or _last_name(receiver) == "pathsep"):
            return self._all(arguments)  # a list of folders, which `split` and PATH take apart again
        if name in _JOINS or (name == "joinpath" and receiver):
            parts = [receiver, *arguments] if name == "joinpath" and receiver else arguments
            return map(_join, product(*map(self.of, parts))) if parts else (".",)
        if name == "dirname":
            return map(_parent, self._all(arguments[:1]))
        if name in _SAME_AS_ARGUMENT:
            return self._all(arguments[:1])
        if receiver and name in (*_SAME_AS_RECEIVER, "split"):
            return (part for text in self.of(receiver) for part in text.split(";"))
        if name in ("glob", "iglob") and arguments:
            folders = self.of(receiver) if receiver and _last_name(receiver) != "glob" else ("",)
            return (
                path for parts in product(folders, self.of(arguments[0])) for path in self._outside.glob(_join(parts))
            )
        return (self._outside.names.get(f"{name}()", UNKNOWN),)


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _parent(path: str) -> str:
    return path if path.startswith(UNKNOWN) else posixpath.dirname(path)


def _join(parts: Sequence[str]) -> str:
    """Join as `os.path.join` does on any system: an absolute part starts afresh."""
    start = max((n for n, part in enumerate(parts) if part[:1] == "/" or part[1:3] == ":/"), default=0)
    joined = "/".join(filter(None, parts[start:]))
    return posixpath.normpath(joined) if joined and UNKNOWN not in joined else joined
