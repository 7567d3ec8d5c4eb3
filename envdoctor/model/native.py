"""What the model of the dynamic loader concluded."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

PYTHON = "python"  # the owner of the interpreter and of the standard library's extension modules

# "certain": a root is sure to load it, and would fail. "guarded": a root loads it by hand, and carries on
# if that fails. "possible": an extension module that a root may load, or that only a user would import.
Reach = Literal["certain", "guarded", "possible"]
FaultKind = Literal["missing-library", "undefined-symbol", "symbol-version", "foreign-binary", "damaged-binary"]
Clue = Literal[
    "recorded",  # `other` is listed by its package, but is not on the disk, or is a dead link to `detail`
    "other-release",  # `other` is the library under another soname, in a package that is depended on
    "unrelated-release",  # the same, but in a package that nothing ties to this one, or in the system
    "off-path",  # `other` is the library, in a folder that is not searched
    "stale-cache",  # `other` is the library, in a folder of ld.so.conf that ld.so.cache does not show
    "import-first",  # importing `first` beforehand would load it
    "old-string-abi",  # it was compiled with _GLIBCXX_USE_CXX11_ABI=0, and the provider with 1
    "new-string-abi",  # the other way round
    "other-signature",  # the provider has the function, with other parameters
    "other-tag",  # its name carries the tag of another Python, which `detail` gives
]


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class GpuCode:
    """The GPU architectures that a binary really holds, without those of a few special kernels."""

    owner: str
    path: str
    architectures: tuple[str, ...]  # "sm_80", "sm_90a", "compute_90"
    ptx_version: str | None = None


@dataclass(frozen=True)
class LibraryFile:
    name: str  # its soname, or else its file's name
    path: str
    owner: str | None = None  # a package's key, "project" or "python"; None for the system's and for strays
    via: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class LoadFault:
    """A load that fails. One record stands for all the modules of a package that fail for one reason."""

    kind: FaultKind
    reach: Reach
    package: str  # whose module it is
    module: str
    file: LibraryFile  # the one that needs something, or that is itself unusable
    library: str | None = None  # the soname that is needed
    lacking: tuple[str, ...] = ()  # the first few symbols, demangled, or the versions
    count: int = 0  # of all that are lacking
    provider: LibraryFile | None = None  # the copy that loads, and should have had them
    other: LibraryFile | None = None  # a copy that would do, unless `clue` says otherwise
    clue: Clue | None = None
    detail: str | None = None  # the damage, what it was built for, the mangled symbol, or the newest version
    variable: str | None = None  # all would load without these entries of this variable
    entries: tuple[str, ...] = ()
    intruder: LibraryFile | None = None  # the file that they bring in
    first: str | None = None  # it fails only if this module was imported before
    first_package: str | None = None
    reverse_works: bool | None = None  # whether the two can be imported the other way round
    root: str | None = None  # an import or a script that is sure to fail with it
    by_hand: bool = False  # `module` is Python code that loads the file, and may carry on without it
    whole: bool = False  # none of the package's extension modules loads, and it has no way round that
    modules: tuple[str, ...] = ()  # all that fail so
    affects: tuple[str, ...] = ()  # other packages whose import fails with them


@dataclass(frozen=True)
class NumpyMismatch:
    package: str
    module: str
    file: LibraryFile
    reach: Reach
    needs: str  # a PEP 440 range: "<2", ">=1.23"
    files: int = 1
    on_import: bool = False  # the file is the module itself, not a library that may turn to NumPy later
    mixed: bool = False  # other binaries of the package fit the installed NumPy
    affects: tuple[str, ...] = ()


@dataclass(frozen=True)
class Clash:
    """Two files that load well, and harm each other once they share a process."""

    kind: Literal["openmp", "protobuf", "registration", "capture", "embedded"]
    files: tuple[LibraryFile, ...] = ()  # two; for a capture, the one whose symbols win comes first
    packages: tuple[str, ...] = ()  # whose import brings in each
    modules: tuple[str, ...] = ()  # likewise
    shared: tuple[str, ...] = ()  # the first few symbols or .proto files that both hold, or the library's name
    count: int = 0
    host: LibraryFile | None = None  # the libprotobuf that both register with
    together: str | None = None  # a root that loads both
    certain: bool = False  # nothing more has to happen for the harm to be done


@dataclass(frozen=True)
class Duplicate:
    """Several copies of one library that do each other no harm."""

    family: str
    copies: tuple[LibraryFile, ...]


@dataclass(frozen=True)
class NativeFacts:
    loaded: tuple[LoadedLibrary, ...] = ()
    gpu_code: tuple[GpuCode, ...] = ()
    faults: tuple[LoadFault, ...] = ()
    numpy: tuple[NumpyMismatch, ...] = ()
    clashes: tuple[Clash, ...] = ()
    duplicates: tuple[Duplicate, ...] = ()
