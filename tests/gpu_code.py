"""GPU code for tests: NVIDIA's containers and AMD's bundles with empty kernels, and libraries that hold them."""

import struct

from tests.compiling import library


def container(*names):
    """One source file's container, with an entry for each name such as "sm_90a" or "compute_120"."""
    entries = b""
    for name in names:
        kind, number = name.split("_")
        flags = {"a": 0x100000, "f": 0x200000}.get(number[-1], 0)
        fields = (1 if kind == "compute" else 2, 0x0101, 64, 16, 7, 8, int(number.rstrip("af")), flags | 0x11)
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + bytes(16)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(targets):
    """One source file's bundle: an empty entry for the host, and one for each target."""
    ids = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{target}" for target in targets)]
    rows = (struct.pack("<QQQ", 4096 + 8 * n, 8 * bool(n), len(one)) + one.encode() for n, one in enumerate(ids))
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + b"".join(rows)
    return head.ljust(4096, b"\0") + b"\x7fELFcode" * len(ids)


def library_with(section, content, *options, source="", **linking):
    source += f'__attribute__((section("{section}"))) const unsigned char code[] = {{{",".join(map(str, content))}}};'
    return library(source, *options, **linking)
