"""Changes the real environment with its own manager. If anything goes wrong, the journal puts it back."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence

from envdoctor.fix import trees
from envdoctor.fix.apply.journal import Change, Journal
from envdoctor.fix.processes import running, status_within, uninterrupted
from envdoctor.fix.resolve.installers import MAX_SECONDS, InstallerError, complaint
from envdoctor.model.fixing import PackageChange
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_NO_JOURNAL = "nothing was changed, because the journal cannot be written"


@frozen
class Step:
    argv: tuple[str, ...]
    variables: Mapping[str, str]


@frozen
class Application:
    """What to run, and what the trial showed that it must do. Paths are relative to the prefix."""

    changes: tuple[PackageChange, ...]
    steps: tuple[Step, ...]
    written: frozenset[str]
    replaced: frozenset[str]  # the files of the packages that go
    listing: Mapping[str, frozenset[str]]  # of each folder of packages, when the search began
    built: Mapping[str, str | None]  # the layer of the user's own folders. Built again, they would be written into


def apply(application: Application, prefix: str, lock: int) -> None:
    """Raises `InputError`, or passes an interruption on, after putting the environment back."""
    if listing_of(application.listing) != application.listing:
        raise InputError("nothing was changed, because something else has changed the environment since the search")
    journal, touched = Journal(prefix), {*application.written, *application.replaced, ".lock"}  # uv leaves that file
    begun = False
    try:
        with uninterrupted():
            journal.begin(application.changes, touched, application.written - application.replaced)
            begun = True
        for step in application.steps:
            _run(step, lock)
        _lay(application.built, prefix)
        _require_files(prefix, application)
        with uninterrupted():
            journal.commit()
    except BaseException as error:
        take_back(journal, journal.unfinished())
        if isinstance(error, InstallerError | OSError):
            outcome = "the change failed, and the environment is back as it was"
            raise InputError(f"{outcome if begun else _NO_JOURNAL}: {error}") from None
        raise


def listing_of(folders: Iterable[str]) -> dict[str, frozenset[str]]:
    """Return the distributions in each folder, by the names of their metadata."""
    return {folder: frozenset(glob.glob("*-info", root_dir=folder)) for folder in folders}


def take_back(journal: Journal, change: Change | None, spared: Collection[str] = ()) -> None:
    try:
        with uninterrupted():
            if change:
                journal.take_back(change, spared)
    except OSError as error:
        raise InputError(
            f"the environment could not be put back ({error}); 'envdoctor fix --undo' tries again"
        ) from None


def _lay(layer: Mapping[str, str | None], prefix: str) -> None:
    for path, source in layer.items():
        target = os.path.join(prefix, path)
        if os.path.lexists(target) and not os.path.isabs(path):
            os.unlink(target)
        if source and not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copy2(source, target)
    for folder in sorted({one for path in layer if not layer[path] for one in trees.parents(path)}, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(prefix, folder))


def _run(step: Step, lock: int) -> None:
    with tempfile.TemporaryFile() as output:
        with running(output, step.argv, step.variables, lock=lock) as installer:
            status = status_within(installer, MAX_SECONDS)
        if status != 0:
            output.seek(0)
            said = complaint(output.read().decode("utf-8", "replace"))
            raise InstallerError(said or f"{os.path.basename(step.argv[0])} was stopped")


def _require_files(prefix: str, application: Application) -> None:
    """An installer that is configured to write elsewhere succeeds without having changed this environment."""

    def telling(paths: frozenset[str]) -> Sequence[str]:
        return sorted(
            path for path in paths if path.endswith((".py", ".so", ".pyd", "METADATA")) and "site-packages" in path
        )

    for path in telling(application.written):
        if not os.path.lexists(os.path.join(prefix, path)):
            raise InstallerError(f"the installer did not write {path}")
    for path in telling(application.replaced - application.written):
        if path.endswith("METADATA") and os.path.lexists(os.path.join(prefix, path)):
            raise InstallerError(f"the installer did not remove {os.path.dirname(path)}")
