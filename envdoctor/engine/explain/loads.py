"""One error of the dynamic loader, with who needs the library or symbol and who should provide it."""

from __future__ import annotations

import re

from envdoctor.data.frameworks import torch_family
from envdoctor.engine.explain.context import Confidence, Diagnosis, LogContext
from envdoctor.engine.explain.owners import PYTHON
from envdoctor.model.findings import PROJECT
from envdoctor.model.fixes import Fix, Reinstall
from envdoctor.model.log import LoadError
from envdoctor.util.records import frozen

CUDA_PARTS = ("cuda-toolkit", "cudnn", "nccl", "tensorrt")
SYSTEM_PARTS = ("driver", "glibc", "libstdc++", "openmp", "openssl", "libgl", "qt", "vc-runtime", *CUDA_PARTS)

_LOOSE_MODULE = re.compile(r"-packages/[^/]+$")


@frozen
class FailedLoad:
    context: LogContext
    error: LoadError

    @property
    def running(self) -> str | None:
        """The innermost owner in the traceback."""
        return next(iter(self.context.packages_at(self.error.line)), None)

    @property
    def dependent(self) -> str | None:
        """Who needs the library or the symbol."""
        file = self.error.file
        owner = self.context.owners.of_binary(file) if file else None
        if file and _LOOSE_MODULE.search(file) and not self.context.owners.is_package(owner or ""):
            return self.running or owner  # its name need not be its distribution's
        if owner and not owner.startswith("nvidia-") and owner not in SYSTEM_PARTS:
            return owner
        return self.running or self.context.framework_at(self.error.line) or owner

    @property
    def provider(self) -> str | None:
        owners, error = self.context.owners, self.error
        by_library = owners.of_library(error.library) if error.library else None
        return by_library or (owners.of_symbol(error.symbol) if error.symbol else None)

    @property
    def library(self) -> str:
        return (self.error.library or self.error.file or "a library").rpartition("/")[2]

    @property
    def who(self) -> str:
        """The dependent with its version, for a message."""
        return self.context.label(self.dependent)

    @property
    def package(self) -> str:
        """The dependent, for a fix."""
        return self.dependent if self.dependent and self.dependent != PROJECT else "the module"

    @property
    def is_package(self) -> bool:
        return self.dependent not in (None, PROJECT, PYTHON, *SYSTEM_PARTS)

    @property
    def extends_torch(self) -> bool:
        """Whether the dependent links against torch's libraries, so that torch's build is the other thing to change."""
        family = torch_family()
        named = self.dependent in (*family.companions, *family.extensions)
        by_file = re.search(r"torch|flash_attn|^_C(?:_\w+)?$|^_ext$|^_\w+_cuda$|^_qattn", self.library)
        return self.dependent != "torch" and bool(named or by_file)

    def reinstall(self, summary: str) -> Fix:
        return Fix(summary, (Reinstall(self.package),) if self.is_package else ())

    def fault(self, rule: str, subjects: tuple[str | None, ...], message: str, fix: Fix) -> Diagnosis:
        paths = (self.error.file or "", self.error.library or "")
        return self.context.fault(self.error.line, rule, subjects, message, fix, Confidence.HIGH, paths)
