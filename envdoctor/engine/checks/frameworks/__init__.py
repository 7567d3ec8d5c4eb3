"""Frameworks against their companions, their extensions and the machine."""

from __future__ import annotations

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.frameworks.gates import jax_versions, version_gates
from envdoctor.engine.checks.frameworks.incomplete import only_in_name
from envdoctor.engine.checks.frameworks.mixtures import conda_channels, conflicting_variants, mixed_nvidia_wheels
from envdoctor.engine.checks.frameworks.optional_packages import needed_packages, old_extras
from envdoctor.engine.checks.frameworks.prebuilt import source_builds
from envdoctor.engine.checks.frameworks.torch_companions import torch_companions
from envdoctor.engine.checks.frameworks.torch_extensions import torch_extensions
from envdoctor.engine.checks.frameworks.wheels import cpu_instructions, listed_numpy_abi

CHECKS: tuple[Check, ...] = (
    torch_companions,
    torch_extensions,
    source_builds,
    jax_versions,
    version_gates,
    needed_packages,
    old_extras,
    only_in_name,
    listed_numpy_abi,
    cpu_instructions,
    mixed_nvidia_wheels,
    conflicting_variants,
    conda_channels,
)
