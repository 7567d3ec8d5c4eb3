"""Our records as bytes. Only those can be made from the bytes, so a file in the cache cannot run code."""

from __future__ import annotations

import io
import pickle
from typing import Any

from envdoctor.probes.cache.relocation import Relocation

_OTHERS = (
    ("array", "array"),
    ("array", "_array_reconstructor"),
    ("envdoctor.pyanalysis.outcome", "Importer"),
    ("envdoctor.pyanalysis.outcome", "Outcome"),
)
_RECORD_FOLDERS = ("envdoctor.binary.formats", "envdoctor.model", "envdoctor.specs")


def dumps(value: object, relocation: Relocation) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, item: object) -> bytes | None:
            relative = relocation.relative(item) if type(item) is str else item
            return relative.encode(errors="surrogatepass") if isinstance(relative, str) and relative != item else None

    data = io.BytesIO()
    Pickler(data).dump(value)
    return data.getvalue()


def loads(data: bytes, relocation: Relocation | None = None) -> Any:
    """Return `None` if the bytes hold anything else."""
    try:
        return _Unpickler(data, relocation or Relocation(None, None)).load()
    except (pickle.UnpicklingError, ImportError, AttributeError):
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, relocation: Relocation) -> None:
        super().__init__(io.BytesIO(data))
        self._relocation = relocation

    def persistent_load(self, relative: bytes) -> str:
        return self._relocation.absolute(relative.decode(errors="surrogatepass"))

    def find_class(self, module: str, name: str) -> Any:
        """Pickle would follow a dotted name through attributes, to any function at all."""
        if (module, name) in _OTHERS:
            return super().find_class(module, name)
        if module.rpartition(".")[0] in _RECORD_FOLDERS and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and (found.__module__, found.__qualname__) == (module, name):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} has no place in the cache")
