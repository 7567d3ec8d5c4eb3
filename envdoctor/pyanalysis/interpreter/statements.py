"""Steps through statements, keeping apart what is sure to happen from what only may."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import ImportFault
from envdoctor.pyanalysis import faults
from envdoctor.pyanalysis.attributes import AttributeLookup
from envdoctor.pyanalysis.hooks import numpy
from envdoctor.pyanalysis.interpreter import nodes, operations
from envdoctor.pyanalysis.interpreter.calls import CallEvaluator
from envdoctor.pyanalysis.modules import (
    UNKNOWN,
    Container,
    Edge,
    Failures,
    Function,
    Module,
    Namespace,
    Raised,
    Value,
    elements,
)

MAX_CALL_DEPTH = 6
MAX_LOOP = 64  # a longer loop is run once, with unknown values
MAX_FOLDER_LOOP = 2000  # the same, once a folder has been listed


class _ControlFlow(Exception):
    """`return`, `break` or `continue`."""

    def __init__(self, value: Value = None) -> None:
        self.value = value


class Executor(CallEvaluator):
    """Runs one module's body, or one function, in the simulated Python."""

    def __init__(self, attributes: AttributeLookup, module: Module, space: Namespace, *, exact: bool) -> None:
        super().__init__(attributes, module, space, exact=exact)
        self.handling: Raised | None = None
        self.caught: list[Raised] = []  # each has decided what ran next
        self.depth = 0  # of calls
        self.may_have_left = False  # a `return` or `break` on a branch that may have run
        self.in_class = False

    def run(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            self.budget.tick()
            if self.may_have_left:
                self.certain = False
            getattr(self, f"_run_{type(node).__name__.lower()}", self._run_other)(node)

    def run_past_faults(self, body: Sequence[ast.stmt]) -> Raised | None:
        """Run a module's body, going on after a fault. Return what it raises."""
        failures = Failures(own=self.module.owner == PROJECT)
        for statement in nodes.one_import_each(body):
            try:
                self.run([statement])
            except Raised as raised:
                if not failures.add(raised, statement.lineno):
                    break
                self.bind_all([statement])
        return failures.first()

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            fits = isinstance(value, tuple) and len(value) == len(target.elts)
            for index, item in enumerate(target.elts):
                self.assign(item.value if isinstance(item, ast.Starred) else item, value[index] if fits else UNKNOWN)
        elif isinstance(target, ast.Subscript):
            container, key = self.eval_resolved(target.value), self.eval(target.slice)
            if isinstance(container, Container):
                if container.is_dict and isinstance(key, str):
                    container.items[key] = value if self.certain else UNKNOWN
                self._escape(container, unless=container.is_dict and isinstance(key, str))
                container.open |= not self.certain
        elif isinstance(target, ast.Attribute) and isinstance(owner := self.eval_resolved(target.value), Module):
            self.attributes.patch(owner, target.attr)

    # Simple statements

    def _run_other(self, node: ast.stmt) -> None:
        """Run loops of unknown length, `match`, and whatever later Pythons add."""
        if isinstance(name := getattr(node, "name", None), ast.Name):  # `type X = ...`
            self.bind(name.id, UNKNOWN)
        blocks = [case.body for case in getattr(node, "cases", ())]
        left = self.may_have_left
        for body in (getattr(node, "body", []), getattr(node, "orelse", []), *blocks):
            self._run_maybe(body)
        if isinstance(node, (ast.While, ast.For)) and not any(isinstance(n, ast.Return) for n in ast.walk(node)):
            self.may_have_left = left  # a `break` leaves only the loop

    def _run_expr(self, node: ast.Expr) -> None:
        self.eval(node.value)
        function = node.value.func if isinstance(node.value, ast.Call) else None
        callee = self.lookup(function.id) if isinstance(function, ast.Name) else None
        if (
            isinstance(callee, Function)
            and callee.module is self.module
            and self.module.owner == PROJECT
            and not self.deep
        ):
            # A script's `main()` is followed for what it imports. Its faults are for the call-time pass to report.
            with suppress(Raised):
                self._enter(callee, Namespace(_bound(callee, []), callee.enclosing))

    def _run_assign(self, node: ast.Assign) -> None:
        hook = any(isinstance(one, ast.Name) and "getattr" in one.id for t in node.targets for one in ast.walk(t))
        value = self.eval_deep(node.value) if hook else self.eval(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _run_annassign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.eval(node.value))
        if not self.lazy_annotations and not self.depth:
            self.eval(node.annotation)

    def _run_augassign(self, node: ast.AugAssign) -> None:
        if nodes.is_sys_path(node.target):
            self.edit_path(node.lineno, elements(self.eval_resolved(node.value)), first=False)
            return
        current = self.lookup(node.target.id) if isinstance(node.target, ast.Name) else UNKNOWN
        self.assign(node.target, operations.combine(node.op, current, self.eval_resolved(node.value)))

    def _run_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name) and self.certain:
                self.space.names.pop(target.id, None)

    def _run_assert(self, node: ast.Assert) -> None:
        holds = self.truthiness(node.test)
        if holds is False:
            raise Raised("AssertionError", self._version_fault(node))
        self.unknown_steps += holds is None

    def _run_raise(self, node: ast.Raise) -> None:
        self.may_raise = True
        exception = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        kind = exception.id if isinstance(exception, ast.Name) else getattr(exception, "attr", "?")
        if self.handling and (node.exc is None or (kind in self.space.names and kind[0].islower())):
            raise self.handling
        raised = Raised(
            kind, self.handling.fault if self.handling else self._version_fault(node), by_name=self.name_matches > 0
        )
        if self.getattr_name and isinstance(node.exc, ast.Call) and node.exc.args:
            text = self.eval_resolved(node.exc.args[0])
            raised.explanation = text if isinstance(text, str) else None
        raise raised

    def _version_fault(self, node: ast.stmt) -> ImportFault | None:
        """Return a fault if this statement is a version check on a dependency whose requirement is also unmet."""
        asked = self.attributes.versions_read.get(self.module, ())
        broken = [name for name in self.runtime.broken_pins.get(self.module.owner or "", ()) if name in asked]
        if not (broken and self.exact and self.getattr_name is None and nodes.speaks_of_versions(node)):
            return None
        return faults.fault_in(self.module, node.lineno, "version", self.module.name, provider=broken[0])

    def _run_return(self, node: ast.Return) -> None:
        raise _ControlFlow(self.eval(node.value) if node.value else None)

    def _run_break(self, node: ast.Break | ast.Continue) -> None:
        raise _ControlFlow

    _run_continue = _run_break

    # Definitions

    def _run_functiondef(self, node: ast.FunctionDef) -> None:
        arguments = node.args
        parts = [*node.decorator_list, *arguments.defaults, *arguments.kw_defaults]
        if not self.lazy_annotations:
            parts += [one.annotation for one in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
            parts.append(node.returns)
        for part in filter(None, parts):
            self.eval(part)
        # Methods are never called here, and keeping their trees would take most of our memory.
        plain = isinstance(node, ast.FunctionDef) and nodes.is_undecorated(node) and not self.in_class
        outlined = node.col_offset == 0 and node.lineno in self.module.unparsed
        self.bind(node.name, Function(node.lineno if outlined else node, self.module, self.space) if plain else UNKNOWN)

    _run_asyncfunctiondef = _run_functiondef

    def _run_classdef(self, node: ast.ClassDef) -> None:
        for part in (*node.decorator_list, *node.bases, *(keyword.value for keyword in node.keywords)):
            self.eval(part)
        outer, nested = self.space, self.in_class
        self.space, self.in_class = Namespace(parent=outer), True
        try:
            self.run(node.body)
        finally:
            self.space, self.in_class = outer, nested
        self.bind(node.name, UNKNOWN)

    # Control flow

    def _run_if(self, node: ast.If) -> None:
        holds = self.truthiness(node.test)
        if self.exact and not holds and self.space is self.top and nodes.uses_name(node.test, "TYPE_CHECKING"):
            for inner in (one for statement in node.body for one in ast.walk(statement)):
                if isinstance(inner, ast.ImportFrom):
                    self.top.lazy.update({alias.asname or alias.name: (inner, alias.name) for alias in inner.names})
        if holds is not None:
            self.run(node.body if holds else node.orelse)
            return
        before = len(self.edges)
        self._run_maybe(node.body)
        middle = len(self.edges)
        self._run_maybe(node.orelse)
        # What both branches import is imported for sure.
        both = {edge.target for edge in self.edges[before:middle]} & {edge.target for edge in self.edges[middle:]}
        if self.certain and not self.guards and nodes.imports_directly(node.body) & nodes.imports_directly(node.orelse):
            self.edges += [Edge(edge.target, True) for edge in self.edges[middle:] if edge.target in both]

    def _run_maybe(self, body: Sequence[ast.stmt]) -> None:
        with self.maybe():
            try:
                self.run(body)
            except _ControlFlow:
                self.may_have_left = True
            except Raised:
                self.bind_all(body)  # we may be wrong about the exception, and then the rest runs too
                raise

    def bind_all(self, body: Sequence[ast.stmt]) -> None:
        for node in (one for statement in body for one in ast.walk(statement)):
            if isinstance(node, ast.alias):
                self.space.open |= node.name == "*"
                self.space.names[node.asname or node.name.partition(".")[0]] = UNKNOWN
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                self.space.names[node.name] = UNKNOWN
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.space.names[node.id] = UNKNOWN

    def _run_for(self, node: ast.For) -> None:
        iterable = self.eval_resolved(node.iter)
        items = elements(iterable)
        jumps = {type(one) for one in ast.walk(node)} & {ast.Break, ast.Continue, ast.Return}
        leaves = bool(jumps - {ast.Return})
        limit = MAX_FOLDER_LOOP if self.paths and self.paths.listed else MAX_LOOP
        if items is None or (leaves and jumps != {ast.Continue}) or len(items) > limit:
            self.assign(node.target, UNKNOWN)
            if not leaves and operations.truth(iterable):
                self.run(node.body)  # the first round is sure to run
            self._run_other(node)
            return
        certain, left = self.certain, self.may_have_left
        for item in items:
            self.assign(node.target, item)
            with suppress(*[_ControlFlow] * leaves):
                self.run(node.body)
            if leaves:  # a `continue` ends only its own round
                self.certain, self.may_have_left = certain, left
        self.run(node.orelse)

    def _run_with(self, node: ast.With) -> None:
        if same := nodes.as_try(node):
            self._run_try(same)
            return
        for item in node.items:
            self.eval(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, UNKNOWN)
        # Any other context manager may swallow the exception, or make the imports lazy.
        if all(nodes.uses_name(item.context_expr, "catch_warnings") for item in node.items):
            self.run(node.body)
        else:
            self._run_maybe(node.body)

    def _run_try(self, node: ast.Try) -> None:
        try:
            self._try_and_handle(node)
        finally:
            self.run(node.finalbody)

    _run_trystar = _run_try

    def _try_and_handle(self, node: ast.Try) -> None:
        swallows = any(
            nodes.catches(h, "ModuleNotFoundError") is not False and not nodes.reraises(h) for h in node.handlers
        )
        # If anything raises here, the module fails anyway, or the user has interrupted it.
        must_pass = all(nodes.reraises(h) or nodes.last_name(h.type) == "KeyboardInterrupt" for h in node.handlers)
        certain, steps, lookups, raised = self.certain, self.unknown_steps, self.unknown_lookups, None

        def is_sure() -> bool:
            return must_pass or (self.unknown_steps, self.unknown_lookups) == (steps, lookups)

        if (flag := numpy.build_flag(node)) and flag not in self.space.names:
            self._handle(node, Raised("NameError"))
            return
        self.guards += swallows
        try:
            for statement in node.body:
                self.certain = certain and is_sure()
                self.run([statement])
        except Raised as caught:
            raised = caught.with_traceback(None)  # its frames would keep the whole tree alive
        except _ControlFlow:
            if is_sure():
                raise
            self.may_have_left = True
        finally:
            self.guards -= swallows
            self.certain = certain
        if raised is None and is_sure():
            self.run(node.orelse)
        elif raised is not None and (is_sure() or (self.unknown_steps == steps and self._escapes(node, raised))):
            self._handle(node, raised)
        else:
            self.needs_ast |= bool(raised and raised.fault and raised.fault.provider)
            self.bind_all(node.body if raised else ())
            for body in (node.orelse, *(handler.body for handler in node.handlers)):
                self._run_maybe(body)

    def _escapes(self, node: ast.Try, raised: Raised) -> bool:
        """Whether an imported module raises something that `except ImportError` does not catch.

        The installed modules that the block imported before it are taken to work.
        """
        from_import = raised.fault is not None and raised.fault.path != self.module.spec.path
        return (
            from_import
            and "Import" not in raised.kind
            and raised.kind != "ModuleNotFoundError"
            and nodes.catches_only_import_errors(node)
        )

    def _handle(self, node: ast.Try, raised: Raised) -> None:
        self.caught.append(raised)
        for handler in node.handlers:
            catches = nodes.catches(handler, raised.kind)
            if catches is None and not nodes.reraises(handler):
                self.bind_all(node.body)
                self._run_maybe(handler.body)
                return
            if catches is not False:
                handling, self.handling = self.handling, raised
                try:
                    self.bind(handler.name or "_", UNKNOWN)
                    self.run(handler.body)
                finally:
                    self.handling = handling
                return
        raise raised

    # Calls

    def call_importer(self, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        callee = Executor(self.attributes, function.module, _outermost(function.enclosing), exact=True)
        callee.edges, callee.paths, callee.budget = self.edges, self.paths, self.budget
        callee.certain, callee.guards, callee.depth = self.certain, self.guards, self.depth
        given = {**_bound(function, arguments), **keywords}
        defaults = nodes.constant_defaults(function.node).items()
        passed = (*nodes.parameters(function.node)[: len(arguments)], *keywords)
        given.update((name, value) for name, value in defaults if name not in passed)
        self.unknown_steps += 1
        try:
            return callee._enter(function, Namespace(given, function.enclosing))
        except Raised as raised:
            if raised.fault and raised.fault.path != function.module.spec.path:  # a module that it imports fails
                raise
        return UNKNOWN

    def call_function(self, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        given = _bound(function, arguments)
        callee = Executor(self.attributes, function.module, _outermost(function.enclosing), exact=True)
        callee.deep, callee.importing, callee.depth, callee.budget = True, False, self.depth, self.budget
        callee.getattr_name, callee.name_matches, callee.certain = self.getattr_name, self.name_matches, self.certain
        try:
            value = callee._enter(function, Namespace({**given, **keywords}, function.enclosing))
        except Raised:
            if self.getattr_name is not None and not callee.may_have_left:
                raise
            value, callee.unknown_steps = UNKNOWN, 1
        self.unknown_steps += callee.unknown_steps + callee.unknown_lookups
        return value

    def _enter(self, function: Function, space: Namespace) -> Value:
        if self.depth >= MAX_CALL_DEPTH or any(
            isinstance(n, (ast.Yield, ast.YieldFrom)) for n in ast.walk(function.node)
        ):
            self.unknown_steps += 1
            return UNKNOWN
        outer, certain, left = self.space, self.certain, self.may_have_left
        self.space, self.depth = space, self.depth + 1
        try:
            self.run(function.node.body)
            value = None
        except _ControlFlow as leave:
            value = leave.value
        except Raised:
            if not self.may_have_left:
                raise
            value = UNKNOWN
        finally:
            unsure, self.may_have_left = self.may_have_left, left
            self.space, self.depth, self.certain = outer, self.depth - 1, certain
        return UNKNOWN if unsure else value


def _bound(function: Function, arguments: list[Value]) -> dict[Value, Value]:
    """Return the function's parameters, with the positional arguments that are given."""
    names = nodes.parameters(function.node)
    positional = zip(names[: nodes.positional(function.node)], arguments, strict=False)
    return {**dict.fromkeys(names, UNKNOWN), **dict(positional)}


def _outermost(space: Namespace) -> Namespace:
    return _outermost(space.parent) if space.parent else space
