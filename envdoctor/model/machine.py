"""A target that has files to probe: this machine, a root folder or an image."""

from __future__ import annotations

from collections.abc import Mapping

from envdoctor.model.files import FileView
from envdoctor.model.image import ImageFacts
from envdoctor.util.records import frozen


@frozen
class Machine:
    view: FileView
    python: str  # the executable, with links left as they are; it may be dead
    variables: Mapping[str, str]  # all that the examined Python would see
    project: str | None = None  # the working folder
    live: bool = False  # whether programs can be run there, and /proc and the driver are its own
    image: ImageFacts | None = None
    foreign: bool = False  # an environment of another operating system, on this machine's disk; never `live`
