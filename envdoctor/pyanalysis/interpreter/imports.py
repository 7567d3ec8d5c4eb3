"""Runs import statements, and the calls that import or change where imports look."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from envdoctor.model.findings import PROJECT
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.finder import absolute_name
from envdoctor.pyanalysis.interpreter import paths
from envdoctor.pyanalysis.interpreter.expressions import Evaluator
from envdoctor.pyanalysis.modules import UNKNOWN, Edge, Export, Module, Raised, Value
from envdoctor.pyanalysis.summary import Alias


class ImportRunner(Evaluator):
    def import_modules(self, names: Sequence[Alias], line: int) -> None:
        for name, alias in names:
            module = self.import_module(name, line)
            top = name.partition(".")[0]
            bound = module if alias or module is None else self.resolver.modules.get(top)
            self.bind(alias or top, bound or UNKNOWN)

    def import_from(self, source: str, names: Sequence[Alias], line: int) -> None:
        if source == "__future__":
            self.lazy_annotations |= ("annotations", None) in names
            self.space.names.update({alias or name: UNKNOWN for name, alias in names})
            return
        module = self.import_module(source, line)
        for name, alias in names:
            if name == "*":
                self.space.stars += [module] if module else []
                self.space.open |= module is None
            else:
                self.bind(alias or name, self._import_name(module, name, line) if module else UNKNOWN)

    def import_module(self, name: str, line: int) -> Module | None:
        if not self.importing and name not in ("sys", "os", "platform"):
            self.unknown_steps += 1
            return None
        module = self.resolver.import_module(self.module, name, line)
        return self._record_import(module)

    def _record_import(self, module: Module | None) -> Module | None:
        if module is not None:
            self.edges.append(Edge(module, self.certain and not self.guards, self.guards > 0))
            if module.failure:
                raise module.failure.with_traceback(None)
        # An installed package is taken to import, unless we can tell that it will not.
        installed = (
            module is not None and module.parent is None and module.spec.kind == "source" and module.owner != STDLIB
        )
        self.unknown_steps += module is None
        self.unknown_lookups += module is not None and module.may_raise and not installed
        return module

    def _import_name(self, module: Module, name: str, line: int) -> Value:
        if submodule := self.attributes.submodule(self.module, module, name, line):
            return self._record_import(submodule)
        value = self.attributes.attribute(self.module, module, name, line, error="ImportError")
        if module.owner != self.module.owner:
            for target in self.attributes.lazy_targets(module, name):
                self._record_import(target)
        if type(value) is Export and self.guards:
            self.unknown_lookups += self.attributes.has(module, name, exact=self.exact) is not True
        return value

    def _run_import(self, node: ast.Import) -> None:
        self.import_modules([(alias.name, alias.asname) for alias in node.names], node.lineno)

    def _run_importfrom(self, node: ast.ImportFrom) -> None:
        names = [(alias.name, alias.asname) for alias in node.names]
        self.import_from("." * node.level + (node.module or ""), names, node.lineno)

    def eval_owner(self, node: ast.expr) -> Value:
        value = self.eval(node)
        if name := self.attributes.lazy_import(self.module, value):
            return self._import_if_found(name, node.lineno) or UNKNOWN
        return self.attributes.value_of(value, exact=self.exact and self.deep)

    def _import_if_found(self, name: str, line: int) -> Module | None:
        """Import a module whose name we may have worked out wrongly, so that its absence is no fault."""
        try:
            return self.import_module(name, line)
        except Raised as raised:
            if raised.fault and raised.fault.path == self.module.spec.path:
                return None
            raise

    def import_by_name(
        self, node: ast.Call, function: str, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        """Evaluate `importlib.import_module` or `__import__`."""
        name = arguments[0] if arguments else None
        package = keywords.get("package", arguments[-1] if len(arguments) == 2 else None)
        if not isinstance(name, str) or len(arguments) > 4 or "level" in keywords:
            return UNKNOWN
        if name.startswith("."):
            name = absolute_name(package, name) if isinstance(package, str) and function == "import_module" else ""
        from_listing = self.paths is not None and bool(self.paths.listed)
        module = (self._import_if_found if from_listing else self.import_module)(name, node.lineno) if name else None
        return module if module and self.paths and function == "import_module" else UNKNOWN

    def edit_path(self, line: int, folders: list[Value] | None, *, first: bool) -> None:
        """Add folders to `sys.path`, for the project's own code. `None` stands for folders that we do not know."""
        if self.module.owner != PROJECT or not self.importing:
            return
        texts = [paths.text_of(folder) for folder in folders or [None]]
        self.module.path_edits[line] = self.module.path_edits.get(line, True) and None not in texts
        for text in texts:
            if text is not None:
                self.resolver.finder.add_to_path(text, first=first)
