"""The fix for a build that does not fit the machine."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.engine.accelerators.vendors import vendor_to_build_for
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import framework_of
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot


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
