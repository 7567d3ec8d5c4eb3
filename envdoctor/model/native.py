"""What the model of the dynamic loader concluded."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from envdoctor.util.records import frozen

PYTHON = "python"  # the owner of the interpreter and of the standard library's extension modules

APPLE_SILICON = "Apple silicon"  # as `System.cpu`

# "certain": a root (an import or a script) always loads it, and would fail. "guarded": a root loads it through
# ctypes, and continues if that fails. "possible": a root may load it, or only a user would import it.
Reach = Literal["certain", "guarded", "possible"]
REACHES: tuple[Reach, ...] = ("certain", "guarded", "possible")  # most serious first
# With these reasons the file loads, and the failure comes later or not at all.
LATE_REASONS = ("old-runtime-later", "delay-load", "newer-os")
FaultKind = Literal["missing-library", "undefined-symbol", "symbol-version", "foreign-binary", "damaged-binary"]
Reason = Literal[
    "recorded",  # `candidate` is in its package's file list but not on disk, or is a broken symlink to `detail`
    "other-release",  # `candidate` is the library under another soname, in one of the package's dependencies
    "unrelated-release",  # the same, but in an unrelated package or in the system
    "off-path",  # `candidate` is the library, in a folder that is not searched
    "stale-cache",  # `candidate` is the library, in a folder of ld.so.conf that ld.so.cache does not list
    "import-first",  # importing `imported_first` beforehand would load it
    "old-string-abi",  # it was compiled with _GLIBCXX_USE_CXX11_ABI=0, and the provider with 1
    "new-string-abi",  # the other way round
    "other-signature",  # the provider has the function, with other parameters
    "old-runtime",  # it was built for msvcp140.dll `missing[0]`, and `provider` is older; the import itself fails
    "old-runtime-later",  # the same, but it crashes only when it first locks a mutex
    "delay-load",  # the missing DLL is looked for only at the first call into it
    "newer-os",  # it was built for the macOS that `detail` gives, which is newer than this one
    "repeated-run-path",  # macOS refuses it, since it has the run path `detail` twice
    "other-tag",  # its file name has the tag of another Python, which `detail` gives
]


@frozen
class LoadedLibrary:
    """The copy of a notable library (CUDA's, cuDNN, NCCL, protobuf, OpenMP, BLAS) that a package will load."""

    family: str  # "cudart", "cudnn", "nccl", "cublas", "protobuf", "openmp", "blas", "libstdc++"
    soname: str
    path: str
    version: str | None = None
    owner: str | None = None
    via: str | None = None  # what chose it: "RPATH", "LD_LIBRARY_PATH", "ld.so.cache", "preloaded"
    users: tuple[str, ...] = ()  # the packages whose own binaries need it
    needs: tuple[str, ...] = ()  # the sonames that it needs in turn


@frozen
class GpuCode:
    """The GPU architectures that a binary really holds, without those of a few special kernels."""

    owner: str
    path: str
    architectures: tuple[str, ...]  # "sm_80", "sm_90a", "compute_90"
    ptx_version: str | None = None


@frozen
class LibraryFile:
    name: str  # its soname, or else its file's name
    path: str
    owner: str | None = None  # a package's key, "project" or "python"; None if no package owns it
    via: str | None = None
    version: str | None = None


@frozen
class LoadFault:
    """A load that fails. One record stands for all the modules of a package that fail for one reason."""

    kind: FaultKind
    reach: Reach
    package: str  # whose module it is
    module: str
    file: LibraryFile  # the one that needs something, or that is itself unusable
    library: str | None = None  # the soname that is needed
    # The first few missing symbols, demangled, or symbol versions; and how many there are.
    missing: tuple[str, ...] = field(default=(), metadata={"json": "lacking"})
    count: int = 0
    provider: LibraryFile | None = None  # the copy that loads, and should have had them
    # A compatible copy, unless `reason` says otherwise.
    candidate: LibraryFile | None = field(default=None, metadata={"json": "other"})
    reason: Reason | None = field(default=None, metadata={"json": "clue"})
    detail: str | None = None  # the damage, what it was built for, the mangled symbol, or the newest version
    variable: str | None = None  # everything would load without these `entries` of this variable
    entries: tuple[str, ...] = ()
    # The file that loads in place of the right one, because of the variable or of an earlier import.
    shadowing_library: LibraryFile | None = field(default=None, metadata={"json": "intruder"})
    # It fails only if this module was imported before.
    imported_first: str | None = field(default=None, metadata={"json": "first"})
    imported_first_package: str | None = field(default=None, metadata={"json": "first_package"})
    reverse_order_works: bool | None = field(default=None, metadata={"json": "reverse_works"})
    root: str | None = None  # an import or a script that always fails because of it
    # `module` is Python code that loads the file, and may continue without it.
    via_ctypes: bool = field(default=False, metadata={"json": "by_hand"})
    # None of the package's extension modules loads, and it has no fallback.
    all_extensions_fail: bool = field(default=False, metadata={"json": "whole"})
    unseen: tuple[str, ...] = ()  # places that the loader also searches, and that could not be examined
    modules: tuple[str, ...] = ()  # all that fail for this reason
    affects: tuple[str, ...] = ()  # other packages whose import fails with them
    observed: bool = False  # a log shows it, and not how the program got there


@frozen
class NumpyMismatch:
    package: str
    module: str
    file: LibraryFile
    reach: Reach
    needs: str  # a PEP 440 range: "<2", ">=1.23"
    files: int = 1
    on_import: bool = False  # the file is the module itself, not a library that may use NumPy later
    mixed: bool = False  # other binaries of the package fit the installed NumPy
    affects: tuple[str, ...] = ()


@frozen
class Clash:
    """Two files that each load, but conflict when they are in one process."""

    kind: Literal["openmp", "protobuf", "registration", "capture", "embedded"]
    files: tuple[
        LibraryFile, ...
    ] = ()  # two; for "capture" (symbol interposition), the one whose symbols win comes first
    packages: tuple[str, ...] = ()  # whose import brings in each
    modules: tuple[str, ...] = ()  # likewise
    shared: tuple[str, ...] = ()  # the first few symbols or .proto files that both hold, or the library's name
    count: int = 0
    host: LibraryFile | None = None  # the libprotobuf that both register with
    together: str | None = None  # a root that loads both
    certain: bool = False  # loading both is enough for the conflict


@frozen
class Duplicate:
    """Several copies of one library that do not conflict."""

    family: str
    copies: tuple[LibraryFile, ...]


@frozen
class NativeFacts:
    loaded: tuple[LoadedLibrary, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()
    faults: tuple[LoadFault, ...] = ()
    numpy: tuple[NumpyMismatch, ...] = ()
    clashes: tuple[Clash, ...] = ()
    duplicates: tuple[Duplicate, ...] = ()
