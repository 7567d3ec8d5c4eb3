"""Hugging Face's libraries import an optional package under `if is_NAME_available():`."""

from __future__ import annotations

import re
from collections.abc import Iterable

# The body of a test that only asks whether the package is there. Others also compare its version, or look for a GPU.
_ONLY_PRESENCE = rb"""\)(?: -> [^:\n]+)?:\n +return (?:_\w+_available|_is_package_available\("\w+"\)(?:\[0\])?)\n"""


def imports_if_present(name: str, importer: bytes, helpers: Iterable[bytes]) -> bool:
    """Return whether a module imports this package whenever it is there. `helpers` may define the test."""
    test = f"is_{name}_available(".encode()
    if b"\nif %b):" % test not in importer:
        return False
    bodies = [rest for source in (importer, *helpers) if (rest := source.partition(b"\ndef " + test)[2])]
    return bool(bodies) and all(re.match(_ONLY_PRESENCE, body) for body in bodies)
