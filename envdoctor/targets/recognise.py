"""Tells what a TARGET is by its content."""

from __future__ import annotations

import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from envdoctor.model.machine import Machine
from envdoctor.model.snapshot import Snapshot
from envdoctor.targets.images import is_image, open_image
from envdoctor.targets.live import default_python, is_python, live_machine, python_in
from envdoctor.targets.options import TargetOptions


def open_target(target: str | None, options: TargetOptions) -> AbstractContextManager[Machine | Snapshot]:
    if target is not None and target != "-" and is_image(target):
        options.build.refuse()
        return open_image(target, options.python, options.platform)
    if python := _local_python(options.python if target is None else target):
        (options if target else replace(options, python=None)).refuse_all()
        return nullcontext(live_machine(python))
    from envdoctor.targets.documents import open_document  # its parsers would slow down every live check

    return nullcontext(open_document(target or options.python or "", options if target else TargetOptions()))


def _local_python(target: str | None) -> str | None:
    if target is None:
        return default_python()
    if os.path.isdir(target):
        return python_in(target)
    return (target if os.path.lexists(target) else shutil.which(target)) if is_python(target) else None
