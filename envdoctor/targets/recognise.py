"""Tells what a TARGET is by its content."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import AbstractContextManager, nullcontext

from envdoctor.model.machine import Machine
from envdoctor.model.snapshot import Snapshot
from envdoctor.targets.images import is_image, open_image
from envdoctor.targets.live import default_python, is_python, live_machine, python_in
from envdoctor.util.errors import InputError

_DOCKERFILE = re.compile(r"(.+\.)?(Docker|Container)file(\.(?!txt|json|lock)\w+)?", re.IGNORECASE)


def open_target(
    target: str | None, python: str | None = None, platform: str | None = None
) -> AbstractContextManager[Machine | Snapshot]:
    if target is not None and target != "-" and is_image(target):
        return open_image(target, python, platform)
    if platform or (python and target is not None):
        raise InputError(f"--{'platform' if platform else 'python'} chooses within an image, and none was given")
    return nullcontext(_open_local(python if target is None else target))


def _open_local(target: str | None) -> Machine | Snapshot:
    if target is None:
        return live_machine(default_python())
    if os.path.isdir(target):
        return live_machine(python_in(target))
    if is_python(target) and (found := target if os.path.lexists(target) else shutil.which(target)):
        return live_machine(found)
    if _DOCKERFILE.fullmatch(os.path.basename(target)):
        raise InputError(
            f"{target} only describes an image. Build it and run 'envdoctor check docker:NAME', or check during the "
            "build with 'RUN python envdoctor.pyz check'"
        )
    from envdoctor.targets.documents import open_document  # its parsers would slow down every live check

    return open_document(target)
