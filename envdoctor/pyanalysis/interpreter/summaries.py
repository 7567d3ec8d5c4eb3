"""Runs a module from its summary. That is enough for nearly all modules, since nothing is wrong with them."""

from __future__ import annotations

from collections import defaultdict

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.attributes import AttributeLookup
from envdoctor.pyanalysis.interpreter.frame import BudgetExceeded
from envdoctor.pyanalysis.interpreter.statements import Executor
from envdoctor.pyanalysis.modules import Edge, Failures, Module, Raised, Value
from envdoctor.pyanalysis.summary import ImportStatement, ModuleSummary
from envdoctor.pyanalysis.syntax import parse

# What a statement has done before: its edges, and the names that it bound. For a file of the same distribution, which
# names it takes does not matter, so the key is the module's name alone.
_Effects = dict[ImportStatement | str, tuple[list[Edge], dict[str, Value]]]


class SummaryRunner:
    def __init__(self, attributes: AttributeLookup) -> None:
        self._attributes = attributes
        # A package repeats the same few statements in hundreds of files. By owner, and package for relative imports.
        self._effects: defaultdict[tuple[str | None, str | None], _Effects] = defaultdict(dict)

    def run(self, module: Module, summary: ModuleSummary) -> bool:
        """Follow the module's imports. Return False if anything looks wrong, so that it must be parsed."""
        executor = Executor(self._attributes, module, module.approximate, exact=False)
        module.edges, failures = executor.edges, Failures(own=False)
        absolute, relative = self._effects[module.owner, None], self._effects[module.owner, module.package]
        try:
            for statement in summary.statements:
                if isinstance(statement, ImportStatement):
                    effects = relative if statement.module[:1] == "." else absolute
                    known = effects.get(statement) or ("*" not in statement.imported and effects.get(statement.module))
                    if known and executor.certain:
                        executor.edges += known[0]
                        executor.top.names.update(known[1])
                    elif (raised := self._failing_import(executor, statement, effects)) and not failures.add(raised, 0):
                        break
                elif tree := parse(statement.source):
                    executor.run(tree.body)
                else:
                    return False
            module.may_raise |= executor.may_raise
            if executor.needs_ast or (summary.suspect_types and module.owner != STDLIB):
                return False
            if not self._attributes_are_plain(module, summary):
                return False
        except (Raised, BudgetExceeded, RecursionError):
            return False
        module.failure = failures.first()
        return True

    def _failing_import(self, executor: Executor, statement: ImportStatement, effects: _Effects) -> Raised | None:
        """Run the statement, and return the failure of a module that it imports. That needs no confirming here."""
        try:
            self._import(executor, statement, effects)
        except Raised as raised:
            if (
                raised.fault is None
                or raised.fault.path == executor.module.spec.path
                or executor.module.modifies_import_state
            ):
                raise
            return raised
        return None

    def _import(self, executor: Executor, statement: ImportStatement, effects: _Effects) -> None:
        start, is_star = len(executor.edges), "*" in statement.imported and statement.names == (("*", None),)
        is_sibling = not is_star and self._imports_sibling(executor, statement.module)
        if not statement.module:
            executor.import_modules(statement.names, 0)
        elif not is_sibling:
            executor.import_from(statement.module, statement.names, 0)
        edges, space = executor.edges[start:], executor.top.names
        if executor.certain and not is_star and edges and all(e.target and e.target.finished for e in edges):
            if is_sibling:
                effects[statement.module] = edges, {}
            else:
                effects[statement] = edges, {name: space[name] for name in statement.bound_names if name in space}

    def _imports_sibling(self, executor: Executor, name: str) -> bool:
        """Import the module of a `from` statement, and return whether it is a file of the same distribution.

        Those are trusted to have the names, which saves looking up most imported names.
        """
        importer = executor.module
        if name in ("", "__future__") or importer.owner in executor.runtime.damaged:
            return False
        target = executor.import_module(name, 0)
        return target is not None and target.owner == importer.owner and not (target.spec.folders or target.altered)

    def _attributes_are_plain(self, module: Module, summary: ModuleSummary) -> bool:
        """Look up the attributes that it uses of other distributions. Raise if one is missing.

        Return False if using one imports a module.
        """
        for use in summary.attribute_uses:
            first, *rest = use.split(".")
            value = module.approximate.names.get(first)
            for name in filter(None, rest):
                if self._attributes.lazy_import(module, value):
                    return False
                value = self._attributes.value_of(value, exact=False)
                if not (isinstance(value, Module) and value.owner != module.owner and value.summary):
                    break
                value = self._attributes.attribute(module, value, name, 0)
        return True
