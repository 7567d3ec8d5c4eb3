"""`--imports` and `--smoke`: the probes that run the examined packages. Their results are never cached."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

from envdoctor.model.files import FileView, kind_of
from envdoctor.model.import_tests import ImportTestFacts, ImportTestOptions
from envdoctor.model.installed import Installed
from envdoctor.model.machine import Machine
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.program_variables import ProgramVariables
from envdoctor.probes.runs.imports import run_imports
from envdoctor.probes.runs.runner import Runner
from envdoctor.probes.runs.smoke import run_smoke_tests
from envdoctor.skips import skip
from envdoctor.specs.versions import numbers

TIMEOUT_SECONDS = 900.0
FEW_PACKAGES = 5


def probe_runs(
    machine: Machine, installed: Installed, options: ImportTestOptions, progress: Callable[[str], None]
) -> ImportTestFacts | None:
    snapshot, deadline = installed.snapshot, time.monotonic() + (options.timeout or TIMEOUT_SECONDS)
    try:
        with tempfile.TemporaryDirectory(prefix="envdoctor-", ignore_cleanup_errors=True) as folder:
            runner = Runner(machine, _variables(machine, installed, folder), folder, progress, deadline)
            facts, broken = ImportTestFacts(), set[str]()
            if options.imports:
                facts, broken = run_imports(runner, installed.roots, snapshot.packages, options.read_log)
            program = ProgramVariables(machine.view, installed)
            results = run_smoke_tests(runner, snapshot, program, broken, options.read_log)
    except OSError as error:
        skip(f"nothing was really run, as this Python cannot be run: {error.strerror or error}", essential=True)
        return None
    if not (results or options.imports):
        skip("there is no smoke test for anything that is used here")
    computed = (one.package for one in results if one.is_gpu_computation and one.outcome == "passed")
    return replace(facts, kernels=tuple(computed), smoke=results)


def _variables(machine: Machine, installed: Installed, folder: str) -> dict[str, str]:
    """No byte code is written into the environment. If it has none, the children share theirs in `folder`."""
    unwanted = ("PYTHONINSPECT", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in machine.variables.items() if name not in unwanted}
    variables |= {"PYTHON_COLORS": "0"}
    snapshot = installed.snapshot
    if numbers(snapshot.interpreter.version) >= (3, 8) and _lacks_byte_code(machine.view, snapshot):
        return {"PYTHONPYCACHEPREFIX": os.path.join(folder, "bytecode")} | variables
    return variables | {"PYTHONDONTWRITEBYTECODE": "1"}


def _lacks_byte_code(view: FileView, snapshot: Snapshot) -> bool:
    """Whether most packages have none, as after uv. Using a folder of our own costs compiling the standard library."""
    paths = (f"{one.location}/{one.modules[-1]}" for one in snapshot.active.values() if one.modules)
    compiled = [bool(kind_of(view, f"{path}/__pycache__")) for path in paths if kind_of(view, f"{path}/__init__.py")]
    return len(compiled) > FEW_PACKAGES and 2 * sum(compiled) < len(compiled)
