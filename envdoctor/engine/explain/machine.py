"""The machine that advice is written for: the examined one, or else the one that the log shows."""

from __future__ import annotations

from envdoctor.data.libraries import Supplier
from envdoctor.model.fixes import Fix, InstallSystem
from envdoctor.model.log import LogFacts
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.records import frozen


@frozen
class TargetMachine:
    """`None` is unknown. Advice for an unknown system is for Linux."""

    os: str | None
    cpu: str | None
    gpu_vendor: str | None
    conda: bool
    container: bool
    notebook: bool

    @classmethod
    def of(cls, log: LogFacts, snapshot: Snapshot) -> TargetMachine:
        shown, system = log.machine, snapshot.system
        rocm = "+rocm" in (snapshot.version("torch") or "")
        return cls(
            os=system.os or shown.os,
            cpu=system.machine or shown.cpu,
            gpu_vendor="amd" if rocm else shown.gpu_vendor,
            conda=snapshot.interpreter.kind in ("conda", "pixi") or shown.manager == "conda",
            container=bool(system.container) or shown.container,
            notebook=log.notebook,
        )

    @property
    def traits(self) -> tuple[str, ...]:
        """The keys of a signature's `fix_on` that apply, the most specific first."""
        flags = (("container", self.container), ("conda", self.conda))
        return (*filter(None, (self.gpu_vendor, self.os)), *(name for name, holds in flags if holds))

    @property
    def library_path(self) -> str:
        """The variable that adds folders to the dynamic loader's search."""
        return {"windows": "PATH", "macos": "DYLD_LIBRARY_PATH"}.get(self.os or "", "LD_LIBRARY_PATH")

    def install_fix(self, thing: str, supplier: Supplier | None, otherwise: str = "") -> Fix:
        """Return the fix that installs a library, a header or a program with this machine's package manager."""
        supplier = supplier or Supplier()
        conda = supplier.conda and f"'conda install -c conda-forge {supplier.conda}'"
        if self.os in (None, "linux") and supplier.debian:
            summary = f"Install {thing}: on Debian and Ubuntu, the package {supplier.debian}."
            summary += f" With conda: {conda}." if conda and self.conda else ""
            return Fix(f"{summary} {otherwise}".strip(), (InstallSystem((("debian", supplier.debian),)),))
        brew = supplier.brew and f"'brew install {supplier.brew}'" if self.os == "macos" else None
        command = (conda if self.conda else None) or brew or conda
        where = {"windows": ", and add its folder to PATH", "macos": " with Homebrew or conda"}.get(self.os or "")
        how = f" with {command}" if command else where or " with the system's package manager or conda"
        return Fix(f"Install {thing}{how}. {otherwise}".strip())
