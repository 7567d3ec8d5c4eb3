"""Checks of the interpreter, the installed files and what their source imports."""

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.python.files import installed_files
from envdoctor.engine.checks.python.imports import failing_imports
from envdoctor.engine.checks.python.interpreter import broken_interpreter, other_environments, stale_kernel
from envdoctor.engine.checks.python.shadows import shadowed_packages

CHECKS: tuple[Check, ...] = (
    broken_interpreter,
    stale_kernel,
    installed_files,
    shadowed_packages,
    failing_imports,
    other_environments,
)
