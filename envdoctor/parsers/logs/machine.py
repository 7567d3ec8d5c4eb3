"""What a log shows of the machine that wrote it, so that the advice can fit that machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeVar

from envdoctor.model.log import Cpu, GpuVendor, LogMachine, Manager, OperatingSystem

T = TypeVar("T")

# Messages name other systems' files in their advice, so these are mostly paths, and the sign that is commonest wins.
_SYSTEMS: dict[OperatingSystem, str] = {
    "windows": r"(?<![A-Za-z])[A-Za-z]:[\\/]{1,2}\w|\\site-packages|\[WinError |DLL load failed|win_amd64\.(?:pyd|whl)"
    r"|Microsoft Visual|Compiler: cl |\.exe\b|You're on Windows|Platform: win-",
    "macos": r"(?<![\w:])/Users/\w|-darwin\.so|/opt/homebrew/|/Library/|\.dylib'?[,):]|macosx[_-]\d+[._]\d+[_-]\w+[./]"
    r"|on darwin|You're on macOS|Platform: osx-|/var/folders/",
    "linux": r"(?<![\w:])/(?:home|root|mnt|content|workspace|opt/conda|lib64)/|-linux-gnu|/dist-packages/|\.so\.\d"
    r"|linux[\w-]{0,30}(?:x86_64|aarch64)[./-]|on linux|You're on Linux|Platform: linux-|conda-forge/linux-",
}
_LIBRARIES: dict[OperatingSystem, str] = {"windows": r"\.(?:dll|pyd)\b", "macos": r"\.dylib\b", "linux": r"\.so\b"}
_CPUS: dict[Cpu, str] = {
    "aarch64": r"aarch64-linux-|[_-](?:aarch64|arm64)[./-]|/opt/homebrew/|osx-arm64|need 'arm64",
    "x86_64": r"x86_64-linux-|[_-]x86_64[./-]|win[_-]amd64[./-]|(?:linux|osx|win)-64|need 'x86_64",
}
# PyTorch's ROCm builds also speak of CUDA, so any sign of another vendor goes first.
_GPUS: dict[GpuVendor, str] = {
    "amd": r"\+rocm\d|/opt/rocm|ROCm[\\/]|\bHIP (?:error|GPUs|out of)|hipError|\bgfx\d{3}|Radeon|rocBLAS|libamdhip"
    r"|MIOpen",
    "intel": r"\+xpu\b|XPU out of|Intel\(R\) Arc",
    "nvidia": r"\+cu\d\d|NVIDIA|GeForce|nvidia-|libcud|\bsm_\d\d",
}
_MANAGERS: dict[Manager, str] = {
    "poetry": r"pypoetry[\\/]|\bpoetry (?:install|add|run|lock)\b",
    "uv": r"[\\/]uv[\\/](?:python|cache|builds)|(?:^|[$>❯] )uv (?:run|sync|add|pip) |^Using C?Python \S+ (?:env"
    r"|interp)",
    "conda": r"(?i:(?:ana|mini|/\.?)conda\d?|mambaforge|miniforge\d?|micromamba)[\\/]",
}
_CONTAINER = (
    r"(?:^|[$>#] |sudo )docker[ -](?:run|build|compose)|\broot@[\da-f]{12}\b|^(?:=> )?\[[\w -]*\d+/\d+\] RUN "
    r"|failed to solve:"
)
_NOTEBOOK = r"ipykernel_\d|ipython-input|(?:Cell|Input) In ?\[|^/databricks/|[(\"]/databricks/|/kaggle/|google/colab/"


def read_machine(text: str) -> LogMachine:
    """`text` is the clean log with its frames, since most signs are in paths."""
    return LogMachine(
        os=_commonest(_SYSTEMS, text) or _commonest(_LIBRARIES, text),
        cpu=_commonest(_CPUS, text),
        gpu_vendor=_first(_GPUS, text),
        manager=_first(_MANAGERS, text),
        container=bool(re.search(_CONTAINER, text, re.MULTILINE)),
    )


def is_notebook(text: str) -> bool:
    return bool(re.search(_NOTEBOOK, text, re.MULTILINE))


def _commonest(signs: Mapping[T, str], text: str) -> T | None:
    """Return the value with more than twice as many signs as all the others have."""
    counts = {value: len(re.findall(pattern, text)) for value, pattern in signs.items()}
    return next((value for value, count in counts.items() if 3 * count > 2 * sum(counts.values())), None)


def _first(signs: Mapping[T, str], text: str) -> T | None:
    return next((value for value, pattern in signs.items() if re.search(pattern, text, re.MULTILINE)), None)
