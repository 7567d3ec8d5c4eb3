"""The options that choose within a target."""

from __future__ import annotations

from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen


@frozen
class BuildOptions:
    """Those of `docker build`."""

    stage: str | None = None  # --target
    arguments: tuple[str, ...] = ()  # --build-arg
    context: str | None = None  # --context

    def refuse(self) -> None:
        for flag, value in (("--target", self.stage), ("--build-arg", self.arguments), ("--context", self.context)):
            if value:
                raise InputError(f"{flag} is for a Dockerfile, and none was given")


@frozen
class TargetOptions:
    python: str | None = None  # --python
    platform: str | None = None  # --platform
    build: BuildOptions = BuildOptions()

    def refuse_all(self) -> None:
        self.build.refuse()
        if self.platform or self.python:
            flag = "--platform" if self.platform else "--python"
            raise InputError(f"{flag} chooses within an image, and none was given")
