"""Records all that one part of the analysis asks, in a form that can be asked again of another environment."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from envdoctor.model.files import MAX_READ, Buffer, FileStat, FileView, Kind
from envdoctor.probes.cache.fingerprints import Fingerprint, Fingerprints
from envdoctor.probes.cache.folder import digest
from envdoctor.probes.cache.relocation import Relocation

Question = Callable[[str], Any]


def spelling(text: str) -> str:
    """A question for text that a file holds. Its answer changes if relocation would change the text."""
    return digest(text.encode(errors="surrogatepass"))


def questions_of(view: FileView, variables: Mapping[str, str]) -> dict[str, Question]:
    def names(folder: str) -> object:
        listed = view.listdir(folder)
        return listed is not None and sorted(name + kind[0] for name, kind in listed.items() if name != "__pycache__")

    def entry(path: str) -> Kind | None:
        folder, _, name = path.rpartition("/")
        return (view.listdir(folder) or {}).get(name)

    return {
        "kind": lambda path: (found := view.stat(path)) and found.kind,
        "is_listable": lambda folder: view.listdir(folder) is not None,
        "names": names,
        "entry": entry,
        "link": view.readlink,
        "real": view.realpath,
        "variable": variables.get,
        "spelling": spelling,
    }


class Inputs:
    """A `FileView`. Each regular file that it is asked about counts with all its content."""

    def __init__(
        self, view: FileView, fingerprints: Fingerprints, relocation: Relocation, shared: Collection[str]
    ) -> None:
        """Of the `shared` folders, which every install changes, only the names that are looked up count."""
        self._view, self._fingerprints, self._relocation, self._shared = view, fingerprints, relocation, shared
        self.files: dict[str, Fingerprint] = {}
        self.asked: dict[str, set[str]] = {how: set() for how in questions_of(view, {})}

    def watched(self, name: str, question: Question) -> Question:
        note = self.asked.setdefault(name, set()).add
        return lambda what: note(what) or question(what)

    def stat(self, path: str) -> FileStat | None:
        found = self._view.stat(path)
        if found is None or found.kind != "file":
            self.asked["kind"].add(path)
        elif path not in self.files:
            self.files[path] = self._fingerprints.of(path, found)
        return found

    def listdir(self, path: str) -> Mapping[str, Kind] | None:
        self.asked["is_listable" if path in self._shared else "names"].add(path)
        names = self._view.listdir(path)
        return _Listing(path, names, self.asked) if names is not None and path in self._shared else names

    def read(self, path: str, limit: int = MAX_READ) -> bytes:
        self.stat(path)
        data = self._view.read(path, limit)
        self.asked["spelling"].update(self._relocation.named_in(data))
        return data

    def map(self, path: str) -> AbstractContextManager[Buffer]:
        self.stat(path)
        return self._view.map(path)

    def readlink(self, path: str) -> str | None:
        self.asked["link"].add(path)
        return self._view.readlink(path)

    def realpath(self, path: str) -> str:
        self.asked["real"].add(path)
        return self._view.realpath(path)


class _Listing(Mapping[str, Kind]):
    def __init__(self, folder: str, names: Mapping[str, Kind], asked: Mapping[str, set[str]]) -> None:
        self._folder, self._names, self._asked = folder, names, asked

    def __getitem__(self, name: str) -> Kind:
        self._asked["entry"].add(f"{self._folder}/{name}")
        return self._names[name]

    def __iter__(self) -> Iterator[str]:
        self._asked["names"].add(self._folder)
        return iter(self._names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True  # or testing it would depend on all its names
