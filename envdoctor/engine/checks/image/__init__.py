"""Checks of container images."""

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.image.assumptions import image_coverage, soften_assumed
from envdoctor.engine.checks.image.requirements import container_requirements

__all__ = ["CHECKS", "soften_assumed"]

CHECKS: tuple[Check, ...] = (container_requirements, image_coverage)
