"""The file that the loader takes for the driver's libcuda, and whether programs can use it."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from envdoctor.model.files import kind_of
from envdoctor.model.gpu import DriverLibrary
from envdoctor.model.machine import Machine
from envdoctor.probes.system.search_paths import search_path
from envdoctor.skips import skip

if TYPE_CHECKING:
    from envdoctor.binary.loaders.base import Found

SONAME = "libcuda.so.1"
VERSIONED = r"libcuda\.so\.(\d{3,4}(?:\.\d+)+)$"

_UVM = "/dev/nvidia-uvm"
_STUB_LIBRARY = 34


def find_libcuda(machine: Machine, *, has_driver: bool) -> DriverLibrary | None:
    """Return the copy that the loader finds first. `None` where that is not known.

    Where the driver is still to come, as in an image, only a copy that a variable puts before it counts.
    """
    on_the_path = (kind_of(machine.view, f"{folder}/{SONAME}") for folder in search_path(machine, "LD_LIBRARY_PATH"))
    if machine.foreign or not (
        has_driver or any(on_the_path) or "libcuda.so" in machine.variables.get("LD_PRELOAD", "")
    ):
        return None
    copies = _copies(machine)
    if not copies or not (has_driver or copies[0].entry is not None):
        return None
    first, *rest = (_describe(machine, found) for found in copies)
    real = machine.view.realpath
    others = (other.path for other in rest if not other.flaw and real(other.path or "") != real(first.path or ""))
    return replace(first, hides=next(others, None))


def with_answer(found: DriverLibrary | None, answer: dict[str, Any], machine: Machine) -> DriverLibrary | None:
    """Add what the library said when the child started it."""
    if "libcuda" not in answer:
        return found
    said, library = answer["libcuda"], found or DriverLibrary()
    if library.via in ("RPATH", "RUNPATH"):  # the child has not this Python's run path, so it loaded another copy
        return library
    if "error" in said:
        return replace(library, flaw=library.flaw or "unloadable", detail=library.detail or said["error"])
    status = said["status"]
    flaw = "stub" if status == _STUB_LIBRARY else library.flaw if status else None
    library = replace(library, flaw=flaw, status=status, device_count=said["count"])
    if status and kind_of(machine.view, "/dev/nvidiactl"):  # WSL and Windows have neither file
        exists = kind_of(machine.view, _UVM)
        usable = exists and os.access(_UVM, os.R_OK | os.W_OK)
        return replace(library, uvm=None if usable else "no-permission" if exists else "missing")
    return library


def version_in(path: str) -> str | None:
    found = re.search(VERSIONED, path)
    return found[1] if found else None


def _copies(machine: Machine) -> list[Found]:
    from envdoctor.binary.binaries import Binaries
    from envdoctor.binary.formats.base import Binary
    from envdoctor.binary.loaders.base import UnknownLoader
    from envdoctor.binary.loaders.linux_search import open_loader

    if machine.live and sys.platform != "linux":
        return []
    try:
        loader = open_loader(Binaries(machine.view), machine.python, machine.variables, machine.project)
    except (UnknownLoader, OSError) as error:
        skip(f"which {SONAME} will load is not known: {error}")
        return []
    place = (loader.program, loader.program_path, loader.inherited(loader.program, loader.program_path, ()))
    preloaded = (
        found._replace(via=one.via, entry=one.entry)
        for one in loader.preload
        if posixpath.basename(one.path).startswith("libcuda.so")
        for found in list(loader.search(one.path, *place))[:1]
        if isinstance(found.file, Binary) and found.file.name == SONAME  # the loader ignores one that it cannot load
    )
    return [*preloaded, *loader.search(SONAME, *place)]


def _describe(machine: Machine, found: Found) -> DriverLibrary:
    from envdoctor.binary.binaries import Unusable

    real, file = machine.view.realpath(found.path), found.file
    library = DriverLibrary(found.path, found.via, found.entry, version_in(real))
    if isinstance(file, Unusable):
        return replace(library, flaw="unloadable", detail=f"it {file.damage}") if file.damage else library
    # The toolkit's stub has all the driver's functions, and needs no other library, not even the C library.
    is_stub = "/stubs/" in real or (not file.needed and file.defines(b"cudbgGetAPI"))
    return replace(library, flaw="stub") if is_stub else library
