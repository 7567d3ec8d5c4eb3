"""NumPy, SciPy and scikit-learn skip most of their `__init__.py` if their own build has set `__NUMPY_SETUP__`."""

from __future__ import annotations

import re


def is_build_flag(name: str) -> bool:
    """Whether it is such a name. None is ever defined in an installed package."""
    return name.endswith("_SETUP__") and bool(re.fullmatch(r"__[A-Z_]+_SETUP__", name))
