"""The project's functions that no visible call reaches, but that a library or a table of functions may call."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager

from envdoctor.model.calls import CallFault
from envdoctor.pyanalysis.calls import classes
from envdoctor.pyanalysis.calls.calling import call
from envdoctor.pyanalysis.calls.failures import Failure
from envdoctor.pyanalysis.calls.frames import Frame, Walk
from envdoctor.pyanalysis.calls.members import find_attribute
from envdoctor.pyanalysis.calls.scopes import Scope
from envdoctor.pyanalysis.calls.values import Class, Decorated, Descriptor, Function, Instance, Partial
from envdoctor.pyanalysis.evaluator.routes import Condition, Route, Site
from envdoctor.pyanalysis.evaluator.signatures import rejections
from envdoctor.pyanalysis.syntax import called_name, dotted_name
from envdoctor.pyanalysis.values import ANY_ARGUMENTS, MISSING, Arguments, Value, options_of

_IMPLICIT_METHODS = frozenset(
    {"__call__", "__getitem__", "__setitem__", "__len__", "__iter__", "__next__", "__enter__", "__exit__"}
)
_ADAPTS = re.compile(r"signature|argspec|TypeError")
_Origin = tuple[Route, Site]  # where the function or the object was handed over


class Callbacks:
    def __init__(self, walker: Walk) -> None:
        self._walker = walker
        self._waiting: list[tuple[Value, _Origin]] = []
        self._instances: dict[Class, tuple[Instance, _Origin]] = {}
        self._method_names = set(_IMPLICIT_METHODS)  # with those that the project calls on unknown objects
        self._followed: set[object] = set()
        self._ignored: list[Function | Class | None] = []

    def note(self, frame: Frame, value: Value) -> None:
        """Remember a value that is passed to other code or put into a container."""
        for one in options_of(value):
            self._walker.needs.note_escape(frame, one)
            target = _target_of(one)
            if target and not frame.route.quiet and target not in self._ignored and self._is_own(target):
                self._waiting.append((one, (frame.route, frame.site())))

    def note_instance(self, frame: Frame, instance: Instance) -> None:
        if not frame.route.quiet and self._is_own(instance.cls):
            self._instances.setdefault(instance.cls, (instance, (frame.route, frame.site())))

    def note_method(self, frame: Frame, name: str) -> None:
        if not frame.route.quiet:
            self._method_names.add(name)

    def note_tests(self, scope: Scope | None) -> None:
        """Remember the functions of a test file that pytest would call, unless they are marked to be skipped."""
        if scope and scope.frame and scope.module.name != "__main__":
            for name, value in scope.frame.names.items():
                target = _target_of(value)
                if name.startswith("test") and isinstance(target, Function) and not _is_marked(target):
                    self._waiting.append((value, (Route(), Site(scope.module, target.node.lineno, ""))))

    @contextmanager
    def ignoring(self, value: Value) -> Iterator[None]:
        self._ignored.append(_target_of(value))
        try:
            yield
        finally:
            self._ignored.pop()

    def follow(self) -> None:
        """Follow everything that is waiting, and what that hands over in turn."""
        while self._waiting or self._add_methods():
            value, (route, site) = self._waiting.pop(0)
            target = _target_of(value)
            reached = target in self._instances if isinstance(target, Class) else target and target.entered
            if target and not reached and target not in self._followed:
                self._followed.add(target)
                call(self._frame(route, site, target.name), value, ANY_ARGUMENTS)

    def _is_own(self, target: Function | Class) -> bool:
        return self._walker.is_project((target.scope if isinstance(target, Function) else target.body).module)

    def _frame(self, route: Route, site: Site, name: str) -> Frame:
        scope = self._walker.scope_of(site.module)
        assert scope is not None
        frame = self._walker.frame(scope, route.under(Condition("callback", site, name), counts=False))
        frame.line, frame.name = site.line, site.function
        return frame

    def _add_methods(self) -> bool:
        """Queue the methods of the project's objects that are called by name, or that override a library's."""
        for cls, (instance, (route, site)) in list(self._instances.items()):
            own = [one for one in classes.ancestors(cls) if self._is_own(one)]
            for name in dict.fromkeys(b.name for one in own for b in one.body.blocks if b.keyword == "def"):
                if (cls, name) in self._followed or name in ("__init__", "__new__"):
                    continue
                inherited = classes.find_member(cls, name, after=own[-1]) if name[0] != "_" else None
                if name in self._method_names or (inherited and inherited.value is not MISSING):
                    self._followed.add((cls, name))
                    frame = self._frame(route, site, f"{cls.name}.{name}")
                    method = find_attribute(frame, instance, name)
                    self._waiting += ((one, (route, site)) for one in options_of(method))
                    if inherited and inherited.cls:
                        self._check_override(frame, instance, name, inherited.value)
        return bool(self._waiting)

    def _check_override(self, frame: Frame, instance: Instance, name: str, inherited: Value) -> None:
        """Record a fault if the library's class passes a keyword that the project's override does not take."""
        override = classes.find_member(instance.cls, name).value
        if not (isinstance(override, Function) and isinstance(inherited, Function) and inherited.cls):
            return
        declared = Arguments((), dict.fromkeys(_parameters(inherited)), more_positional=True, more_keywords=True)
        lacking = {one.argument for one in rejections(override.node.args, declared)}
        for caller, node in _calls_on_self(inherited.cls, name) if lacking else ():
            keyword = next((one.arg for one in node.keywords if one.arg in lacking), None)
            if keyword and classes.find_member(instance.cls, caller).cls is inherited.cls:
                library = Site(inherited.scope.module, node.lineno, f"{inherited.cls.name}.{caller}")
                module = library.module
                fault = CallFault(
                    "override", "TypeError", frame.owner, module.owner, module.name, inherited.name, keyword
                )
                route = frame.route.through(frame.site()).through(library)
                site = Site(override.scope.module, override.node.lineno, override.name)
                self._walker.found.append((Failure(site, fault), route))
                return


def _target_of(value: Value) -> Function | Class | None:
    if isinstance(value, Partial):
        return _target_of(value.callee)
    if isinstance(value, (Decorated, Descriptor)):
        return _target_of(value.function)
    return value if isinstance(value, (Function, Class)) else None


def _is_marked(test: Function) -> bool:
    return any(called_name(one) != "parametrize" for one in test.node.decorator_list)


def _parameters(function: Function) -> list[str]:
    return [one.arg for one in (*function.node.args.args[1:], *function.node.args.kwonlyargs)]


def _calls_on_self(cls: Class, name: str) -> Iterator[tuple[str, ast.Call]]:
    """Yield each call `self.name(...)` in a class, with its method, unless that method inspects signatures."""
    for block in cls.body.blocks:
        if block.keyword == "def" and f"self.{name}(" in block.text and not _ADAPTS.search(block.text):
            for node in (one for statement in block.nodes or () for one in ast.walk(statement)):
                if isinstance(node, ast.Call) and dotted_name(node.func) == f"self.{name}":
                    yield block.name, node
