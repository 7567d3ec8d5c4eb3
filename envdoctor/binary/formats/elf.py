"""Reads what the dynamic loader reads of an ELF file: its header, segments and dynamic section.

Every count and offset in the file is checked against the file's size and the limits below, so a malformed
file costs bounded time and memory. Layouts are those of the System V gABI and of glibc's `elf.h`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from envdoctor.binary.formats.base import MAX_NAME, BinaryError, text_at
from envdoctor.model.files import Buffer
from envdoctor.util.records import frozen

MAX_HEADERS = 4096  # segments, sections, dynamic entries or symbol versions
MAX_SEARCH_PATH = 1 << 18  # Bazel and Spack write run paths of tens of kilobytes

ET_DYN = 3
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 10, 14, 15, 29
DT_FLAGS_1, DT_VERDEF, DT_VERNEED, DT_FILTER = 0x6FFFFFFB, 0x6FFFFFFC, 0x6FFFFFFE, 0x7FFFFFFF
DF_1_NODEFLIB = 0x800
VER_FLG_BASE, VER_FLG_WEAK = 1, 2

_MACHINES = {
    3: "i386", 8: "mips", 20: "ppc", 21: "ppc64", 22: "s390x", 40: "arm", 62: "x86_64", 183: "aarch64",
    243: "riscv", 258: "loongarch",
}  # fmt: skip
_SECTIONS = (b".rodata", b"protodesc_cold", b".text", b".nv_fatbin", b".hip_fatbin", b".dynsym")


class Target(NamedTuple):
    """What must be equal for two files to share a process."""

    bits: int
    order: str  # for `struct`
    machine: int

    @property
    def name(self) -> str:
        name = _MACHINES.get(self.machine, f"machine {self.machine}")
        name = f"32-bit {name}" if self.bits == 32 else name
        return f"big-endian {name}" if self.order == ">" and self.machine != 22 else name


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


class VersionNeed(NamedTuple):
    library: str
    name: str
    weak: bool


@frozen
class Elf:
    target: Target
    shared: bool
    interpreter: str | None
    soname: str | None
    needed: tuple[str, ...]
    rpath: str | None
    runpath: str | None
    default_folders: bool  # False after `-z nodefaultlib`
    version_needs: Mapping[int, VersionNeed]  # by the index that symbols carry
    versions: Mapping[int, str]  # those that it defines, likewise
    loads: tuple[Segment, ...]
    tags: Mapping[int, int]
    sections: Mapping[str, tuple[int, int]]  # start and end of the few that are searched

    @cached_property
    def version_names(self) -> frozenset[str]:
        return frozenset(self.versions.values())

    def offset(self, tag: int) -> int | None:
        """Where the table that a dynamic entry points to lies in the file."""
        return _offset(self.loads, self.tags[tag]) if tag in self.tags else None


def read_target(data: Buffer) -> Target:
    start = data[:64]
    if not start.startswith(b"\x7fELF"):
        raise BinaryError("is not an ELF file")
    if len(start) < 52:
        raise BinaryError(f"is truncated at {len(start)} bytes")
    if start[4] not in (1, 2) or start[5] not in (1, 2):
        raise BinaryError("has a malformed ELF header")
    order = "<" if start[5] == 1 else ">"
    return Target(32 * start[4], order, struct.unpack_from(order + "H", start, 18)[0])


def read_elf(data: Buffer) -> Elf:
    try:
        return _read(data, read_target(data))
    except (struct.error, OverflowError):
        raise BinaryError("is truncated, or has a table that lies outside it") from None


def loaded_size(start: Buffer) -> int:
    """Return how much of a file the loader maps, from its first page alone."""
    try:
        target = read_target(start)
        header = _header(start, target)
        return sum(one.size for one in _segments(start, target, header[4], header[9]) if one.kind == PT_LOAD)
    except (struct.error, BinaryError):
        return 0


def _header(data: Buffer, target: Target) -> tuple[int, ...]:
    return struct.unpack_from(f"{target.order}HHI3{'Q' if target.bits == 64 else 'I'}I6H", data, 16)


def _read(data: Buffer, target: Target) -> Elf:
    header = _header(data, target)
    kind, segments_at, sections_at = header[0], header[4], header[5]
    segments = _segments(data, target, segments_at, header[9])
    loads = tuple(segment for segment in segments if segment.kind == PT_LOAD)
    if not loads:
        raise BinaryError("has nothing to load")
    if (end := max(load.offset + load.size for load in loads if load.size or load is loads[0])) > len(data):
        raise BinaryError(f"is truncated: it has {len(data):,} bytes of at least {end:,}")
    entries = list(_dynamic_entries(data, target, segments, loads))
    tags = dict(entries)
    strings = _offset(loads, tags[DT_STRTAB]) if DT_STRTAB in tags else len(data)

    def text(tag: int, limit: int = MAX_NAME) -> str | None:
        return text_at(data, strings + tags[tag], limit) if tag in tags else None

    needs = _offset(loads, tags[DT_VERNEED]) if DT_VERNEED in tags else None
    definitions = _offset(loads, tags[DT_VERDEF]) if DT_VERDEF in tags else None
    return Elf(
        target=target,
        shared=kind == ET_DYN,
        interpreter=next((text_at(data, s.offset) for s in segments if s.kind == PT_INTERP), None),
        soname=text(DT_SONAME),
        # A filter library hands its symbols on to another, which the loader brings in as it does a need.
        needed=tuple(text_at(data, strings + at) for tag, at in entries if tag in (DT_NEEDED, DT_FILTER)),
        rpath=text(DT_RPATH, MAX_SEARCH_PATH),
        runpath=text(DT_RUNPATH, MAX_SEARCH_PATH),
        default_folders=not tags.get(DT_FLAGS_1, 0) & DF_1_NODEFLIB,
        version_needs={} if needs is None else _version_needs(data, target.order, needs, strings),
        versions={} if definitions is None else _versions(data, target.order, definitions, strings),
        loads=loads,
        tags=tags,
        sections=_sections(data, target, sections_at, header[11], header[12]),
    )


def _segments(data: Buffer, target: Target, start: int, count: int) -> list[Segment]:
    if count > MAX_HEADERS:
        raise BinaryError("has too many segments")
    layout = struct.Struct(target.order + ("I4xQQ8xQ16x" if target.bits == 64 else "III4xI12x"))
    return [Segment(*layout.unpack_from(data, start + index * layout.size)) for index in range(count)]


def _offset(loads: tuple[Segment, ...], address: int) -> int:
    for load in reversed(loads):  # a later mapping covers an earlier one
        if load.address <= address < load.address + load.size:
            return load.offset + address - load.address
    raise BinaryError("has a table that lies outside it")


def _dynamic_entries(
    data: Buffer, target: Target, segments: list[Segment], loads: tuple[Segment, ...]
) -> Iterator[tuple[int, int]]:
    dynamic = next((segment for segment in segments if segment.kind == PT_DYNAMIC), None)
    if dynamic is None:
        return
    layout = struct.Struct(target.order + ("QQ" if target.bits == 64 else "II"))
    start = _offset(loads, dynamic.address)
    for index in range(MAX_HEADERS):
        tag, value = layout.unpack_from(data, start + index * layout.size)
        if not tag:
            return
        yield tag, value
    raise BinaryError("has a dynamic section without an end")


def _version_needs(data: Buffer, order: str, at: int, strings: int) -> dict[int, VersionNeed]:
    needs = {}
    entry = None
    for _ in range(MAX_HEADERS):
        file, first, next_file = struct.unpack_from(order + "4xIII", data, at)
        entry = at + first if entry is None else entry
        flags, index, name, next_entry = struct.unpack_from(order + "4xHHII", data, entry)
        library, version = text_at(data, strings + file), text_at(data, strings + name)
        needs[index & 0x7FFF] = VersionNeed(library, version, bool(flags & VER_FLG_WEAK))
        if next_entry:
            entry += next_entry
        elif next_file:
            at, entry = at + next_file, None
        else:
            return needs
    raise BinaryError("needs too many symbol versions")


def _versions(data: Buffer, order: str, at: int, strings: int) -> dict[int, str]:
    versions = {}
    for _ in range(MAX_HEADERS):
        flags, index, first, following = struct.unpack_from(order + "2xHH6xII", data, at)
        name = text_at(data, strings + struct.unpack_from(order + "I", data, at + first)[0])
        versions[1 if flags & VER_FLG_BASE else index & 0x7FFF] = name
        if not following:
            return versions
        at += following
    raise BinaryError("defines too many symbol versions")


def _sections(data: Buffer, target: Target, start: int, count: int, names: int) -> dict[str, tuple[int, int]]:
    """The loader ignores sections, so a table that is absent or damaged is no fault."""
    layout = struct.Struct(target.order + ("I20xQQ24x" if target.bits == 64 else "I12xII16x"))
    end = start + count * layout.size
    if not names < count <= MAX_HEADERS or end > len(data):
        return {}
    rows = list(layout.iter_unpack(data[start:end]))
    table = data[rows[names][1] : rows[names][1] + min(rows[names][2], MAX_SEARCH_PATH)]
    wanted = {table.find(name + b"\0"): name.decode() for name in _SECTIONS}
    return {wanted[name]: (at, at + size) for name, at, size in rows if name in wanted and at + size <= len(data)}
