"""Links a module to those that it imports, from its summary. That is enough for nearly all modules.

A large environment has 90,000 import statements, and asks only a few thousand distinct questions with them. Each is
answered once. Only an answer of "fine" is kept: whatever looks wrong sends the module to the evaluator.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.attributes import AttributeLookup
from envdoctor.pyanalysis.evaluator.interpreter import BudgetExceeded
from envdoctor.pyanalysis.modules import Edge, Export, Failures, Module, Raised
from envdoctor.pyanalysis.summary import Block, ImportStatement, ModuleSummary
from envdoctor.pyanalysis.syntax import parse
from envdoctor.pyanalysis.toplevel import ModuleFrame
from envdoctor.pyanalysis.values import UNKNOWN, Value

# What each statement did: its edges, and the names that it bound. Which names are taken from a file of the same
# distribution does not matter, so the key is then the name of that module alone.
_Effects = dict[ImportStatement | str, tuple[list[Edge], dict[str, Value]]]


class _Known(NamedTuple):
    """What has been settled for the modules of one distribution."""

    statements: defaultdict[str | None, _Effects]  # by the importer's package; `None` for absolute imports
    attributes: set[tuple[Value, str]]  # an imported value, and the dotted name after it


class Linker:
    def __init__(self, attributes: AttributeLookup) -> None:
        self._attributes, self._resolver, self._damaged = attributes, attributes.resolver, attributes.runtime.damaged
        self._known: defaultdict[str | None, _Known] = defaultdict(lambda: _Known(defaultdict(dict), set()))
        # What `from module import name` imports and binds; by the module, and whether its own distribution asks.
        self._names: defaultdict[tuple[Module, bool], dict[str, tuple[list[Module], Value]]] = defaultdict(dict)

    def link(self, module: Module, summary: ModuleSummary) -> bool:
        """Follow the module's imports. Return False if anything looks wrong, so that it must be parsed."""
        known, names = self._known[module.owner], module.approximate.names
        absolute, relative = known.statements[None], known.statements[module.package]
        edges = module.edges = []
        failures, blocks = None, None
        try:
            for statement in summary.statements:
                if isinstance(statement, Block):
                    blocks = blocks or self._evaluator(module)
                    if (tree := parse(statement.source)) is None:
                        return False
                    blocks.run(tree.body)
                    continue
                source, imported = statement
                effects = relative if source[:1] == "." else absolute
                if done := effects.get(statement) or ("*" not in imported and effects.get(source)):
                    edges += done[0]
                    names.update(done[1])
                elif raised := self._failing_import(module, statement, effects):
                    failures = failures or Failures(own=False)
                    if not failures.add(raised, 0):
                        break
            module.may_raise |= blocks is not None and blocks.may_raise
            if (blocks and blocks.needs_ast) or (summary.suspect_types and module.owner != STDLIB):
                return False
            if not self._attributes_are_plain(module, summary, known.attributes):
                return False
        except (Raised, BudgetExceeded, RecursionError):
            return False
        module.failure = failures.first() if failures else None
        return True

    def forget(self, failed: Module) -> None:
        """Drop what its distribution has settled, since that may have counted on this module."""
        for effects in self._known[failed.owner].statements.values():
            effects.clear()

    def _evaluator(self, module: Module) -> ModuleFrame:
        frame = ModuleFrame(self._attributes, module, module.approximate, exact=False)
        frame.edges = module.edges
        frame.lazy_annotations |= "annotations" in module.approximate.names
        return frame

    def _failing_import(self, module: Module, statement: ImportStatement, effects: _Effects) -> Raised | None:
        """Run the statement, and return the failure of a module that it imports. That needs no confirming here."""
        try:
            self._import(module, statement, effects)
        except Raised as raised:
            if raised.fault is None or raised.fault.path == module.spec.path or module.modifies_import_state:
                raise
            return raised
        return None

    def _import(self, module: Module, statement: ImportStatement, effects: _Effects) -> None:
        start, names = len(module.edges), module.approximate.names
        key: ImportStatement | str = statement
        bound: dict[str, Value] = {}
        if not statement.module:
            for name, alias in statement.names:
                found, top = _add_edge(module, self._resolver.import_module(module, name, 0)), name.partition(".")[0]
                value: Value = found if alias or found is None else self._resolver.modules.get(top)
                names[alias or top] = bound[alias or top] = value or UNKNOWN
        elif statement.module == "__future__":
            bound = dict.fromkeys(statement.bound_names, UNKNOWN)
            names.update(bound)
        else:
            source = _add_edge(module, self._resolver.import_module(module, statement.module, 0))
            if "*" in statement.imported and statement.names == (("*", None),):
                module.approximate.stars += [source] if source else []
                module.approximate.open |= source is None
                return
            if source and self._is_trusted_file(module, source):
                key = statement.module
            else:
                for name, alias in statement.names:
                    value = self._import_name(module, source, name) if source else UNKNOWN
                    names[alias or name] = bound[alias or name] = value
        edges = module.edges[start:]
        for target, _, _ in edges:
            if target and not target.finished and (target.owner != module.owner or module.owner in self._damaged):
                return  # its names cannot be checked yet
        if edges or statement.module == "__future__":
            effects[key] = edges, bound

    def _is_trusted_file(self, module: Module, source: Module) -> bool:
        """Whether it is a file of the same distribution. Those are taken to have the names, which saves most work."""
        is_own = source.owner == module.owner and module.owner not in self._damaged
        return is_own and not (source.spec.folders or source.altered)

    def _import_name(self, module: Module, source: Module, name: str) -> Value:
        attributes, is_own = self._attributes, source.owner == module.owner
        answers = self._names[source, is_own]
        if not (answer := answers.get(name)):
            if submodule := attributes.submodule(module, source, name, 0):
                answer = [submodule], submodule
            else:
                value = attributes.attribute(module, source, name, 0, error="ImportError")
                answer = [] if is_own else attributes.lazy_targets(source, name), value
            if source.finished:
                answers[name] = answer
        for target in answer[0]:
            _add_edge(module, target)
        return answer[1]

    def _attributes_are_plain(self, module: Module, summary: ModuleSummary, known: set[tuple[Value, str]]) -> bool:
        """Look up the attributes that it uses of other distributions. Raise if one is missing.

        Return False if using one imports a module.
        """
        for use in summary.attribute_uses:
            first, _, rest = use.partition(".")
            value = module.approximate.names.get(first)
            if not isinstance(value, (Module, Export)) or (question := (value, rest)) in known:
                continue
            is_settled = True
            for name in filter(None, rest.split(".")):
                if self._attributes.lazy_import(module, value):
                    return False
                is_settled &= not isinstance(value, Export) or value.module.finished
                value = self._attributes.value_of(value, exact=False)
                if not (isinstance(value, Module) and value.owner != module.owner and value.summary):
                    break
                value = self._attributes.attribute(module, value, name, 0)
            if is_settled and (not isinstance(value, Export) or value.module.finished):
                known.add(question)
        return True


def _add_edge(module: Module, target: Module | None) -> Module | None:
    """Record an import that is sure to run, and raise what its target raises."""
    if target is not None:
        module.edges.append(Edge(target, True))
        if target.failure:
            raise target.failure.with_traceback(None)
    return target
