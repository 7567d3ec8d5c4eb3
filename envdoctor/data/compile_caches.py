"""The variables that move the caches of compiled code."""

from __future__ import annotations

import os

_VARIABLES = (
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "VLLM_CACHE_ROOT",
    "CUPY_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "CUDA_CACHE_PATH",
)


def fresh_compile_caches(folder: str) -> dict[str, str]:
    """Return the variables that put each compile cache into a folder of its own below `folder`.

    A warm cache hides a missing compiler, and a run must leave nothing in the user's. Each library makes its folder.
    """
    return {name: os.path.join(folder, name.lower()) for name in _VARIABLES}
