"""A trial in a real copy, by reflink where the file system has them. Nothing in it leads back to an original.

The copy repeats the real paths under a folder of its own, so relative paths between the project and the environment
hold. Absolute ones are rewritten: in links, small text files, the command and its variables.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
import zipfile
from collections.abc import Iterable, Mapping, Sequence

from envdoctor.fix import trees
from envdoctor.fix.sandbox.launch import Launch
from envdoctor.fix.sandbox.layers import Layer
from envdoctor.fix.sandbox.relocation import Relocation
from envdoctor.fix.sandbox.survey import Survey, outermost

_FICLONE = 0x40049409  # linux/fs.h


class Copy:
    isolation = "a copy"

    def __init__(self, folder: str, surveys: Sequence[Survey], spellings: Iterable[str], linked: bool = False) -> None:
        """`spellings` are other names of the surveyed folders. With `linked`, large files become hard links."""
        self._folder, self._linked = folder, linked
        self._roots = outermost(root for survey in surveys for root in survey.roots)
        self._entries = {path: kind for survey in surveys for path, kind in survey.entries.items()}
        self._above = sorted({folder for root in self._roots for folder in trees.parents(root)})
        known = {one: os.path.realpath(one) for one in (*self._roots, *spellings)}
        moved = {one: self._mirror(real) for one, real in known.items() if real in self._entries}
        staying = {one: one for survey in surveys for one in survey.apart if one not in self._entries}
        self.inward = Relocation({**staying, **moved})
        self.outward = Relocation(
            {self._mirror(path): path for path in (*self._above, *self._roots) if os.path.dirname(path) != path}
        )
        self._made: dict[str, tuple[str, object]] = {}  # the copy's files and links: the source, and the stamp then

    def new_files(self) -> dict[str, str]:
        written = (
            (root, path)
            for root in filter(os.path.isdir, self._roots)
            for path, kind in trees.list_tree(self._mirror(root)).items()
            if kind == "file"
        )
        paths = (os.path.join(root, path) for root, path in written)
        return {path: self._mirror(path) for path in paths if not os.path.lexists(path)}

    def enter(self, layer: Layer, argv: Sequence[str], variables: Mapping[str, str]) -> Launch:
        """Copy only what the last trial or the layer has made different."""
        files = {path: path for path, kind in self._entries.items() if kind != "folder"} | self._neighbours()
        folders = {*self._above, *(path for path, kind in self._entries.items() if kind == "folder")}
        folders.update(folder for path, source in layer.items() if source for folder in trees.parents(path))
        wanted = {self._mirror(path): (path, source) for path, source in {**files, **layer}.items() if source}
        kept = {self._mirror(path): path for path in folders if layer.get(path, path)}
        self._clean(wanted, kept)
        for target, path in sorted(kept.items()):
            os.makedirs(target, exist_ok=True)
            os.chmod(target, os.stat(path).st_mode | 0o700 if os.path.isdir(path) else 0o755)
        for target, (path, source) in wanted.items():
            if target not in self._made and target not in kept:
                with contextlib.suppress(FileNotFoundError, PermissionError):  # gone since, or not the user's to read
                    self._copy(path, source, target)
                    self._made[target] = source, _stamp(os.lstat(target))
        moved = {name: self.inward.of_text(value) for name, value in variables.items()}
        if os.path.realpath(moved.get("HOME", ".")) in self._above and "HOME" in moved:  # for paths such as ~/project
            moved["HOME"] = self._mirror(os.path.realpath(moved["HOME"]))
        cwd = self._mirror(os.getcwd()) if os.getcwd() in self._entries else os.getcwd()
        return Launch(self._command([self._word(word, cwd) for word in argv], moved), moved, cwd)

    def _mirror(self, path: str) -> str:
        drive, rest = os.path.splitdrive(path)
        return os.path.join(self._folder, *filter(None, (drive.strip(":\\/"), rest.lstrip(os.sep))))

    def _neighbours(self) -> dict[str, str]:
        """Return what lies beside the copied folders. It gets a link, so that a path such as ../data still works."""
        beside: list[str] = []
        for folder in self._above:
            with contextlib.suppress(OSError):
                beside += [os.path.join(folder, name) for name in os.listdir(folder)]
        return {path: path for path in beside if path not in self._entries and path not in self._above}

    def _clean(self, wanted: Mapping[str, tuple[str, str]], kept: Mapping[str, str]) -> None:
        """Remove all that is not as it should be, and forget it."""
        made, self._made = self._made, {}
        folders = [self._folder] if os.path.isdir(self._folder) else []
        for folder in folders:
            os.chmod(folder, 0o700)
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path) if entry.path in kept else trees.remove_tree(entry.path)
                elif made.get(entry.path) == (wanted.get(entry.path, ("", ""))[1], _stamp(os.lstat(entry.path))):
                    self._made[entry.path] = made[entry.path]
                else:
                    os.unlink(entry.path)

    def _copy(self, path: str, source: str, target: str) -> None:
        is_neighbour = path == source and path not in self._entries
        if is_neighbour or os.path.islink(source):
            link = os.readlink(source) if os.path.islink(source) else path
            with contextlib.suppress(OSError if is_neighbour else FileExistsError):  # Windows may not allow links
                os.symlink(self._destination(os.path.join(os.path.dirname(path), link)), target)
        elif _may_name_paths(path) and (text := self.inward.of_file(source)) is not None:
            with open(target, "xb") as file:
                file.write(text)
            shutil.copymode(source, target)
        elif reflink(source, target):
            shutil.copystat(source, target)
        elif self._linked and not _may_name_paths(path):
            trees.link_or_copy(source, target)
        else:
            shutil.copy2(source, target)

    def _destination(self, path: str) -> str:
        """Return where a link in the copy must lead, in place of this path."""
        near, real = trees.real_path(path), os.path.realpath(path)
        for one in (near, real):
            if one in self._above or any(trees.is_inside(one, root) for root in self._roots):
                return self._mirror(one)
        return path

    def _word(self, word: str, cwd: str) -> str:
        """A relative path needs no rewriting, unless the command runs in the real project."""
        if cwd == os.getcwd() and os.sep in word and trees.real_path(word) in self._entries:
            return self._mirror(trees.real_path(word))
        return self.inward.of_text(word)

    def _command(self, argv: Sequence[str], variables: Mapping[str, str]) -> tuple[str, ...]:
        """A console script for Windows would start the original's Python. It ends in a zip file that any can run."""
        program = (not os.path.dirname(argv[0]) and shutil.which(argv[0], path=variables["PATH"])) or argv[0]
        is_launcher = program.lower().endswith(".exe") and program.startswith(self._folder)
        python = shutil.which("python", path=variables["PATH"]) if is_launcher and zipfile.is_zipfile(program) else None
        return (*filter(None, [python]), program, *argv[1:])


def bytes_to_copy(survey: Survey, folder: str) -> int:
    """Return the size of the files that cannot be reflinked into `folder`."""
    size, clones = 0, {}
    for path in (path for path, kind in survey.entries.items() if kind == "file"):
        with contextlib.suppress(OSError):
            found = os.stat(path)
            if found.st_size and found.st_dev not in clones:
                clones[found.st_dev] = reflink(path, trial := os.path.join(folder, "reflink"))
                if clones[found.st_dev]:
                    os.unlink(trial)
            size += 0 if clones.get(found.st_dev) else found.st_size
    return size


def reflink(source: str, target: str) -> bool:
    """Make a copy that shares the file's blocks until either is written to. Return whether that was possible."""
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    if sys.platform == "linux":
        import fcntl

        with open(source, "rb") as old, open(target, "xb") as new, contextlib.suppress(OSError):
            fcntl.ioctl(new.fileno(), _FICLONE, old.fileno())
            return True
        os.unlink(target)
    return False


def _may_name_paths(path: str) -> bool:
    """The modules and data of installed packages do not. Scripts and the files of editable installs do."""
    return os.sep not in path.partition(f"{os.sep}site-packages{os.sep}")[2]


def _stamp(found: os.stat_result) -> object:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode, found.st_ctime_ns
