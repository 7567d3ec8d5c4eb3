"""The journal: the files that a change touches, as they were, so that it can be taken back without any installer.

Before a change they are hard-linked into `.envdoctor/pending`, which is renamed to `.envdoctor/undo` afterwards.
Putting them back needs no network and next to no free space. A folder counts only once its `journal.json` exists, and
restoring can be repeated, so the process may be killed at any point.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace

from envdoctor.fix import trees
from envdoctor.fix.records import Record, records_in
from envdoctor.model.codec import decode, encode
from envdoctor.model.fixing import PackageChange
from envdoctor.util.atomic import write_atomically
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_PENDING, _UNDO, _RECORD, _FILES = "pending", "undo", "journal.json", "files"
_LEFTOVERS = ("~", ".tmp")  # how the names of pip's and uv's temporary files begin


@frozen
class Folder:
    """A folder on the way to a touched file, as it was."""

    path: str
    mode: int = 0o755
    user: int = -1
    group: int = -1
    link: str | None = None  # where it led, if it was a symbolic link


@frozen
class Entry:
    """Paths are relative to the prefix, but for the modules that a build adds to the project."""

    changes: tuple[PackageChange, ...] = ()
    added: tuple[str, ...] = ()  # the files and folders that the change may write, and that were not there
    folders: tuple[Folder, ...] | None = None  # None in the first format


@frozen
class Change:
    """A change that the journal can take back."""

    entry: Entry
    finished: bool
    saved: str  # the folder that holds the earlier files
    moment: float  # when it was begun, or finished

    def old_records(self) -> list[Record]:
        return list(records_in(self.saved))


class Journal:
    """Use it only while holding the environment's lock."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._home = os.path.join(prefix, trees.STATE_FOLDER)

    def unfinished(self) -> Change | None:
        """Return the change that was begun, and neither finished nor taken back."""
        return self._read(_PENDING)

    def last(self) -> Change | None:
        return self._read(_UNDO)

    def begin(self, changes: Iterable[PackageChange], touched: Iterable[str], overwritten: Collection[str]) -> None:
        """Save the touched files. `overwritten` are those that an installer may write into without removing them."""
        self._discard(_PENDING)
        saved = self._path(_PENDING, _FILES)
        files = {path for path in touched if not trees.is_folder(self._at(path))}
        above = _folders_of(files)
        there = {path for path in (*files, *above) if os.path.lexists(self._at(path))}
        try:
            os.makedirs(saved)
            for path in (path for path in files & there if not os.path.isabs(path)):
                os.makedirs(os.path.dirname(os.path.join(saved, path)), exist_ok=True)
                if path in overwritten or trees.is_edited_in_place(path):
                    shutil.copy2(self._at(path), os.path.join(saved, path), follow_symlinks=False)
                else:
                    trees.link_or_copy(self._at(path), os.path.join(saved, path))
            folders = tuple(map(self._folder, sorted((above - files) & there)))
            entry = Entry(tuple(changes), tuple(sorted((files | above) - there)), folders)
            write_atomically(self._path(_PENDING, _RECORD), json.dumps(encode(entry)).encode())
        except BaseException:
            self._discard(_PENDING)
            raise

    def commit(self) -> None:
        """Finish the change, and keep what is needed to undo it."""
        self._discard(_UNDO)
        os.rename(self._path(_PENDING), self._path(_UNDO))
        os.utime(self._path(_UNDO, _RECORD))

    def take_back(self, change: Change, spared: Collection[str] = ()) -> None:
        """Remove what the change wrote, and put back what it replaced, but for the `spared` files."""
        saved = self.saved_files(change).difference(spared)
        gone = {*saved, *change.entry.added, *self._files_of_new_releases(change)}.difference(spared)
        gone |= trees.bytecode_of(self.prefix, gone)
        if not change.finished:
            self._restore(change, saved, gone)
            self._discard(_PENDING)
            return
        self.begin((one.reversed() for one in change.entry.changes), gone, ())
        try:
            self._restore(change, saved, gone)
        except BaseException:
            if undoing := self.unfinished():
                self.take_back(undoing)
            raise
        self._discard(_UNDO)
        self._discard(_PENDING)

    def saved_files(self, change: Change) -> set[str]:
        if change.entry.folders is None and not change.finished:  # that format saved the whole environment
            names = {one.name for one in change.entry.changes}
            listed = {path for record in change.old_records() if record.name in names for path in record.files()}
            return {path for path in listed if os.path.lexists(os.path.join(change.saved, path))}
        return {path for path, kind in trees.list_tree(change.saved).items() if kind != "folder"}

    def _files_of_new_releases(self, change: Change) -> set[str]:
        """Return what the installer says that it wrote, which may be more than the trial showed."""
        new = {one.name: one.new for one in change.entry.changes if one.new != one.old}
        records = (record for record in records_in(self.prefix) if record.has_version(new.get(record.name)))
        return {path for record in records for path in record.files()}

    def _restore(self, change: Change, saved: Collection[str], gone: Collection[str]) -> None:
        """Remove first, which makes room on a full disk."""
        earlier = {folder.path: folder for folder in change.entry.folders or ()}
        above = _folders_of(gone)
        if not change.finished:
            self._remove_leftovers(above, change.moment)
        for path in gone:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if not trees.is_folder(self._at(path)):
                    os.unlink(self._at(path))
        # An empty folder could be imported as a namespace package.
        for path in sorted({*above, *gone}, key=len, reverse=True):
            if path not in earlier or earlier[path].link:
                with contextlib.suppress(OSError):
                    os.rmdir(self._at(path))
        for path in sorted({*_folders_of(saved), *earlier}):
            self._make(earlier.get(path), self._at(path))
        for path in saved:
            trees.link_or_copy(os.path.join(change.saved, path), self._at(path))

    def _remove_leftovers(self, folders: Iterable[str], since: float) -> None:
        """Remove what a killed installer had moved aside or half written."""
        for folder in filter(os.path.isdir, map(self._at, folders)):
            for path in (os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(_LEFTOVERS)):
                if os.lstat(path).st_ctime >= since:
                    shutil.rmtree(path) if trees.is_folder(path) else os.unlink(path)

    def _folder(self, path: str) -> Folder:
        found, link = os.stat(self._at(path)), os.path.islink(self._at(path))
        folder = Folder(path, stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid)
        return replace(folder, link=os.readlink(self._at(path))) if link else folder

    def _make(self, folder: Folder | None, path: str) -> None:
        """Make a folder as it was. One that is there keeps a mode that only its owner could change."""
        if folder and folder.link and not os.path.lexists(path):
            os.symlink(folder.link, path)
        os.makedirs(os.path.realpath(path), exist_ok=True)
        if folder and sys.platform != "win32":
            for user in (folder.user, -1):  # only root may give a folder away
                with contextlib.suppress(PermissionError):
                    os.chown(path, user, folder.group)
            with contextlib.suppress(PermissionError):
                os.chmod(path, folder.mode)

    def _at(self, path: str) -> str:
        return os.path.join(self.prefix, path)

    def _path(self, *parts: str) -> str:
        return os.path.join(self._home, *parts)

    def _read(self, name: str) -> Change | None:
        path = self._path(name, _RECORD)
        try:
            with open(path, "rb") as file:
                entry = decode(Entry, json.load(file))
            return Change(entry, name == _UNDO, self._path(name, _FILES), os.path.getmtime(path))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"the journal {path} cannot be read ({error}); remove its folder to go on") from None

    def _discard(self, name: str) -> None:
        """The record goes first: with it, a folder that is half removed would be taken for a whole one."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path(name, _RECORD))
        shutil.rmtree(self._path(name), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(self._home)


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Return the environment's folders above these files. The project's are never the journal's to change."""
    return {folder for path in paths if not os.path.isabs(path) for folder in trees.parents(path)}
