"""What each framework was built for, read from disk without importing it."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.model.gpu import Build
from envdoctor.model.imports import Reach
from envdoctor.probes.builds.frameworks import framework_builds
from envdoctor.probes.builds.gates import version_gates
from envdoctor.probes.builds.late_libraries import late_libraries
from envdoctor.probes.builds.parts import incomplete_builds
from envdoctor.probes.builds.runtime import with_runtime_libraries
from envdoctor.probes.builds.torch_family import torch_builds
from envdoctor.probes.context import Context


def probe_builds(context: Context, reach: Reach) -> tuple[Build, ...]:
    frameworks = (with_runtime_libraries(context, *found) for found in framework_builds(context))
    builds = {
        build.package: build for build in (*torch_builds(context), *frameworks, *incomplete_builds(context, reach))
    }
    for name, accepts in version_gates(context):
        builds[name] = replace(builds.get(name) or Build(name), accepts=accepts)
    for name, late in late_libraries(context, builds).items():
        builds[name] = replace(builds.get(name) or Build(name), late=late)
    return tuple(builds.values())
