"""A scratch copy of an environment, in which changes are tried.

The copy is made of hard links, so no installer may write into it: one that overwrites a file in place would change
the original. Packages are installed into a separate folder instead, and linked into the copy from there.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence

import importlib_metadata

from envdoctor.fix import trees
from envdoctor.fix.locks import Busy, locked
from envdoctor.fix.processes import uninterrupted
from envdoctor.fix.resolve.installers import Installer
from envdoctor.model.fixing import PackageChange
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import normalize, numbers
from envdoctor.util.child import run_child

MAX_SCRIPT = 1 << 20  # a larger file in bin/ is no script that names its interpreter
_NAME, _IN_USE = "envdoctor-scratch-", "in-use"

_Changer = Callable[[str, Sequence[PackageChange]], None]


class CannotCopy(Exception):
    """The environment does not work in another place. The message says why."""


@contextlib.contextmanager
def scratch_folder(prefix: str) -> Iterator[str]:
    """Yield a new folder, on the file system of `prefix` if possible. It is removed, as are those of killed runs."""
    places = [tempfile.gettempdir(), os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")]
    places += [os.path.dirname(prefix)]
    usable = [place for place in places if os.path.isdir(place) and os.access(place, os.W_OK)]
    place = next((place for place in usable if os.stat(place).st_dev == os.stat(prefix).st_dev), places[0])
    for marker in glob.glob(os.path.join(glob.escape(place), f"{_NAME}*", _IN_USE)):
        with contextlib.suppress(Busy, OSError), locked(os.path.dirname(marker)):
            shutil.rmtree(os.path.dirname(marker))
    folder = os.path.realpath(tempfile.mkdtemp(prefix=_NAME, dir=place))
    try:
        with locked(folder):
            open(os.path.join(folder, _IN_USE), "x").close()
            yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    def __init__(self, snapshot: Snapshot, folder: str, installer: Installer, conda: _Changer) -> None:
        self._snapshot, self._folder, self._installer = snapshot, folder, installer
        self.original = os.path.normpath(snapshot.interpreter.prefix or "")
        self.prefix = os.path.join(folder, "env")
        self.python = self.translate(snapshot.interpreter.executable or "")
        self._bytecode = os.path.join(folder, "bytecode")
        self._unpacked: dict[PackageChange, dict[str, str]] = {}
        self._installed: dict[str, set[str]] = {}
        self._overlay: dict[str, str | None] = {}
        self._base: tuple[PackageChange, ...] | None = None
        self._change_with_conda = conda

    def translate(self, path: str) -> str:
        """Return the copy's counterpart of a path in the environment, and any other path as it is."""
        inside = self._relative(path)
        return path if inside is None else os.path.normpath(os.path.join(self.prefix, inside))

    def variables(self) -> dict[str, str]:
        """Return this process's variables, with the copy activated in place of the environment."""
        variables = dict(os.environ)
        for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH"):
            if name in variables:
                entries = variables[name].split(os.pathsep)
                variables[name] = os.pathsep.join(self.translate(e) if os.path.isabs(e) else e for e in entries)
        variables["PATH"] = os.pathsep.join([os.path.dirname(self.python), variables.get("PATH", os.defpath)])
        if kind := {"venv": "VIRTUAL_ENV", "conda": "CONDA_PREFIX"}.get(self._snapshot.interpreter.kind or ""):
            variables.pop("VIRTUAL_ENV", None)
            variables[kind] = self.prefix
        variables |= {"UV_PROJECT_ENVIRONMENT": self.prefix, "UV_NO_SYNC": "1"}  # for `uv run` in a shell script
        if variables.get("PYTHONDONTWRITEBYTECODE") and numbers(self._snapshot.interpreter.version) >= (3, 8):
            del variables["PYTHONDONTWRITEBYTECODE"]  # compiling everything anew would be most of each run
            variables["PYTHONPYCACHEPREFIX"] = self._bytecode
        elif "PYTHONPYCACHEPREFIX" in variables:
            variables["PYTHONPYCACHEPREFIX"] = self._bytecode
        return variables

    def become(self, changes: Sequence[PackageChange]) -> None:
        """Make the copy the original with exactly these changes. Raises `InstallerError` and `CannotCopy`."""
        with_conda = tuple(change for change in changes if change.conda)
        if self._base != with_conda:
            self._base = None
            self._clone()
            if with_conda:
                self._change_with_conda(self.prefix, with_conda)
            self._base = with_conda
        overlay = self.overlay(changes)
        stale = [path for path in {*self._overlay, *overlay} if self._overlay.get(path, "") != overlay.get(path, "")]
        trees.remove_files(self.prefix, stale)
        for folder in {os.path.dirname(path) for path in stale}:
            mirror = os.path.join(self._bytecode, os.path.splitdrive(self.prefix)[1].lstrip(os.sep), folder)
            for compiled in glob.glob(os.path.join(glob.escape(mirror), "*.pyc")):
                os.unlink(compiled)
        trees.remove_empty_folders(self.prefix, (folder for path in stale for folder in trees.parents(path)))
        for path in stale:
            source = overlay.get(path, os.path.join(self.original, path))
            if source and os.path.lexists(source):
                os.makedirs(os.path.dirname(os.path.join(self.prefix, path)), exist_ok=True)
                self._copy(source, path, "link" if os.path.islink(source) else "file")
        self._overlay = overlay

    def overlay(self, changes: Sequence[PackageChange]) -> dict[str, str | None]:
        """Return the files that these changes write, each with its source, and those that they remove, with `None`."""
        added = [change for change in changes if change.new and not change.conda]
        if new := [change for change in added if change not in self._unpacked]:
            self._unpack(new)
        by_conda = self._conda_files() if any(change.conda for change in changes) else frozenset()
        overlay: dict[str, str | None] = dict.fromkeys(self.files_of(changes) - by_conda)
        for change in added:
            overlay |= self._unpacked[change]
        return overlay

    def files_of(self, changes: Sequence[PackageChange]) -> set[str]:
        """Return the environment's files that belong to the packages which pip or uv is to replace or remove."""
        names = {change.name for change in changes if not change.conda}
        self._installed |= {name: self._installed_files(name) for name in names - self._installed.keys()}
        return set().union(*(self._installed[name] for name in names))

    def _installed_files(self, name: str) -> set[str]:
        places = {p.location for p in self._snapshot.packages if p.key == name and p.location}
        return {path for place in places if (site := self._relative(place)) for path in _files_of(name, place, site)}

    def _conda_files(self) -> frozenset[str]:
        """Return the files that conda has just written. pip's removals come before those, and must not undo them."""
        now = trees.list_tree(self.prefix, trees.top_entries(self.prefix))
        pairs = ((path, os.path.join(self.original, path)) for path, kind in now.items() if kind == "file")
        return frozenset(
            path
            for path, original in pairs
            if os.path.exists(original) and not os.path.samefile(original, os.path.join(self.prefix, path))
        )

    def _unpack(self, changes: Sequence[PackageChange]) -> None:
        folder = tempfile.mkdtemp(prefix="packages-", dir=self._folder)
        self._installer.unpack(self.python, changes, folder)
        sites = glob.glob(os.path.join(glob.escape(folder), "Lib" if os.name == "nt" else "lib*/*", "site-packages"))
        for change in changes:
            files = (path for site in sites for path in _files_of(change.name, site, os.path.relpath(site, folder)))
            self._unpacked[change] = {path: os.path.join(folder, path) for path in files}

    def _clone(self) -> None:
        for folder in (self.prefix, self._bytecode):
            shutil.rmtree(folder, ignore_errors=True)
        os.mkdir(self.prefix)
        self._overlay = {}
        for path, kind in trees.list_tree(self.original, trees.top_entries(self.original)).items():
            self._copy(os.path.join(self.original, path), path, kind)
        said = run_child([self.python, "-B", "-c", "import sys; print(sys.prefix)"], 120, self.variables())
        if self.prefix not in map(os.path.normpath, said.stdout.splitlines()):
            raise CannotCopy("its Python does not run from a copy in another folder")

    def _copy(self, source: str, path: str, kind: trees.Kind) -> None:
        target = os.path.join(self.prefix, path)
        if kind == "link":
            destination = os.path.normpath(os.path.join(os.path.dirname(source), os.readlink(source)))
            os.symlink(self.translate(destination), target)
        elif kind == "file" and (script := self._moved_script(source, path)):
            with open(target, "xb") as file:
                file.write(script)
            shutil.copymode(source, target)
        elif kind == "file" and trees.is_edited_in_place(path):
            shutil.copy2(source, target)
        else:
            trees.duplicate(source, target, kind)

    def _moved_script(self, source: str, path: str) -> bytes | None:
        """Return a script such as `torchrun` with the copy's Python in place of the environment's."""
        if os.path.dirname(path) != "bin" or os.path.getsize(source) > MAX_SCRIPT:
            return None
        with open(source, "rb") as file:
            text = file.read()
        spellings = {self.original, os.path.realpath(self.original)}
        if not text.startswith(b"#!"):
            return None
        for spelling in spellings:
            text = text.replace(os.fsencode(f"{spelling}/bin/"), os.fsencode(f"{self.prefix}/bin/"))
        return text

    def _relative(self, path: str) -> str | None:
        """Return `None` for a path outside the environment. A link at its end, such as bin/python, is not followed."""
        root = os.path.realpath(self.original)
        folder, name = os.path.split(os.path.abspath(path))
        real = os.path.join(os.path.realpath(folder), name)
        if not real.startswith(root + os.sep):
            return None
        inside = real[len(root) + 1 :]
        return inside if inside.partition(os.sep)[0] in trees.top_entries(root) else None


def _files_of(name: str, folder: str, site: str) -> Iterator[str]:
    """Yield the files of a distribution in `folder`, relative to the prefix, from which `site` leads to the folder."""
    for entry in os.listdir(folder):
        stem, _, suffix = entry.rpartition(".")
        if suffix in ("dist-info", "egg-info") and normalize(stem.partition("-")[0]) == name:
            listed = importlib_metadata.Distribution.at(os.path.join(folder, entry)).files or ()
            own = (path for path, kind in trees.list_tree(folder, [entry]).items() if kind != "folder")
            paths = (os.path.normpath(os.path.join(site, path)) for path in (*listed, *own))
            yield from (path for path in paths if not path.startswith(os.pardir) and not os.path.isabs(path))
