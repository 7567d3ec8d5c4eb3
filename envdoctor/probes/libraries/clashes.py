"""Copies of one library that conflict in one process. Nearly every environment has harmless ones.

Only ELF has one flat scope of symbols, so only OpenMP's runtimes also conflict on Windows and macOS.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations

from envdoctor.binary.contents import embedded_protos, has_string, libxml2_version
from envdoctor.binary.formats.base import Binary
from envdoctor.binary.formats.demangle import demangle
from envdoctor.binary.formats.elf import Elf
from envdoctor.binary.formats.elf_symbols import as_elf, relocated_names, strong_functions, undefined_names
from envdoctor.binary.loaders.base import LoadedObject
from envdoctor.data.libraries import has_trait
from envdoctor.model.files import Buffer
from envdoctor.model.findings import PROJECT
from envdoctor.model.native import Clash
from envdoctor.probes.libraries.index import stem
from envdoctor.probes.libraries.openmp import openmp_clashes
from envdoctor.probes.libraries.replay import Replay, Run
from envdoctor.probes.libraries.symbol_providers import is_runtime
from envdoctor.probes.libraries.uses import Use, clash_between
from envdoctor.skips import limited
from envdoctor.specs.versions import numbers

MAX_CLASHES = 20  # of one kind, to report
MAX_EXAMPLES = 3
MIN_INTERPOSED = 10  # functions; fewer are hooks that a library means to be overridden, such as `xerbla_`
MIN_OVERLAP = 0.1  # of the smaller of two files' symbols

PROTOBUF_LITE = b"_ZN6google8protobuf11MessageLite14ParseFromArrayEPKvi"
PROTOBUF_POOL = b"_ZN6google8protobuf14DescriptorPool14generated_poolEv"

NameReader = Callable[[Buffer, Elf, int], set[bytes]]


def _pair(clash: Clash) -> str:
    return " with ".join(file.name for file in clash.files)


class Clashes:
    def __init__(self, replay: Replay, runs: Sequence[Run], uses: Mapping[Binary, Use]) -> None:
        self._replay, self._runs, self._uses = replay, runs, uses
        self._index, self._binaries = replay.index, replay.binaries
        self._clash = partial(clash_between, replay, runs)

    def find(self) -> tuple[Clash, ...]:
        kinds = [openmp_clashes(self._replay, self._runs, self._uses)]
        if self._replay.started.system == "Linux":
            kinds += (self._protobuf(), self._registrations(), self._interpositions(), self._libxml2())
        return tuple(clash for found in kinds for clash in limited(found, MAX_CLASHES, "conflicts", name=_pair))

    def _protobuf(self) -> Iterator[Clash]:
        """Two exported builds of C++ protobuf in one root's process."""
        builds = {binary for binary in self._uses if binary.defines(PROTOBUF_LITE)}
        pairs: dict[tuple[Binary, Binary], Clash] = {}
        for run in (run for run in self._runs if len(builds) > 1 and run.root.modules):
            for early, late in combinations([obj for obj in run.loads if obj.binary in builds], 2):
                is_global = early in run.process.global_scope and early.top is not late.top
                complete = all(obj.binary.defines(PROTOBUF_POOL) for obj in (early, late))
                known = pairs.get((early.binary, late.binary)) or pairs.get((late.binary, early.binary))
                if run.loads[early].owner == run.loads[late].owner != PROJECT or not (is_global or complete):
                    continue
                if known and (known.certain or not is_global):
                    continue
                template = self._with_interposed(Clash("protobuf", certain=is_global), early, late, b"8protobuf")
                if template:
                    clash = self._clash(template, Use(early, run.loads[early]), Use(late, run.loads[late]))
                    pairs[early.binary, late.binary] = replace(clash, together=run.root.name)
        yield from pairs.values()

    def _with_interposed(
        self, template: Clash, winner: LoadedObject, loser: LoadedObject, marker: bytes = b""
    ) -> Clash | None:
        """Counts the functions of `loser` whose calls from within itself would go to `winner` instead."""
        own, theirs = (
            {name for name in self._inspect_names(obj, strong_functions) if marker in name} for obj in (loser, winner)
        )
        if marker and own == theirs:
            return None  # one build, twice
        names = sorted(own & theirs & self._inspect_names(loser, relocated_names), key=lambda name: (len(name), name))
        shared = tuple(demangle(name.decode("utf-8", "replace")) for name in names[:MAX_EXAMPLES])
        return replace(template, shared=shared, count=len(names)) if len(names) >= MIN_INTERPOSED else None

    def _inspect_names(self, obj: LoadedObject, reader: NameReader) -> set[bytes]:
        binary = as_elf(obj.binary)
        return self._binaries.inspect(binary, lambda data, elf: reader(data, elf, binary.symbols.count)) or set()

    def _interpositions(self) -> Iterator[Clash]:
        """Find symbol interposition: a file exports its private copy of a library, and also loads the library."""
        seen: set[tuple[Binary, Binary]] = set()
        for run in self._runs:
            for late in (obj for obj in run.loads if obj.parent):
                for early in dict.fromkeys(filter(None, (late.parent, late.top))):
                    if (early.binary, late.binary) not in seen:
                        seen.add((early.binary, late.binary))
                        if clash := self._interposition(early, late):
                            yield self._clash(clash, Use(early, run.loads[early]), Use(late, run.loads[late]))

    def _interposition(self, early: LoadedObject, late: LoadedObject) -> Clash | None:
        owner = self._index.owner(early.path)
        if is_runtime(late):
            return None  # manylinux compilers link parts of libstdc++ into every wheel, by design
        if has_trait(late.path, "interchangeable"):
            return None
        if owner is None or owner == self._index.owner(late.path) != PROJECT:
            return None  # they were built and tested together
        own, theirs = as_elf(early.binary).symbols, as_elf(late.binary).symbols
        small, large = sorted((own, theirs), key=lambda symbols: symbols.count)
        if small.shared_with(large, 64) < MIN_OVERLAP and theirs.shared_with(own, 64) < MIN_OVERLAP:
            return None
        return self._with_interposed(Clash("capture"), early, late)

    def _registrations(self) -> Iterator[Clash]:
        """Two files that each register the same `.proto` with one shared libprotobuf."""
        hosts: dict[Binary, list[Use]] = {}
        for binary, use in self._uses.items():
            needs = use.obj.needs.values()
            host = next((obj for obj in needs if obj.binary in self._pools), None)
            if host and binary not in self._pools:
                hosts.setdefault(host.binary, []).append(use)
        for host_binary, guests in hosts.items():
            if len(owners := {use.load.owner for use in guests}) < 2 and PROJECT not in owners:
                continue
            protos = [(use, self._registered(use.obj)) for use in guests]
            for (one, first), (other, second) in combinations(protos, 2):
                shared = sorted(first & second)
                one_package = self._index.owner(one.obj.path) == self._index.owner(other.obj.path) != PROJECT
                if shared and not one_package and not self._share_tables(one.obj, other.obj, shared[0]):
                    host_file = self._index.describe(self._uses[host_binary].obj)
                    template = Clash(
                        "registration",
                        certain=self._always_loaded_together(one, other),
                        shared=tuple(shared[:MAX_EXAMPLES]),
                        count=len(shared),
                        host=host_file,
                    )
                    yield self._clash(template, one, other)

    def _registered(self, obj: LoadedObject) -> set[str]:
        """Return the `.proto` files that it registers with a libprotobuf that is not its own."""
        registers = any(b"AddDescriptors" in name for name in self._inspect_names(obj, undefined_names))
        return (registers and self._binaries.inspect(as_elf(obj.binary), embedded_protos)) or set()

    def _always_loaded_together(self, one: Use, other: Use) -> bool:
        sure = (
            {obj.binary for obj, load in run.loads.items() if load.reach == "certain"}
            for run in self._runs
            if run.root.kind != "lazy"
        )
        return any({one.obj.binary, other.obj.binary} <= binaries for binaries in sure)

    @cached_property
    def _pools(self) -> set[Binary]:
        return {binary for binary in self._uses if binary.defines(PROTOBUF_POOL)}

    def _share_tables(self, one: LoadedObject, other: LoadedObject, proto: str) -> bool:
        """Whether both export the file's descriptor table in one scope. They then share it, and register it once."""
        name = b"descriptor_table_" + re.sub(rb"[^A-Za-z0-9]", lambda found: b"_%02x" % found[0][0], proto.encode())
        if not (one.binary.defines(name) and other.binary.defines(name)):
            return False
        scopes = ({*attempt.scope, *run.process.global_scope} for run in self._runs for attempt in run.scopes)
        return any({one.binary, other.binary} <= {obj.binary for obj in scope} for scope in scopes)

    def _libxml2(self) -> Iterator[Clash]:
        """Packages that are built on lxml work on its trees with their own libxml2."""
        host = next(
            (use for use in self._uses.values() if use.load.step.module == "lxml.etree" and not use.obj.parent), None
        )
        if host is None:
            return
        for binary, guest in self._uses.items():
            on_lxml = "lxml" in self._index.dependencies(guest.load.owner) or guest.load.owner == PROJECT
            if guest.obj.parent or not on_lxml or not self._binaries.scan(binary, partial(has_string, text=b"lxml")):
                continue
            versions = [self._libxml2_of(use.obj) for use in (guest, host)]
            if versions[0] and versions[1] and numbers(versions[0])[:2] != numbers(versions[1])[:2]:
                checks = self._binaries.scan(binary, partial(has_string, text=b"libxml2 library version mismatch"))
                clash = self._clash(Clash("embedded", shared=("libxml2",), certain=bool(checks)), guest, host)
                files = (replace(file, version=version) for file, version in zip(clash.files, versions, strict=True))
                yield replace(clash, files=tuple(files))

    def _libxml2_of(self, obj: LoadedObject) -> str | None:
        shared = next((need for need in obj.needs.values() if stem(need.path) == "libxml2"), None)
        if shared is None and not self._binaries.scan(obj.binary, partial(has_string, text=b"xmlParse")):
            return None
        return self._binaries.scan((shared or obj).binary, libxml2_version)
