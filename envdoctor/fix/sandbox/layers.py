"""What a candidate does to the environment's files. Its packages are installed beside the environment, never in it."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

from envdoctor.fix import trees
from envdoctor.fix.records import Record, records_in
from envdoctor.fix.sandbox.relocation import Relocation
from envdoctor.model.fixing import PackageChange

# Paths, each with the file that holds its new content, or `None` where it goes.
Layer = Mapping[str, str | None]
# Makes these changes under this prefix. It may return the files that it adds elsewhere, by absolute path.
Install = Callable[[Sequence[PackageChange], str], Layer | None]


class Layers:
    def __init__(self, prefix: str, folder: str, with_pip: Install, with_conda: Install) -> None:
        self._prefix, self._folder, self._with_pip, self._with_conda = prefix, folder, with_pip, with_conda
        self._unpacked: dict[PackageChange, Layer] = {}
        self._by_conda: dict[tuple[PackageChange, ...], Layer] = {(): {}}
        self._installed = cache(self._installed_files)

    def relative(self, changes: Sequence[PackageChange]) -> Layer:
        """Return the layer with paths relative to the prefix. Raises what the installers raise."""
        conda = tuple(change for change in changes if change.conda)
        if conda not in self._by_conda:
            self._by_conda[conda] = self._change_a_clone(conda)
        added = [change for change in changes if change.new and not change.conda]
        new = [change for change in added if change not in self._unpacked]
        # Each of the user's folders apart, so that what its build adds to the project is known to be its own.
        for group in filter(None, [[one for one in new if not one.url], *([one] for one in new if one.url)]):
            self._unpack(group)
        layer = {**dict.fromkeys(self.replaced(changes)), **self._by_conda[conda]}
        for change in added:
            layer |= self._unpacked[change]
        return {**dict.fromkeys(trees.bytecode_of(self._prefix, layer)), **layer}

    def real(self, changes: Sequence[PackageChange]) -> Layer:
        """Return the layer by real paths, since a package or site-packages may be a link to another disk.

        A folder that it empties goes too, or it could be imported as a namespace package.
        """
        resolved = cache(lambda folder: os.path.realpath(os.path.join(self._prefix, folder)))
        relative = self.relative(changes)
        layer = {os.path.join(resolved(os.path.dirname(p)), os.path.basename(p)): s for p, s in relative.items()}
        filled = {folder for path, source in layer.items() if source for folder in trees.parents(path)}
        above = {resolved(folder) for path in relative for folder in trees.parents(path)} - filled
        for folder in sorted(filter(os.path.isdir, above), key=len, reverse=True):
            is_emptied = all(os.path.join(folder, name) in layer for name in os.listdir(folder))
            if is_emptied and os.path.basename(folder) != "site-packages":
                layer[folder] = None
        return layer

    def replaced(self, changes: Sequence[PackageChange]) -> frozenset[str]:
        """Return the environment's files that belong to the packages which pip or uv is to replace or remove."""
        return frozenset().union(*(self._installed(change.name) for change in changes if not change.conda))

    @cached_property
    def _records(self) -> list[Record]:
        return [record for record in records_in(self._prefix) if not record.path.startswith("conda-meta")]

    def _installed_files(self, name: str) -> frozenset[str]:
        files = (path for record in self._records if record.name == name for path in record.files())
        return frozenset(path for path in files if not trees.is_folder(os.path.join(self._prefix, path)))

    def _unpack(self, changes: Sequence[PackageChange]) -> None:
        folder = tempfile.mkdtemp(prefix="packages-", dir=self._folder)
        elsewhere = self._with_pip(changes, folder) or {}
        records = list(records_in(folder))
        for change in changes:
            files = (path for record in records if record.name == change.name for path in record.files())
            sources = {path: os.path.join(folder, path) for path in files}
            self._unpacked[change] = {
                **{path: one for path, one in sources.items() if os.path.lexists(one)},
                **elsewhere,
            }

    def _change_a_clone(self, changes: Sequence[PackageChange]) -> Layer:
        """Have conda change a clone of hard links, and return the difference. It removes a file before it writes."""
        clone = os.path.join(tempfile.mkdtemp(prefix="conda-", dir=self._folder), "env")
        os.mkdir(clone)
        before = self._clone(self._prefix, clone, trees.top_entries(self._prefix), ())
        self._with_conda(changes, clone)
        now = {path for path, kind in trees.list_tree(clone).items() if kind != "folder"}
        layer: dict[str, str | None] = dict.fromkeys(before.keys() - now)
        back = Relocation({clone: self._prefix})
        for path in now:
            written = os.path.join(clone, path)
            if before.get(path) != _stamp(written):
                layer[path] = written
                back.rewrite(written)
        return layer

    def _clone(self, source: str, target: str, tops: Sequence[str] | None, within: Sequence[str]) -> dict[str, object]:
        """Return the stamps of the clone's files. A link to a folder elsewhere is cloned, or conda would follow it."""
        stamps: dict[str, object] = {}
        inside = (*within, os.path.realpath(source))
        for path, kind in trees.list_tree(source, tops).items():
            old, new = os.path.join(source, path), os.path.join(target, path)
            if kind == "folder":
                os.mkdir(new)
                continue
            if kind == "link" and os.path.isdir(old):
                real = os.path.realpath(old)
                if trees.is_inside(real, inside[-1]):
                    os.symlink(os.path.relpath(real, os.path.realpath(os.path.dirname(old))), new)
                elif not any(trees.is_inside(folder, real) for folder in inside):
                    os.mkdir(new)
                    below = self._clone(real, new, None, inside)
                    stamps |= {os.path.join(path, name): stamp for name, stamp in below.items()}
                    continue
                else:
                    continue  # a loop
            elif trees.is_edited_in_place(path):
                shutil.copy2(old, new)
            else:
                trees.link_or_copy(old, new)
            stamps[path] = _stamp(new)
        return stamps


def _stamp(path: str) -> object:
    found = os.lstat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns
