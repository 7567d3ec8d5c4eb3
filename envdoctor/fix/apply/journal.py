"""The journal: an environment's files as they were, so that a change can be taken back without any installer.

Before a change, every file is hard-linked into `.envdoctor/pending`. Afterwards only the files that it replaced
are kept, in `.envdoctor/undo`. Putting them back needs no network and next to no free space. A folder counts only
once its `journal.json` exists, and restoring can be repeated, so the process may be killed at any point.
"""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace

from envdoctor.fix import trees
from envdoctor.model.codec import decode, encode
from envdoctor.model.fixing import PackageChange
from envdoctor.util.atomic import write_atomically
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen

_PENDING, _UNDO, _RECORD, _FILES = "pending", "undo", "journal.json", "files"


@frozen
class Entry:
    changes: tuple[PackageChange, ...] = ()
    tops: tuple[str, ...] = ()  # names in the prefix that the change writes to, beside the usual ones
    added: tuple[str, ...] = ()  # of a finished change: the paths that were not there before


class Journal:
    """Use it only while holding the environment's lock."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._home = os.path.join(prefix, trees.STATE_FOLDER)

    def unfinished(self) -> Entry | None:
        """Return the change that was begun, and neither finished nor taken back."""
        return self._read(_PENDING)

    def last(self) -> Entry | None:
        return self._read(_UNDO)

    def begin(self, entry: Entry, overwritten: Collection[str] = ()) -> None:
        """Save the environment. `overwritten` are files that the installer may write into without removing them."""
        self._discard(_PENDING)
        saved = self._path(_PENDING, _FILES)
        try:
            os.makedirs(saved)
            for path, kind in self._present(entry).items():
                source, target = os.path.join(self._prefix, path), os.path.join(saved, path)
                if kind == "file" and (path in overwritten or trees.is_edited_in_place(path)):
                    shutil.copy2(source, target)
                else:
                    trees.duplicate(source, target, kind)
            self._write(_PENDING, entry)
        except BaseException:
            self._discard(_PENDING)
            raise

    def commit(self, entry: Entry) -> None:
        """Finish the change, and keep what `undo` needs."""
        added, replaced = self._difference(entry)
        self._discard(_UNDO)
        kept = self._path(_UNDO, _FILES)
        os.makedirs(kept)
        for path, kind in replaced.items():
            os.makedirs(os.path.dirname(os.path.join(kept, path)), exist_ok=True)
            trees.duplicate(self._path(_PENDING, _FILES, path), os.path.join(kept, path), kind)
        self._write(_UNDO, replace(entry, added=tuple(added)))
        self._discard(_PENDING)

    def roll_back(self, entry: Entry) -> None:
        """Take back an unfinished change."""
        self._restore(*self._difference(entry), self._path(_PENDING, _FILES))
        self._discard(_PENDING)

    def undo(self, entry: Entry) -> None:
        """Take back the last finished change. Files that it did not touch stay as they are now."""
        kept = self._path(_UNDO, _FILES)
        backwards = Entry(tuple(replace(c, old=c.new, new=c.old) for c in entry.changes), entry.tops)
        self.begin(backwards)
        try:
            self._restore(entry.added, trees.list_tree(kept, os.listdir(kept)), kept)
        except BaseException:
            self.roll_back(backwards)
            raise
        self._discard(_PENDING)
        self._discard(_UNDO)

    def _present(self, entry: Entry) -> dict[str, trees.Kind]:
        return trees.list_tree(self._prefix, [*trees.top_entries(self._prefix), *entry.tops])

    def _difference(self, entry: Entry) -> tuple[list[str], dict[str, trees.Kind]]:
        """Return the paths that are new since `begin`, and the saved ones that are gone or changed."""
        saved = self._path(_PENDING, _FILES)
        before, now = trees.list_tree(saved, os.listdir(saved)), self._present(entry)
        added = [path for path, kind in now.items() if before.get(path) != kind]
        replaced = {
            path: kind
            for path, kind in before.items()
            if now.get(path) != kind or not _same(os.path.join(saved, path), os.path.join(self._prefix, path), kind)
        }
        return added, replaced

    def _restore(self, added: Collection[str], replaced: Mapping[str, trees.Kind], saved: str) -> None:
        """Remove first, which makes room on a full disk."""
        folders = {path for path in (*added, *replaced) if _is_folder(os.path.join(self._prefix, path))}
        files = (path for path, kind in replaced.items() if kind != "folder")
        trees.remove_files(self._prefix, {*added, *files} - folders)
        trees.remove_empty_folders(self._prefix, folders.intersection(added))
        for path, kind in replaced.items():
            target = os.path.join(self._prefix, path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            trees.duplicate(os.path.join(saved, path), target, kind)

    def _path(self, *parts: str) -> str:
        return os.path.join(self._home, *parts)

    def _read(self, name: str) -> Entry | None:
        path = self._path(name, _RECORD)
        try:
            with open(path, "rb") as file:
                return decode(Entry, json.load(file))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, InputError) as error:
            raise InputError(f"the journal {path} cannot be read ({error}); remove its folder to go on") from None

    def _write(self, name: str, entry: Entry) -> None:
        write_atomically(self._path(name, _RECORD), json.dumps(encode(entry)).encode())

    def _discard(self, name: str) -> None:
        """The record goes first: with it, a folder that is half removed would be taken for a whole one."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path(name, _RECORD))
        shutil.rmtree(self._path(name), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(self._home)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _same(one: str, other: str, kind: trees.Kind) -> bool:
    if kind == "link":
        return os.readlink(one) == os.readlink(other)
    return kind == "folder" or os.path.samefile(one, other) or filecmp.cmp(one, other, shallow=False)
