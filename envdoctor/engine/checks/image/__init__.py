"""Checks of container images."""

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.image.assumptions import image_coverage, soften_assumed
from envdoctor.engine.checks.image.dockerfile import failing_builds, place_in_dockerfile, system_libraries
from envdoctor.engine.checks.image.requirements import container_requirements

__all__ = ["CHECKS", "place_in_dockerfile", "soften_assumed"]

CHECKS: tuple[Check, ...] = (container_requirements, failing_builds, system_libraries, image_coverage)
