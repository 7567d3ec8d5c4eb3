"""PyTorch's C code adds classes such as `torch.cuda.HalfTensor`, whose names it joins from two parts."""

from __future__ import annotations

import re

from envdoctor.pyanalysis.finder import Runtime
from envdoctor.pyanalysis.hooks import cython
from envdoctor.pyanalysis.modules import Module


def may_be_added_from_c(runtime: Runtime, module: Module, name: str) -> bool:
    """Whether one of the package's binaries holds both the module's name and the last word of `name`."""
    last_word = re.search(r"(?<=.)[A-Z][a-z]+$", name) if module.parent else None
    if last_word is None:
        return False
    texts = (b"%b\0" % module.name.encode(), b"%b\0" % last_word[0].encode())  # any byte may come before a string
    return any(_holds_all(runtime, path, texts) for path in runtime.binaries_of(module.owner))


def _holds_all(runtime: Runtime, path: str, texts: tuple[bytes, ...]) -> bool:
    try:
        with runtime.view.map(path) as data:
            found = len(data) <= cython.MAX_BYTES and all(data.find(text) >= 0 for text in texts)
            return found and data.find(cython.RUNTIME_MARKER) < 0  # Cython names every module that it merely imports
    except OSError:
        return False
