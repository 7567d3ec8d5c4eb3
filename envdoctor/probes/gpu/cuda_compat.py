"""The forward-compatibility driver (`cuda-compat`): whether it is there, and whether programs load it."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from envdoctor.model.files import FileView, entries
from envdoctor.model.gpu import DriverLibrary
from envdoctor.model.image import ImageFacts
from envdoctor.model.machine import Machine
from envdoctor.probes.gpu.libcuda import VERSIONED, version_in
from envdoctor.specs.versions import numbers

# Where NVIDIA's container hook looks, and where the NGC images keep it for their own start-up script.
_FOLDERS = ("/usr/local/cuda/compat", "/usr/local/cuda/compat/lib.real")
# Nothing switches the library on outside a container. NVIDIA's images set these, also during a build.
_SIGNS_OF_A_CONTAINER = ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_REQUIRE_CUDA")
# The ELF note .note.cuda.fwd_compatibility: its owner, padding, and a JSON object.
_NOTE = rb"NVIDIA Corporation\0{1,8}(\{[^\0]{1,4096}\})"


def probe_compat(machine: Machine, loaded: str | None = None) -> ImageFacts | None:
    present = [
        f"{folder}/{name}"
        for folder in _FOLDERS
        for name, kind in entries(machine.view, folder).items()
        if kind == "file" and re.match(VERSIONED, name)
    ]
    if machine.live and not any(name in machine.variables for name in _SIGNS_OF_A_CONTAINER):
        present = []
    library = loaded or max(present, key=lambda path: numbers(version_in(path)), default=None)
    if library is None:
        return machine.image
    return replace(
        machine.image or ImageFacts(),
        compat_driver=version_in(library),
        compat_branches=_accepted_branches(machine.view, library),
    )


def loaded_compat(machine: Machine, libcuda: DriverLibrary | None) -> str | None:
    """Return the libcuda that a running machine's loader finds first, if it is cuda-compat's."""
    real = machine.view.realpath(libcuda.path) if machine.live and libcuda and libcuda.path else ""
    return real if re.search(r"[/-]compat/", real) and version_in(real) else None


def _accepted_branches(view: FileView, library: str) -> tuple[int, ...]:
    """Return the host driver branches that the library's note lists. Older releases have no note."""
    try:
        with view.map(library) as content:
            found = re.search(_NOTE, content)
            branches = json.loads(found[1]).get("Driver") if found else None
    except (OSError, ValueError, RecursionError):
        return ()
    return tuple(sorted(b for b in branches if isinstance(b, int))) if isinstance(branches, list) else ()
