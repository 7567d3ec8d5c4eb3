"""The variables that move the caches of compiled code."""

from __future__ import annotations

import os

from envdoctor.data.compilers import compiler_table


def fresh_compile_caches(folder: str) -> dict[str, str]:
    """Return the variables that put each compile cache into a folder of its own below `folder`.

    A warm cache hides a missing compiler, and a run must leave nothing in the user's. Each library makes its folder.
    """
    names = (name for row in compiler_table("caches").values() for name in list(row["variables"])[:1])
    return {name: os.path.join(folder, name.lower()) for name in (*names, "CUDA_CACHE_PATH")}
