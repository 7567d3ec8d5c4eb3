"""The reader of ELF files, against pyelftools."""

import glob
import io
import sysconfig
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from envdoctor.binary.binaries import read_binary
from envdoctor.binary.formats.base import BinaryError
from envdoctor.binary.formats.elf import read_elf
from envdoctor.binary.formats.elf_symbols import Symbols, gnu_hash, undefined_names
from tests.compiling import defining, library, runpath

PATTERNS = (
    "/lib*/*/libm.so.6",
    "/lib*/*/libz.so.1",
    "/lib*/*/libgcc_s.so.1",
    sysconfig.get_path("stdlib") + "/*/_s*.so",
)
REAL = [path for pattern in PATTERNS for path in sorted(glob.glob(pattern))[:3]]


def compare(data):
    theirs = ELFFile(io.BytesIO(data))
    tags = list(theirs.get_section_by_name(".dynamic").iter_tags())
    ours = read_elf(data)
    assert list(ours.needed) == [tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"]
    for name in ("soname", "rpath", "runpath"):
        stated = (getattr(tag, name) for tag in tags if tag.entry.d_tag == f"DT_{name.upper()}")
        assert getattr(ours, name) == next(stated, None)
    needs = theirs.get_section_by_name(".gnu.version_r")
    wanted = {(file.name, one.name) for file, versions in (needs.iter_versions() if needs else ()) for one in versions}
    assert {need[:2] for need in ours.version_needs.values()} == wanted
    table = [symbol for symbol in theirs.get_section_by_name(".dynsym").iter_symbols() if symbol.name]
    symbols = Symbols(data, ours)
    undefined = {s.name for s in table if s["st_shndx"] == "SHN_UNDEF" and s["st_info"]["bind"] == "STB_GLOBAL"}
    assert set().union(*symbols.imports.values()) == {gnu_hash(name.encode()) for name in undefined}
    assert undefined_names(data, ours, symbols.count) == {name.encode() for name in undefined}
    defined = {s.name.encode() for s in table if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"}
    assert all(any(symbols.defines(gnu_hash(name), v) for v in (None, *ours.versions.values())) for name in defined)
    assert not any(symbols.defines(gnu_hash(name.encode())) for name in undefined)


@pytest.mark.parametrize("path", REAL)
def test_a_library_of_this_machine(path):
    compare(Path(path).read_bytes())


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
def test_each_kind_of_hash_table(style):
    source = defining("one", "two") + "int absent(void); int three(void) { return absent(); }"
    options = (f"-Wl,--hash-style={style}", runpath("$ORIGIN/../lib"))
    compare(library(source, *options, soname="libx.so.1", versions="V1 { one; }; V2 { two; three; } V1;"))


def test_every_truncation_that_the_loader_would_refuse_is_damage():
    data = library(defining("one"))
    needed = max(load.offset + load.size for load in read_elf(data).loads)
    for size in range(0, needed, 97):
        with pytest.raises(BinaryError):
            read_elf(data[:size])


@pytest.mark.parametrize(("start", "system"), [(b"MZ", "Windows"), (b"\xcf\xfa\xed\xfe", "macOS")])
def test_another_systems_binary_is_named(start, system):
    assert read_binary("file", start + bytes(200)).system == system


@pytest.mark.parametrize("name", ["f", "größe", "long_" * 300])
def test_a_symbol_is_found_by_the_linkers_own_hash(name):
    binary = read_binary("libx.so", library(defining(name)))
    assert (binary.defines(name.encode()), binary.defines(name.encode() + b"_")) == (True, False)
