"""Fresh compile caches for a smoke test, which still show what is wrong with the place of the real ones."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from envdoctor.data.compile_caches import fresh_compile_caches
from envdoctor.model.needs import Need
from envdoctor.model.toolchain import BuildCache, Toolchain
from envdoctor.probes.toolchain.caches import ROOM, folder_fault
from envdoctor.util.folders import nearest_existing

_VARIABLES = {"inductor": "TORCHINDUCTOR_CACHE_DIR", "triton": "TRITON_CACHE_DIR", "extension": "TORCH_EXTENSIONS_DIR"}


def real_caches(need: Need | None, toolchain: Toolchain | None) -> Iterator[tuple[str, BuildCache]]:
    """Yield each cache that the program will use for this need, after the variable that moves the test's."""
    if need and toolchain and need.kind in _VARIABLES:
        if cache := toolchain.cache(need.constant("build_directory") or need.constant("build_cache") or need.kind):
            yield _VARIABLES[need.kind], cache
        triton = toolchain.cache("triton")
        if need.kind == "inductor" and triton and triton.via == _VARIABLES["triton"]:
            yield _VARIABLES["triton"], triton


def with_fresh_caches(
    variables: Mapping[str, str], folder: str, real: Mapping[str, BuildCache], cleanup: ExitStack
) -> dict[str, str]:
    """A fresh cache lies in `folder`, unless its file system and the real cache's might differ in whether it works."""
    fresh = {**variables, **fresh_compile_caches(folder)}
    for name, cache in real.items():
        if cache.path is None:  # the library cannot even name it
            del fresh[name]
        elif cache.fault or (cache.free_bytes or 0) < ROOM or folder_fault(folder) == "noexec":
            try:
                beside = tempfile.TemporaryDirectory(prefix="envdoctor-", dir=nearest_existing(cache.path))
                fresh[name] = cleanup.enter_context(beside)
            except OSError:  # the library will fail there too, and say so in its own words
                fresh[name] = cache.path
    return fresh
