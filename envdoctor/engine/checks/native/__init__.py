"""Native libraries: loads that fail, binaries for another NumPy, and copies that harm each other."""

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.native.clashes import native_clashes
from envdoctor.engine.checks.native.files import rosetta
from envdoctor.engine.checks.native.loads import native_loads
from envdoctor.engine.checks.native.numpy_abi import numpy_abi

__all__ = ["CHECKS", "numpy_abi"]  # that one goes first of all: it explains more than the names that NumPy 2 removed
CHECKS: tuple[Check, ...] = (native_loads, native_clashes, rosetta)
