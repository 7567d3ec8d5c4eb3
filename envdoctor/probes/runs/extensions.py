"""What the smoke test of an extension takes from the program's own: its languages, headers and flags."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from envdoctor.model.files import read_text
from envdoctor.model.machine import Machine
from envdoctor.model.needs import Need

# Those that torch, Python and the toolkit supply. Others may lie in folders that the program adds.
_INCLUDE = re.compile(r'#\s*include\s*[<"]((?:torch|ATen|c10|pybind11)/[\w/]+\.h|(?:Python|cuda(?:_\w+)?)\.h)[>"]')
_CONDITIONAL = re.compile(r"(?ms)^\s*#\s*if.*^\s*#\s*endif|/\*.*?\*/|//[^\n]*")
_IMPLICIT = {"cpp": ["torch/extension.h"], "cu": ["torch/types.h", "cuda.h", "cuda_runtime.h"]}  # of load_inline


class ExtensionLike(NamedTuple):
    cuda: bool
    headers: dict[str, list[str]]  # by the suffix of the file that includes them
    flags: list[str]
    exact: bool  # whether those are all of nvcc's flags


def extension_like(need: Need, machine: Machine) -> ExtensionLike:
    sources, inline, flags = map(need.argument, ("sources", "cuda_sources", "extra_cuda_cflags"))
    names = sources.values if sources else ()
    cuda = any(name.endswith(".cu") for name in names) or bool(inline and set(inline.values) - {"None", ""})
    headers: dict[str, list[str]] = {"cpp": [], "cu": []}
    if need.call.endswith("load_inline") and not need.argument("no_implicit_headers"):
        headers = _IMPLICIT
    folders = [machine.project or "", *(posixpath.dirname(step.path) for step in need.chain[-1:])]
    for name in names:
        text = next(filter(None, (read_text(machine.view, posixpath.join(one, name)) for one in folders)), "")
        headers["cu" if name.endswith(".cu") else "cpp"] += _INCLUDE.findall(_CONDITIONAL.sub("", text))
    exact = not (cuda and flags and not flags.exact)
    given = [flag for flag in flags.values if flag != "None"] if flags and flags.exact else []
    return ExtensionLike(cuda, {suffix: sorted(set(found)) for suffix, found in headers.items()}, given, exact)
