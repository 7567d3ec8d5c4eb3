"""What a container image says of itself."""

from __future__ import annotations

from envdoctor.util.records import frozen


@frozen
class Assumption:
    """How the image starts could not be followed, so what its Python sees is partly a guess."""

    statement: str  # "the entry point /start.sh leaves LD_LIBRARY_PATH as ENV has it"
    variables: tuple[str, ...] = ()  # the uncertain ones; with PATH, the choice of Python is uncertain


@frozen
class ImageFacts:
    os: str | None = None
    architecture: str | None = None  # as `uname -m` spells it
    # The cuda-compat libcuda, which NVIDIA's container hook puts before an older host driver's.
    compat_driver: str | None = None  # its version: "580.65.06"
    compat_branches: tuple[int, ...] = ()  # the host driver branches that it accepts; empty if unknown
    user: str | None = None  # its USER, unless that is root
    set_at_start: tuple[str, ...] = ()  # the variables that its entry point changes, whatever ENV says
    assumptions: tuple[Assumption, ...] = ()
    other_pythons: tuple[str, ...] = ()  # environments that have packages, and were not examined
    other_platforms: tuple[str, ...] = ()  # of a multi-platform image
