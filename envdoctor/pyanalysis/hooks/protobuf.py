"""Checks generated `_pb2.py` code against the protobuf runtime.

https://protobuf.dev/support/cross-version-runtime-guarantee, and `runtime_version.py` of each release.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from envdoctor.pyanalysis.finder import Finder
from envdoctor.pyanalysis.scan.top_level import summarize
from envdoctor.specs.versions import numbers
from envdoctor.util.records import frozen

DISTRIBUTION = "protobuf"

_VERSION_CHECK = re.compile(rb"ValidateProtobufRuntimeVersion\(\s*[\w.]+,\s*(\d{1,9}),\s*(\d{1,9}),\s*(\d{1,9}),")
_CREATES_DESCRIPTORS = re.compile(rb"_descriptor\.(?:Field|EnumValue|Method|)Descriptor\(")
_GUARDED = re.compile(rb"\n(try|if [^_\n].*):")


class Rejection(NamedTuple):
    exception: str
    generation: str  # as `protoc_generation` gives it


def is_generated(module: str) -> bool:
    # protobuf's own descriptor_pb2.py looks like old generated code.
    return module.endswith("_pb2") and not module.startswith("google.protobuf.")


def protoc_generation(source: bytes) -> str | None:
    """Return "direct" (to 3.18), "pool" (3.19), "builder" (3.20 to 26), or the runtime version that it checks for.

    `None` for a file that was written or edited by a person, or that any runtime loads.
    """
    if _GUARDED.search(source):
        return None
    if checked := _VERSION_CHECK.search(source):
        return ".".join(str(int(number)) for number in checked.groups())
    if b"from google.protobuf.internal import builder" in source:
        return "builder"
    if b"AddSerializedFile(" in source:
        return "pool"
    return "direct" if b"_descriptor.FileDescriptor(" in source and _CREATES_DESCRIPTORS.search(source) else None


@frozen
class ProtobufRuntime:
    version: tuple[int, ...]
    pure_python: bool
    checks_version: bool

    @classmethod
    def find(cls, finder: Finder) -> ProtobufRuntime | None:
        runtime = finder.runtime
        package = finder.find("protobuf", [f"{entry}/google" for entry in runtime.path])
        source = runtime.read(package.path) if package and package.kind == "source" else None
        version = numbers(summarize(source or b"", runtime.version).version)
        if package is None or not version:
            return None
        folder = package.folders[0]
        compiled = finder.find("_message", [f"{folder.removesuffix('/protobuf')}/_upb", f"{folder}/pyext"])
        misspelt = "TEMORARILY" if version < (5, 29) else "TEMPORARILY"
        return cls(
            version,
            pure_python=runtime.variables.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python" or not compiled,
            checks_version=runtime.variables.get(f"{misspelt}_DISABLE_PROTOBUF_VERSION_CHECK", "").lower() != "true",
        )

    def rejection(self, module: str, source: bytes) -> Rejection | None:
        """Return what importing this module raises, if it is generated code that this runtime cannot load."""
        generation = protoc_generation(source) if is_generated(module) else None
        exception = self._exception(generation) if generation else None
        return Rejection(exception, generation) if exception and generation else None

    def _exception(self, generation: str) -> str | None:
        if generation == "direct":
            return "TypeError" if self.version >= (4,) and not self.pure_python else None
        if generation == "pool":
            return "AttributeError" if self.version < (3, 19) and self.pure_python else None
        if generation == "builder":
            return "ImportError" if self.version < (3, 20) else None
        if self.version < (5, 27):
            return "ImportError"
        return "VersionError" if self.checks_version and numbers(generation) > self.version else None
