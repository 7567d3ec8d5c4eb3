"""Reads what dyld reads of a Mach-O file: its load commands, undefined symbols and export trie.

Layouts are those of Apple's `mach-o/loader.h`, `fat.h` and `nlist.h`. Only 64-bit code is read, since no macOS
after 10.14 runs any other. Counts are checked against the file's size, so a malformed file costs bounded time.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from envdoctor.binary.formats.base import Binary, BinaryError, Span, bytes_at, text_at
from envdoctor.model.files import Buffer

_THIN, _THIN_32, _FAT = b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
MAX_SLICES = 16
MAX_COMMANDS = 8192
MAX_NAME_BYTES = 1 << 26

LC_SYMTAB, LC_DYSYMTAB, LC_LOAD_DYLIB, LC_ID_DYLIB, LC_SEGMENT_64 = 0x2, 0xB, 0xC, 0xD, 0x19
LC_LOAD_WEAK_DYLIB, LC_RPATH, LC_REEXPORT_DYLIB, LC_LAZY_LOAD_DYLIB, LC_DYLD_INFO = 0x18, 0x1C, 0x1F, 0x20, 0x22
LC_LOAD_UPWARD_DYLIB, LC_VERSION_MIN_MACOSX, LC_BUILD_VERSION, LC_DYLD_EXPORTS_TRIE = 0x23, 0x24, 0x32, 0x33
LC_REQ_DYLD = 0x80000000
MH_TWOLEVEL = 0x80
N_WEAK_REF, N_REF_TO_WEAK = 0x40, 0x80
_DYLIBS = (LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, LC_LAZY_LOAD_DYLIB, LC_LOAD_UPWARD_DYLIB)
_CPUS = {7: "i386", 18: "ppc", 0x1000007: "x86_64", 0x100000C: "arm64"}


@dataclass(frozen=True, eq=False)
class MachOBinary(Binary):
    system = "macOS"

    cpus: tuple[str, ...]  # of all its slices; the other fields describe the slice for `cpu`
    weak: frozenset[str]  # the needed libraries that may be absent
    reexported: tuple[str, ...]
    rpaths: tuple[str, ...]
    imported: Mapping[str | None, frozenset[bytes]]  # by install name; None for a lookup in every loaded image
    export_trie: bytes | None  # None in files from before macOS 10.6, whose exports count as unknown
    minimum_os: tuple[int, int] | None
    sdk: tuple[int, int] | None = None  # that it was built with; (0, 0) where the linker left it out

    def defines(self, name: bytes, version: str | None = None) -> bool:
        return self.export_trie is not None and _in_trie(self.export_trie, b"_" + name)

    def imports(self, name: bytes) -> bool:
        return any(name in names for names in self.imported.values())


class _Command(NamedTuple):
    kind: int
    offset: int  # in the file
    size: int


def read_macho(path: str, data: Buffer, cpu: str | None) -> MachOBinary:
    """Read the slice for `cpu`. If there is none, read another; `cpus` tells which there are."""
    try:
        slices = _slices(data)
        chosen = next(name for name in (cpu, "arm64", "x86_64", *slices) if name in slices)
        return _read(path, data, slices[chosen], chosen, tuple(slices))
    except (struct.error, OverflowError):
        raise BinaryError("is truncated, or has a table that lies outside it") from None


def _cpu_name(number: int) -> str:
    return _CPUS.get(number, f"CPU {number:#x}")


def _slices(data: Buffer) -> dict[str, int]:
    if data[:4] in (_THIN, _THIN_32):
        return {_cpu_name(struct.unpack_from("<I", data, 4)[0]): 0}
    (count,) = struct.unpack_from(">I", data, 4)
    if not 0 < count <= MAX_SLICES:  # a Java class file has the same magic number
        raise BinaryError("has a malformed header of architectures")
    layout = struct.Struct(">I4xI8x" if data[:4] == _FAT else ">I4xQ16x")
    rows = [layout.unpack_from(data, 8 + number * layout.size) for number in range(count)]
    return {_cpu_name(cpu): offset for cpu, offset in sorted(rows, key=lambda row: -row[1])}


def _commands(data: Buffer, base: int) -> Iterator[_Command]:
    if data[base : base + 4] != _THIN:
        return  # 32-bit code: only its CPU matters
    count, at = struct.unpack_from("<I", data, base + 16)[0], base + 32
    for _ in range(count):
        kind, size = struct.unpack_from("<II", data, at)
        if size < 8 or count > MAX_COMMANDS:
            raise BinaryError("has malformed load commands")
        yield _Command(kind & ~LC_REQ_DYLD, at, size)
        at += size


def _read(path: str, data: Buffer, base: int, cpu: str, cpus: tuple[str, ...]) -> MachOBinary:
    if base >= len(data):
        raise BinaryError(f"is truncated: it has {len(data):,} bytes of at least {base:,}")
    commands = list(_commands(data, base))

    def names(*kinds: int) -> tuple[str, ...]:
        named = (command for command in commands if command.kind in kinds)
        return tuple(text_at(data, at + struct.unpack_from("<I", data, at + 8)[0]) for _, at, _ in named)

    first = {command.kind: command.offset for command in reversed(commands)}
    sections = _sections(data, base, commands)
    two_level = struct.unpack_from("<I", data, base + 24)[0] & MH_TWOLEVEL
    return MachOBinary(
        path=path,
        cpu=cpu,
        name=next(iter(names(LC_ID_DYLIB)), None),
        needed=names(*_DYLIBS),
        constants=sections.get(b"__cstring", (0, 0)),
        code=sections.get(b"__text", (0, 0)),
        export_count=struct.unpack_from("<I", data, first[LC_DYSYMTAB] + 20)[0] if LC_DYSYMTAB in first else 0,
        cpus=cpus,
        weak=frozenset(names(LC_LOAD_WEAK_DYLIB, LC_LAZY_LOAD_DYLIB)),
        reexported=names(LC_REEXPORT_DYLIB),
        rpaths=names(LC_RPATH),
        imported=_imports(data, base, first, names(*_DYLIBS) if two_level else ()),
        export_trie=_export_trie(data, base, first),
        minimum_os=_os_version(data, first, 0),
        sdk=_os_version(data, first, 4),
    )


def _sections(data: Buffer, base: int, commands: list[_Command]) -> dict[bytes, Span]:
    """Return the sections of `__TEXT`, after checking that every segment lies inside the file."""
    sections: dict[bytes, Span] = {}
    for kind, at, size in commands:
        if kind != LC_SEGMENT_64:
            continue
        segment, offset, length, count = struct.unpack_from("<16s16xQQ8xI", data, at + 8)
        if length and (end := base + offset + length) > len(data):
            raise BinaryError(f"is truncated: it has {len(data):,} bytes of at least {end:,}")
        if segment.rstrip(b"\0") == b"__TEXT" and not sections:
            for number in range(min(count, (size - 72) // 80)):
                name, length, offset = struct.unpack_from("<16s24xQI", data, at + 72 + 80 * number)
                sections[name.rstrip(b"\0")] = (min(base + offset, len(data)), min(base + offset + length, len(data)))
    return sections


def _imports(
    data: Buffer, base: int, first: Mapping[int, int], libraries: tuple[str, ...]
) -> dict[str | None, frozenset[bytes]]:
    """Weak references may stay undefined, and weak definitions may come from any image, so both are left out."""
    if LC_SYMTAB not in first or LC_DYSYMTAB not in first:
        return {}
    symbols, strings = struct.unpack_from("<I4xI", data, first[LC_SYMTAB] + 8)
    start, count = struct.unpack_from("<II", data, first[LC_DYSYMTAB] + 24)
    at, budget = base + symbols + 16 * start, MAX_NAME_BYTES
    if at + 16 * count > len(data):
        raise BinaryError("has a damaged symbol table")
    found: dict[str | None, set[bytes]] = {}
    for offset, description in struct.iter_unpack("<I2xH8x", data[at : at + 16 * count]):
        name = bytes_at(data, base + strings + offset, 1 << 16)
        if (budget := budget - len(name) - 16) < 0:
            raise BinaryError("has a damaged symbol table")
        if name.startswith(b"_") and not description & (N_WEAK_REF | N_REF_TO_WEAK):
            ordinal = description >> 8
            found.setdefault(libraries[ordinal - 1] if 0 < ordinal <= len(libraries) else None, set()).add(name[1:])
    return {library: frozenset(names) for library, names in found.items()}


def _export_trie(data: Buffer, base: int, first: Mapping[int, int]) -> bytes | None:
    if LC_DYLD_EXPORTS_TRIE in first:
        offset, size = struct.unpack_from("<II", data, first[LC_DYLD_EXPORTS_TRIE] + 8)
    elif LC_DYLD_INFO in first:
        offset, size = struct.unpack_from("<II", data, first[LC_DYLD_INFO] + 40)
    else:
        return None
    return data[base + offset : base + offset + size]


def _os_version(data: Buffer, first: Mapping[int, int], offset: int) -> tuple[int, int] | None:
    """Return the minimum macOS, or the SDK's version, which follows it in both commands."""
    at = first[LC_BUILD_VERSION] + 12 if LC_BUILD_VERSION in first else first.get(LC_VERSION_MIN_MACOSX, -8) + 8
    minor, major = struct.unpack_from("<xBH", data, at + offset)
    return (major, minor) if at else None


def _in_trie(trie: bytes, name: bytes) -> bool:
    """A node has the size of its export's data, that data, and then its edges: a text and a node's offset each.

    In real files the first edge that fits does not always lead to the name, so every one that fits is followed.
    """
    pending, seen = [(0, name)], set()
    try:
        while pending:
            at, rest = pending.pop()
            if at in seen:
                continue
            seen.add(at)
            size, at = _uleb128(trie, at)
            if size and not rest:
                return True
            edges, at = trie[at + size], at + size + 1
            for _ in range(edges):
                end = trie.index(b"\0", at)
                label = trie[at:end]
                child, at = _uleb128(trie, end + 1)
                if rest.startswith(label):
                    pending.append((child, rest[len(label) :]))
    except (IndexError, ValueError, OverflowError):
        pass
    return False


def _uleb128(data: bytes, at: int) -> tuple[int, int]:
    """Return the number, and the offset after it."""
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return value, at
