"""What each child process is to run."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from envdoctor.model.files import FileView
from envdoctor.model.import_tests import Role
from envdoctor.model.imports import STDLIB, Root
from envdoctor.skips import limited

MAX_SCRIPTS = 40  # with different imports

# The parts of the standard library that need a shared library from outside it.
_LINKED = ("ssl", "hashlib", "zlib", "bz2", "lzma", "sqlite3", "ctypes", "pyexpat")


class Step(NamedTuple):
    name: str  # the module or script that is tested
    role: Role
    code: str
    module: str = ""  # what it imports
    place: str = "<string>"  # the file that tracebacks name

    @property
    def essential(self) -> bool:
        """Lazy exports are independent of each other, and are tried for as long as there is time."""
        return self.role != "lazy"


class Job(NamedTuple):
    owner: str
    steps: tuple[Step, ...]
    folder: str = ""  # the first entry of `sys.path`
    seconds: float | None = None  # a smoke test's own limit. Its progress is CPU time; that of other jobs is imports
    variables: Mapping[str, str] | None = None  # in place of the runner's


def import_step(module: str, role: Role, name: str | None = None) -> Step:
    return Step(name or module, role, f"import {module}" if _is_plain(module) else f"__import__({module!a})", module)


def import_jobs(roots: Sequence[Root], view: FileView) -> list[Job]:
    """A process for each root; a package's lazy exports follow it in its own."""
    lazy = {root.name: root.modules[1:] for root in roots if root.kind == "lazy"}
    packages: dict[str, Job] = {}
    scripts: dict[tuple[str, ...], Job] = {}
    for root in roots:
        if root.kind == "package":
            exports = sorted(lazy.get(root.name, ()), key=lambda name: (name.count("."), name))
            first = import_step(root.name, "main" if root.main else "side")
            job = Job(root.owner, (first, *(import_step(name, "lazy") for name in exports)))
            packages.setdefault(root.name, job)
        elif root.kind == "script" and (steps := tuple(_script_steps(root, view))):
            codes = tuple(step.code.strip() for step in steps)
            scripts.setdefault(codes, Job(root.owner, steps, root.folder or ""))
    tried = limited(scripts.values(), MAX_SCRIPTS, "scripts", name=lambda job: job.steps[0].name)
    stdlib = [Job(STDLIB, tuple(import_step(name, "lazy") for name in _LINKED))] if packages else []
    return [*packages.values(), *tried, *stdlib]


def _script_steps(root: Root, view: FileView) -> Iterator[Step]:
    """A script is never run. The imports that it begins with are, exactly; the others only by name."""
    path = posixpath.join(root.folder or "", posixpath.basename(root.name))
    done = set()
    for statement in _opening_imports(path, view) if path.endswith(".py") else ():
        module = statement.names[0].name if isinstance(statement, ast.Import) else statement.module or ""
        done.add(module)
        # On its own line, so that a traceback quotes it.
        yield Step(root.name, "script", "\n" * (statement.lineno - 1) + ast.unparse(statement), module, path)
    for module in root.modules:
        if module not in done:
            named = f"{root.name}.".startswith(f"{module}.")  # --for MODULE
            yield import_step(module, "script" if named else "later", root.name)


def _opening_imports(path: str, view: FileView) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        body = ast.parse(view.read(path)).body
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for statement in body:
        if isinstance(statement, ast.Import) or (isinstance(statement, ast.ImportFrom) and not statement.level):
            yield statement
        elif not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            return


def _is_plain(module: str) -> bool:
    from keyword import iskeyword

    return module.isascii() and all(part.isidentifier() and not iskeyword(part) for part in module.split("."))
