"""Fuzz targets for the readers of binaries. Damage may raise `BinaryError`, and nothing else."""

import struct
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from envdoctor.binary import contents
from envdoctor.binary.binaries import Unusable, read_binary
from envdoctor.binary.formats import elf_symbols as symbols
from envdoctor.binary.formats.base import BinaryError
from envdoctor.binary.formats.demangle import demangle
from envdoctor.binary.formats.elf import read_elf
from envdoctor.binary.formats.fatbin import device_code
from envdoctor.binary.loaders.linux_paths import built_in_paths, read_cache
from tests.other_systems import dll, dylib, universal

SOURCE = r"""
#include <stdio.h>
#include <string.h>
const char *texts[] = {"_ARRAY_API is NULL pointer", "module compiled against ABI version", "21206",
    "numpy._core._multiarray_umath", "C-API version 0x%x (NumPy 1.23)", "__KMP_REGISTERED_LIB_%d",
    "\n\x09" "api.proto\x12"};
int needed(void);
int _ZN3c105Error4whatISsEEvv(char *to) { return puts(strcpy(to, texts[needed()])); }
"""
MANGLED = (
    "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    "_ZNK2at6Tensor4nameB5cxx11Ev",
    "_ZTVN5torch8autograd4NodeE",
    "_ZNSt6vectorIiLi3EA4_SaIiEEixEm",
)


@cache
def elf_seeds():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "seed.c").write_text(SOURCE)
        Path(folder, "seed.map").write_text("SEED_1 { global: *; };")
        linking = "-Wl,-soname,libseed.so,-rpath,$ORIGIN,--version-script=seed.map,-z,noseparate-code"
        for style in ("gnu", "sysv"):
            options = ["-shared", "-fPIC", "-s", linking, f"-Wl,--hash-style={style}"]
            subprocess.run(["gcc", *options, "-o", style, "seed.c"], cwd=folder, check=True)
        return [Path(folder, style).read_bytes() for style in ("gnu", "sysv")]


def fuzz_elf(data):
    with suppress(BinaryError):
        elf = read_elf(data)
        table = symbols.Symbols(data, elf)
        table.shared_with(table, 8)
        for version in (None, *elf.versions.values()):
            table.missing(set(map(symbols.gnu_hash, (b"texts", b"needed", b"puts"))), version)
        for reader in (
            partial(symbols.relocated_names, count=table.count),
            partial(symbols.undefined_names, count=table.count),
            partial(symbols.strong_functions, count=table.count),
            partial(symbols.names_starting, prefix=b"_Z"),
            contents.embedded_protos,
        ):
            with suppress(BinaryError):
                reader(data, elf)
    fuzz_binary(data)


def pe_seeds():
    imports = {"one.dll": ["first", 7], "two.dll": ["second"]}
    return [dll({"plain": None, "moved": "two.there"}, imports, delayed=imports, version=(14, 29, 1))]


def macho_seeds():
    thin = dylib(["alpha", "also", "beta"], {"@rpath/one": ["first"], None: ["x"]}, name="@rpath/x", rpaths=["/lib"])
    return [thin, universal(arm64=thin, x86_64=dylib(["alpha"], cpu="x86_64"))]


def fuzz_binary(data):
    binary = read_binary("file", data)
    if not isinstance(binary, Unusable):
        binary.defines(b"alpha")
        binary.imports(b"first")
        contents.numpy_use(data, binary, 1)
        contents.openmp_registration(data, binary)
        contents.libxml2_version(data, binary)


def symbol_seeds():
    return [name.encode() for name in MANGLED]


def fuzz_symbol(data):
    demangle(data.decode("utf-8", "replace"))


def fatbin_seeds():
    def container(*entries):
        body = b"".join(struct.pack("<H2xIQ8xHHI8xQ", kind, 48, 8, 4, 8, *rest) + bytes(8) for kind, *rest in entries)
        return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body

    return [container((2, 80, 0), (1, 90, 0)) * 3 + bytes(8) + container((2, 90, 0x100000))]


def fuzz_fatbin(data):
    device_code(data, replace(_host(), sections={".nv_fatbin": (0, len(data))}))


@cache
def _host():
    return read_elf(elf_seeds()[0])


def cache_seeds():
    names = b"\0/usr/lib/libz.so.1\0/etc/ld.so.cache\0/usr/lib/\0"
    rows = [struct.pack("<IIIIQ", 0x303, 106, 97, 0, capability) for capability in (1 << 62, 0)]
    new = b"glibc-ld.so.cache1.1" + struct.pack("<II20x", len(rows), len(names)) + b"".join(rows) + names
    return [new, b"ld.so-1.7.0\0" + struct.pack("<I", 2) + bytes(24) + new]


def fuzz_cache(data):
    for order in "<>":
        read_cache(data, order)
    built_in_paths(data)
