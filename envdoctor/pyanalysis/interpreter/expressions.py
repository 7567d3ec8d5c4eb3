"""Evaluates expressions as far as the files allow. Nothing of the examined code is ever run."""

from __future__ import annotations

import ast

from envdoctor.pyanalysis import faults
from envdoctor.pyanalysis.interpreter import operations, paths
from envdoctor.pyanalysis.interpreter.frame import Frame
from envdoctor.pyanalysis.interpreter.operations import MAX_TEXT, container_of, truth
from envdoctor.pyanalysis.interpreter.versions import Release
from envdoctor.pyanalysis.modules import (
    UNKNOWN,
    Container,
    Export,
    Module,
    Namespace,
    Raised,
    Value,
    contains,
    elements,
    is_constant,
)
from envdoctor.pyanalysis.unsupported import too_new

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NEWER_TYPES = ("list", "dict", "set", "frozenset", "tuple", "type")
_PLAIN_TYPES = (*_NEWER_TYPES, "str", "int", "float", "bool", "bytes")


class Evaluator(Frame):
    """Evaluates every kind of expression but calls."""

    def eval(self, node: ast.expr) -> Value:
        self.budget.tick()
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method:
            return method(node)
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.eval(child)
        return UNKNOWN

    def _require_python(self, version: tuple[int, int], feature: str, line: int) -> None:
        if self.runtime.version and self.runtime.version < version:
            raise faults.syntax_error(self.module, too_new(feature, version, line), "TypeError")

    def _constant(self, node: ast.Constant) -> Value:
        return node.value if is_constant(node.value) else UNKNOWN

    def _name(self, node: ast.Name) -> Value:
        if node.id in ("TYPE_CHECKING", "MYPY"):
            return False
        if node.id == "__name__":
            return self.module.name
        if node.id == "__package__":
            return self.module.package
        if self.paths and node.id in ("__file__", "__path__") and node.id not in self.top.names:
            return paths.module_attribute(self.module, node.id)
        value = self.lookup(node.id)
        self.unknown_lookups += value is UNKNOWN and node.id not in self.space.names  # `try: unicode`
        return value

    def _attribute(self, node: ast.Attribute) -> Value:
        if node.attr == "TYPE_CHECKING":
            return False
        owner = self.eval_owner(node.value)
        if isinstance(owner, Module) and node.attr == "__dict__" and self.getattr_name:
            space = self.resolver.exact_names(owner)
            return Container(dict(space.names), open=space.open or bool(space.stars), is_dict=True)
        if isinstance(owner, Module) and self.paths and node.attr in ("__file__", "__path__", "__name__"):
            return paths.module_attribute(owner, node.attr)
        if isinstance(owner, Module):
            value = self.attributes.attribute(self.module, owner, node.attr, node.lineno)
            self.unknown_lookups += type(value) is Export and not self.attributes.has(owner, node.attr, exact=False)
            return value
        if isinstance(owner, paths.Path):
            return owner.attribute(node.attr)
        if isinstance(owner, paths.ModuleInfo) and node.attr in owner._fields:
            return getattr(owner, node.attr)
        if isinstance(owner, Release):
            return owner.part(node.attr)
        if isinstance(owner, tuple) and len(owner) == 5 and node.attr in ("major", "minor", "micro"):
            return owner[("major", "minor", "micro").index(node.attr)]
        self.unknown_lookups += 1
        return UNKNOWN

    def _tuple(self, node: ast.Tuple) -> Value:
        items = tuple(self.eval(item) for item in node.elts)
        return UNKNOWN if any(isinstance(item, ast.Starred) for item in node.elts) else items

    def _list(self, node: ast.List | ast.Set) -> Value:
        container = container_of(self.eval(item) for item in node.elts if not isinstance(item, ast.Starred))
        for item in node.elts:
            if isinstance(item, ast.Starred):
                operations.extend(container, self.eval_resolved(item.value))
        return container

    _set = _list

    def _dict(self, node: ast.Dict) -> Value:
        container = Container({}, is_dict=True)
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                operations.extend(container, self.eval_resolved(value))
            else:
                container.items[self.eval(key)] = self.eval(value)
        return container

    def _joinedstr(self, node: ast.JoinedStr) -> Value:
        parts = [self.eval(part) for part in node.values]
        known = all(isinstance(part, str) for part in parts)
        return "".join(parts) if known and sum(map(len, parts)) < MAX_TEXT else UNKNOWN

    def _formattedvalue(self, node: ast.FormattedValue) -> Value:
        value = self.eval(node.value)
        if isinstance(value, paths.Path) and node.conversion < 0:
            value = value.text
        if not isinstance(value, str) or node.format_spec:
            return UNKNOWN
        return repr(value) if node.conversion == ord("r") else value

    def _lambda(self, node: ast.Lambda) -> Value:
        return UNKNOWN  # its body does not run here

    def _namedexpr(self, node: ast.NamedExpr) -> Value:
        value = self.eval(node.value)
        self.assign(node.target, value)
        return value

    def _unaryop(self, node: ast.UnaryOp) -> Value:
        operand = self.eval_resolved(node.operand)
        if isinstance(node.op, ast.USub) and isinstance(operand, int):
            return -operand
        holds = truth(operand)
        return not holds if isinstance(node.op, ast.Not) and holds is not None else UNKNOWN

    def _binop(self, node: ast.BinOp) -> Value:
        sides = (node.left, node.right)
        if isinstance(node.op, ast.BitOr) and any(self.is_builtin(side, _PLAIN_TYPES) for side in sides):
            others = [side for side in sides if not self.is_builtin(side, _PLAIN_TYPES)]
            if all(isinstance(side, ast.Constant) for side in others):
                self._require_python((3, 10), "'X | Y' between types", node.lineno)
        left, right = map(self.eval_resolved, sides)
        if self.paths and isinstance(node.op, ast.Div) and isinstance(left, paths.Path):
            return self.paths.call("joinpath", left, [right], {})
        return operations.combine(node.op, left, right)

    def _boolop(self, node: ast.BoolOp) -> Value:
        stop_on, value = isinstance(node.op, ast.Or), UNKNOWN
        for index, operand in enumerate(node.values):
            value = self.eval_resolved(operand)
            if truth(value) is None:
                for later in node.values[index + 1 :]:
                    with self.maybe():
                        if truth(self.eval_resolved(later)) is stop_on and self.deep:
                            # `unknown and False` is false either way, and `unknown or True` is something true.
                            return container_of([UNKNOWN]) if stop_on else False
                return UNKNOWN
            if truth(value) is stop_on:
                break
        return value

    def _ifexp(self, node: ast.IfExp) -> Value:
        holds = self.truthiness(node.test)
        return UNKNOWN if holds is None else self.eval(node.body if holds else node.orelse)

    def _compare(self, node: ast.Compare) -> Value:
        left = self.eval_resolved(node.left)
        for operation, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.eval_resolved(comparator)
            holds = operations.compare(operation, left, right)
            if isinstance(operation, (ast.In, ast.NotIn, ast.Eq)) and holds is not isinstance(operation, ast.NotIn):
                self.name_matches += holds is not None and self._is_getattr_name(left)
            if not holds:
                return UNKNOWN if holds is None else False
            left = right
        return True

    def _is_getattr_name(self, key: Value) -> bool:
        return self.getattr_name is not None and isinstance(key, str) and key.rpartition(":")[2] == self.getattr_name

    def _slice(self, node: ast.Slice) -> Value:
        return UNKNOWN

    def _subscript(self, node: ast.Subscript) -> Value:
        if self.is_builtin(node.value, _NEWER_TYPES) and not self.top.stars:
            self._require_python((3, 9), "a subscripted built-in type", node.lineno)
        if self.getattr_name and ast.unparse(node.value) == "sys.modules":
            name = self.eval_resolved(node.slice)
            return self.resolver.modules.get(name, UNKNOWN) if isinstance(name, str) else UNKNOWN
        container = self.eval_resolved(node.value)
        if isinstance(node.slice, ast.Slice):
            bounds = [part and self.eval(part) for part in (node.slice.lower, node.slice.upper, node.slice.step)]
            key = slice(*bounds)
        else:
            key = self.eval(node.slice)
        is_globals = isinstance(container, Container) and container.items is self.top.names
        if is_globals and self._is_getattr_name(key) and key not in self.top.names:
            raise Raised("KeyError")  # Python calls `__getattr__` only for a name that is not in `globals()`
        value = operations.item_of(container, key)
        if value is UNKNOWN and (isinstance(key, slice) or not contains(container, key)):
            self.unknown_lookups += 1
        return value

    def _listcomp(self, node: _Comprehension) -> Value:
        container = Container({}, is_dict=isinstance(node, ast.DictComp))
        outer, self.space = self.space, Namespace(parent=self.space)
        try:
            return container if self._gather(node, node.generators, container) else UNKNOWN
        finally:
            self.space = outer

    def _gather(self, node: _Comprehension, loops: list[ast.comprehension], container: Container) -> bool:
        """Fill the container from a comprehension. Return whether all that it loops over is known."""
        if not loops:
            if isinstance(node, ast.DictComp):
                container.items[self.eval(node.key)] = self.eval(node.value)
            else:
                operations.extend(container, (self.eval(node.elt),))
            return True
        source = elements(self.eval_resolved(loops[0].iter))
        for item in source or ():
            self.assign(loops[0].target, item)
            tests = loops[0].ifs
            passes = truth(self.eval_resolved(ast.BoolOp(ast.And(), tests))) if tests else True
            container.open |= passes is None
            if passes and not self._gather(node, loops[1:], container):
                return False
        return source is not None

    _setcomp = _dictcomp = _generatorexp = _listcomp
