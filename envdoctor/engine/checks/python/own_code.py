"""A missing module that is the project's own."""

from __future__ import annotations

import posixpath

from envdoctor.engine.checks.python.paths import short_path
from envdoctor.engine.checks.python.severity import mismatch_severity
from envdoctor.model.causes import Cause
from envdoctor.model.findings import PROJECT, Finding
from envdoctor.model.fixes import EditPath, Fix, Run
from envdoctor.model.imports import ImportFault
from envdoctor.model.snapshot import Snapshot
from envdoctor.plans.commands.pip import installer_for
from envdoctor.plans.commands.shell import Shell
from envdoctor.specs.versions import normalize
from envdoctor.util.text import unique


def own_module(snapshot: Snapshot, fault: ImportFault) -> Finding | None:
    own = next((one for one in snapshot.own_modules if one.module == fault.wanted), None)
    if own is None:
        return None
    folder = posixpath.relpath(own.folder or own.on_path, snapshot.project or "/")
    folder = folder if folder.startswith(".") else f"./{folder}"  # or pip would take it for a name
    install = Run(tuple(installer_for(snapshot, Shell.of(snapshot)).command("install", "-e", folder)))
    if own.state == "not-built":
        message = f"the project's extension {own.module} is not built for this Python"
        fix = Fix("Install the project in editable mode, which builds its extensions in place.", (install,))
        if not own.folder:
            fix = Fix(
                f"Compile {short_path(snapshot, own.source or own.on_path)}, as the project's documentation says."
            )
    elif own.folder:
        message = f"this project is not installed, so its own {own.module} is not found"
        fix = Fix("Install the project.", (install,))
    else:
        message = f"the project's own {own.module} is in a folder that Python does not search"
        fix = Fix(f"Put {own.on_path} on PYTHONPATH.", (EditPath("PYTHONPATH", prepend=own.on_path),))
    subjects = unique([PROJECT, normalize(own.module.partition(".")[0])])
    causes = (Cause("own", (own.folder or own.on_path,)),)
    return Finding("missing-module", mismatch_severity(snapshot, fault), subjects, message, fix=fix, causes=causes)
