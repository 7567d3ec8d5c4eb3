"""The options that choose within a target."""

from __future__ import annotations

from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen


@frozen
class TargetOptions:
    python: str | None = None  # --python
    platform: str | None = None  # --platform
    stage: str | None = None  # --target
    build_arguments: tuple[str, ...] = ()  # --build-arg
    context: str | None = None  # --context

    def refuse_dockerfile_flags(self) -> None:
        for flag, value in {
            "--target": self.stage,
            "--build-arg": self.build_arguments,
            "--context": self.context,
        }.items():
            if value:
                raise InputError(f"{flag} is for a Dockerfile, and none was given")

    def refuse_all(self) -> None:
        self.refuse_dockerfile_flags()
        if self.platform or self.python:
            flag = "--platform" if self.platform else "--python"
            raise InputError(f"{flag} chooses within an image, and none was given")
