"""What each installed framework was built for.

In order of trust: its files, or a dump's own statement; its name, local version, conda build string or index; the
NVIDIA packages beside it; and the table of usual wheels.
"""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.data.frameworks import distributions_of, frameworks
from envdoctor.engine.accelerators.vendors import vendor_to_build_for
from envdoctor.engine.frameworks.base import Framework, FrameworkBuild, is_x86
from envdoctor.engine.frameworks.cupy import CuPy, OnInstalledCuda
from envdoctor.engine.frameworks.jax import Jax
from envdoctor.engine.frameworks.onnxruntime import OnnxRuntime
from envdoctor.engine.frameworks.stated import package_build
from envdoctor.engine.frameworks.tensorflow import TensorFlow
from envdoctor.engine.frameworks.torch import Torch
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import numbers

FRAMEWORKS: dict[str, Framework] = {
    "torch": Torch(),
    "tensorflow": TensorFlow(),
    "jax": Jax(),
    "onnxruntime": OnnxRuntime(),
    "cupy": CuPy(),
    "numba": OnInstalledCuda(),
}


def framework_of(known: FrameworkBuild) -> Framework:
    return FRAMEWORKS.get(known.framework) or Framework()


def framework_builds(snapshot: Snapshot) -> list[FrameworkBuild]:
    return [known for framework in frameworks() if (known := framework_build(snapshot, framework))]


def builds_for(accelerator: str, snapshot: Snapshot) -> list[FrameworkBuild]:
    return [known for known in framework_builds(snapshot) if known.build.accelerator == accelerator]


def framework_build(snapshot: Snapshot, framework: str) -> FrameworkBuild | None:
    stated = distributions_of(framework, (build.package for build in snapshot.builds))
    names = stated or distributions_of(framework, snapshot.active)
    known = package_build(snapshot, names[0], framework) if names else None
    if (known is None or not known.build.version) and framework in FRAMEWORKS:
        known = FRAMEWORKS[framework].implied(snapshot) or known
    if known is None:
        return None
    known = framework_of(known).identify(known, snapshot)
    if known.build.accelerator == "cpu" and snapshot.system.os == "macos":
        return known.updated(accelerator="mps")
    if known.build.accelerator == "cuda":
        known = _with_cudnn(known, snapshot)
    return _with_code(known, snapshot) if known.vendor else known


def other_build(known: FrameworkBuild, snapshot: Snapshot, otherwise: str = "") -> Fix:
    """Return a fix that installs a build that fits. `otherwise` is a sentence, starting with "Or", that is added."""
    framework, vendor = framework_of(known), vendor_to_build_for(snapshot, known.build.accelerator)
    renamed = framework.rocm_packages if vendor.NAME == "amd" else None
    fix = None if renamed else framework.replacement(known, snapshot)
    if fix is None:
        wanted = f"a {vendor.PLATFORM} build of {known.framework} that supports this GPU and driver"
        example = f", such as {renamed}" if renamed and known.vendor is not vendor else ""
        custom = f"{known.label} is a custom build. Compile, or get from its vendor, {wanted}."
        fix = Fix(custom if known.custom else f"Install {wanted}{example}.")
    return replace(fix, summary=f"{fix.summary} {otherwise}".strip())


def _with_cudnn(known: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
    """Add the cuDNN that it was compiled against. Its own requirement of NVIDIA's wheel says so best."""
    if len(numbers(known.build.cudnn)) > 1 or known.from_conda:
        return known
    packages = filter(None, (*map(snapshot.package, known.backend), known.package))
    ranges = (one.specifier for p in packages for one in p.requirements if one.name.startswith("nvidia-cudnn"))
    bound = re.search(r"[=>~]=(\d+(?:\.\d+)?)", ",".join(ranges))
    cudnn = bound[1] if bound else None
    if cudnn is None and not known.custom and snapshot.system.os != "windows":
        cudnn = framework_of(known).usual_cudnn(known, snapshot)
    agrees = cudnn and numbers(known.build.cudnn)[:1] in ((), numbers(cudnn)[:1])
    return known.updated(cudnn=cudnn) if agrees else known


def _with_code(known: FrameworkBuild, snapshot: Snapshot) -> FrameworkBuild:
    """Add its GPU code. A framework's own list leaves out the libraries that it bundles, so that goes first."""
    if known.build.architectures:
        return known
    binaries = snapshot.native.gpu_code if snapshot.native else ()
    if held := [name for code in binaries if code.owner == known.name for name in code.architectures]:
        return known.updated(architectures=tuple(dict.fromkeys(held)))
    usual = framework_of(known).usual_code(known, snapshot) if is_x86(snapshot) and not known.custom else ()
    return replace(known.updated(architectures=usual), code_from_table=True) if usual else known
