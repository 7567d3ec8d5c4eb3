"""Read the interface of one module from its source: the names it binds, its classes and its signatures.

Nothing is imported or resolved. Dotted names are kept as the source spells them, so a record depends on the
bytes of one file alone. `model.codec` turns it into JSON and back.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from envdoctor.pyanalysis.syntax import dotted_name, parse

ParameterKind = Literal["positional-only", "positional", "keyword-only", "*", "**"]
# When a statement runs: on every import; in a branch or a handler; or only for a type checker.
Condition = Literal["always", "maybe", "type-checking"]
# How a module can have names that no statement shows: a module-level `__getattr__`; `globals()`, `exec` or
# `setattr`; or another object put in its place in `sys.modules`.
Dynamic = Literal["getattr", "globals", "replaced"]

_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_NAMESPACE_WRITERS = frozenset({"globals", "locals", "vars", "exec", "setattr"})


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    kind: ParameterKind = "positional"
    required: bool = True


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...] = ()  # a method's include `self` or `cls`
    decorators: tuple[str, ...] = ()  # dotted names without arguments; "?" for any other expression
    returns: str | None = None  # the annotation, if it is a dotted name, quoted or not
    line: int = 0
    condition: Condition = "always"


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    alias_of: str | None = None  # `b.c`, for `a = b.c`
    annotation: str | None = None  # a dotted name without its subscript ("ClassVar"); "?" for any other
    has_value: bool = True  # false for a bare annotation, which binds nothing outside a stub
    condition: Condition = "always"


@dataclass(frozen=True, slots=True)
class Class:
    name: str
    bases: tuple[str, ...] = ()  # dotted names without subscripts; "?" for any other expression
    decorators: tuple[str, ...] = ()
    metaclass: str | None = None
    methods: tuple[Function, ...] = ()  # overloads and property setters repeat a name
    variables: tuple[Variable, ...] = ()  # in order: a dataclass's fields are those with an annotation
    nested: tuple[str, ...] = ()  # classes and imports in its body
    instance_attributes: tuple[str, ...] = ()  # what its methods assign to `self`
    line: int = 0
    condition: Condition = "always"


@dataclass(frozen=True, slots=True)
class Import:
    """`import a.b` is ("a", "a.b", None); `from .a import b as c` is ("c", ".a", "b"); a star is ("*", ".a", "*")."""

    name: str
    module: str
    attribute: str | None = None
    aliased: bool = False  # with `as`: then `import a.b as c` binds `a.b`, and a stub re-exports the name
    condition: Condition = "always"


@dataclass(frozen=True, slots=True)
class ModuleInterface:
    """A name that is bound twice, as in `try` and `except`, has two records. Deleted names have none."""

    functions: tuple[Function, ...] = ()
    classes: tuple[Class, ...] = ()
    variables: tuple[Variable, ...] = ()
    imports: tuple[Import, ...] = ()
    exports: tuple[str, ...] | None = None  # the literal part of `__all__`; None without one
    exports_complete: bool = True  # false where `__all__` is also computed
    dynamic: tuple[Dynamic, ...] = ()
    deleted: tuple[str, ...] = ()  # by `del`, which also removes what a star import brought

    def names(self) -> set[str]:
        """Return the names that statements bind, under any condition. Star imports are not followed."""
        return {binding.name for binding in self.bindings()} - {"*"}

    def bindings(self) -> tuple[Function | Class | Variable | Import, ...]:
        return (*self.functions, *self.classes, *self.variables, *self.imports)

    def stars(self) -> list[str]:
        """Return the modules of `from … import *`, in order. A relative one keeps its dots."""
        return [one.module for one in self.imports if one.name == "*"]


def read_interface(source: bytes | str) -> ModuleInterface | None:
    """Return the interface of a `.py` or `.pyi` file, or None if it cannot be parsed."""
    tree = parse(source)
    return None if tree is None else interface_of(tree)


def interface_of(tree: ast.Module) -> ModuleInterface:
    """Return the interface of a module that is parsed already."""
    scope = _Scope(tree.body)
    exports, complete = _exports(scope.statements)
    return ModuleInterface(
        functions=tuple(scope.functions),
        classes=tuple(scope.classes),
        variables=tuple(scope.variables),
        imports=tuple(scope.imports),
        exports=exports,
        exports_complete=complete,
        dynamic=_dynamic(scope),
        deleted=tuple(scope.deleted),
    )


def function_of(node: _FunctionNode, condition: Condition = "always") -> Function:
    """Return the signature of one `def`."""
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    first_default = len(positional) - len(arguments.defaults)
    parameters = [
        Parameter(one.arg, "positional-only" if i < len(arguments.posonlyargs) else "positional", i < first_default)
        for i, one in enumerate(positional)
    ]
    if arguments.vararg:
        parameters.append(Parameter(arguments.vararg.arg, "*", False))
    for one, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        parameters.append(Parameter(one.arg, "keyword-only", default is None))
    if arguments.kwarg:
        parameters.append(Parameter(arguments.kwarg.arg, "**", False))
    returns = node.returns
    returned = returns.value if isinstance(returns, ast.Constant) else dotted_name(returns)
    if not (isinstance(returned, str) and all(part.isidentifier() for part in returned.split("."))):
        returned = None
    return Function(node.name, tuple(parameters), _heads(node.decorator_list), returned, node.lineno, condition)


class _Scope:
    """The bindings of a module's or a class's body."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.functions: list[Function] = []
        self.classes: list[Class] = []
        self.variables: list[Variable] = []
        self.imports: list[Import] = []
        self.deleted: list[str] = []
        self.statements: list[ast.stmt] = []
        for node, condition in _statements(body, "always"):
            self.statements.append(node)
            self._add(node, condition)

    def _add(self, node: ast.stmt, condition: Condition) -> None:
        if isinstance(node, _FunctionNode):
            self.functions.append(function_of(node, condition))
        elif isinstance(node, ast.ClassDef):
            self.classes.append(_class_of(node, condition))
        elif isinstance(node, ast.Import):
            self.imports += [
                Import(one.asname or one.name.partition(".")[0], one.name, None, bool(one.asname), condition)
                for one in node.names
            ]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            self.imports += [
                Import(one.asname or one.name, module, one.name, bool(one.asname), condition) for one in node.names
            ]
        elif isinstance(node, ast.Delete):
            if condition == "always":
                self._delete(set(_bound_by(node.targets)))
        else:
            self.variables += _variables(node, condition)

    def _delete(self, names: set[str]) -> None:
        self.functions = [one for one in self.functions if one.name not in names]
        self.classes = [one for one in self.classes if one.name not in names]
        self.variables = [one for one in self.variables if one.name not in names]
        self.imports = [one for one in self.imports if one.name not in names]
        self.deleted += sorted(names)


def _statements(body: list[ast.stmt], condition: Condition) -> Iterator[tuple[ast.stmt, Condition]]:
    """Yield the statements of a scope, and those inside its compound statements."""
    branch: Condition = "maybe" if condition == "always" else condition
    for node in body:
        yield node, condition
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            continue
        if isinstance(node, ast.If) and (dotted_name(node.test) or "").endswith("TYPE_CHECKING"):
            yield from _statements(node.body, "type-checking")
            yield from _statements(node.orelse, condition)
        elif isinstance(node, ast.With):
            yield from _statements(node.body, branch)  # as in `with suppress(ImportError)`
        elif hasattr(node, "body") or isinstance(node, ast.Match):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                yield from _statements(getattr(part, "body", []), branch)
            yield from _statements(getattr(node, "orelse", []), branch)
            yield from _statements(getattr(node, "finalbody", []), condition)


def _variables(node: ast.stmt, condition: Condition) -> list[Variable]:
    if isinstance(node, ast.AnnAssign):
        annotation, alias = _heads([node.annotation])[0], dotted_name(node.value)
        return [Variable(name, alias, annotation, bool(node.value), condition) for name in _bound_by([node.target])]
    if isinstance(node, ast.Assign):
        alias = dotted_name(node.value) if all(isinstance(one, ast.Name) for one in node.targets) else None
        return [Variable(name, alias, condition=condition) for name in _bound_by(node.targets)]
    targets: list[ast.expr | None] = []
    if isinstance(node, ast.For):
        targets = [node.target]
    elif isinstance(node, ast.With):
        targets = [item.optional_vars for item in node.items]
    elif type(node).__name__ == "TypeAlias":  # since Python 3.12
        targets = [getattr(node, "name", None)]
    return [Variable(name, condition=condition) for name in _bound_by(targets)]


def _bound_by(targets: Iterable[ast.expr | None]) -> Iterator[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, (ast.Tuple, ast.List)):
            yield from _bound_by(target.elts)
        elif isinstance(target, ast.Starred):
            yield from _bound_by([target.value])


def _heads(nodes: Iterable[ast.expr]) -> tuple[str, ...]:
    """Return the dotted name at the head of each `a.b`, `a.b(…)` or `a.b[…]`."""
    heads = (
        one.func if isinstance(one, ast.Call) else one.value if isinstance(one, ast.Subscript) else one for one in nodes
    )
    return tuple(dotted_name(head) or "?" for head in heads)


def _class_of(node: ast.ClassDef, condition: Condition) -> Class:
    scope = _Scope(node.body)
    bases = ("?" if isinstance(base, ast.Call) else _heads([base])[0] for base in node.bases)
    metaclass = _heads(keyword.value for keyword in node.keywords if keyword.arg == "metaclass")
    assigned = (name for one in scope.statements if isinstance(one, _FunctionNode) for name in _assigned_to_self(one))
    return Class(
        name=node.name,
        bases=tuple(bases),
        decorators=_heads(node.decorator_list),
        metaclass=metaclass[0] if metaclass else None,
        methods=tuple(scope.functions),
        variables=tuple(scope.variables),
        nested=(*(one.name for one in scope.classes), *(one.name for one in scope.imports)),
        instance_attributes=tuple(dict.fromkeys(assigned)),
        line=node.lineno,
        condition=condition,
    )


def _assigned_to_self(method: _FunctionNode) -> Iterator[str]:
    for node, _ in _statements(method.body, "always"):
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        for target in targets:
            for one in target.elts if isinstance(target, ast.Tuple) else [target]:
                if isinstance(one, ast.Attribute) and isinstance(one.value, ast.Name) and one.value.id == "self":
                    yield one.attr


def _exports(statements: list[ast.stmt]) -> tuple[tuple[str, ...] | None, bool]:
    """Return the strings that are put into `__all__`, and whether nothing else is."""
    values: list[ast.expr | None] = []
    removed: set[object] = set()
    for node in statements:
        if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            if "__all__" in _bound_by(node.targets if isinstance(node, ast.Assign) else [node.target]):
                values.append(node.value)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            called = dotted_name(node.value.func) or ""
            if called == "__all__.remove":
                removed.update(one.value for one in node.value.args if isinstance(one, ast.Constant))
            elif called.startswith("__all__."):
                values += node.value.args
        elif isinstance(node, ast.ImportFrom) and any((one.asname or one.name) == "__all__" for one in node.names):
            values.append(None)
    if not values:
        return None, True
    items = [item for value in values for item in _literal_items(value)]
    return tuple(dict.fromkeys(item for item in items if item and item not in removed)), None not in items


def _literal_items(node: ast.expr | None) -> Iterator[str | None]:
    """Yield the strings of a sum of literal lists, and None for each computed part."""
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        for item in node.elts:
            yield from _literal_items(item)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from _literal_items(node.left)
        yield from _literal_items(node.right)
    else:
        yield node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _dynamic(scope: _Scope) -> tuple[Dynamic, ...]:
    found: set[Dynamic] = set()
    bindings: tuple[Function | Variable | Import, ...] = (*scope.functions, *scope.variables, *scope.imports)
    if any(one.name == "__getattr__" for one in bindings):
        found.add("getattr")
    simple = [node for node in scope.statements if isinstance(node, (ast.Expr, ast.Assign, ast.AnnAssign))]
    parts = [part for node in simple for part in ast.walk(node)]
    called = {part.func.id for part in parts if isinstance(part, ast.Call) and isinstance(part.func, ast.Name)}
    if called & _NAMESPACE_WRITERS:
        found.add("globals")
    for part in parts:
        if isinstance(part, ast.Subscript) and (dotted_name(part.value) or "").endswith("sys.modules"):
            found.add("replaced" if isinstance(part.ctx, ast.Store) else "globals")
    helpers = (node for node in scope.statements if isinstance(node, ast.FunctionDef) and node.name in called)
    if any(_writes_globals(part) for helper in helpers for part in ast.walk(helper)):
        found.add("globals")
    return tuple(sorted(found))


def _writes_globals(node: ast.AST) -> bool:
    return isinstance(node, ast.Global) or (isinstance(node, ast.Name) and node.id == "globals")
