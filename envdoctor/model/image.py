"""What a container image says of itself."""

from __future__ import annotations

from envdoctor.model.location import Location
from envdoctor.util.records import frozen


@frozen
class Assumption:
    """How the image starts could not be followed, so what its Python sees is partly a guess."""

    statement: str  # "the entry point /start.sh leaves LD_LIBRARY_PATH as ENV has it"
    variables: tuple[str, ...] = ()  # the uncertain ones; with PATH, the choice of Python is uncertain


@frozen
class InstallStep:
    """One command of a Dockerfile that installs into the examined environment."""

    location: Location
    packages: tuple[str, ...] = ()  # whose versions it settles
    unknown: tuple[str, ...] = ()  # those of them whose requirements are not known
    kept: tuple[str, ...] = ()  # those of them that may be there already, in any release that it allows
    unread: bool = False  # it may install anything


@frozen
class SourceBuild:
    """A package that a Dockerfile compiles, in a stage that may not be ready for it."""

    package: str
    location: Location  # of the line that asks for it
    step: Location  # of the RUN
    image: str  # the stage's base
    lacks: tuple[str, ...] = ()  # what the build needs and does not find: "nvcc", "cc", "c++", "torch", "wheel"
    architectures: str | None = None  # the variable that should list the GPUs, and is not set
    nvcc: str | None = None  # the versions that it is compiled with, where both are known
    torch: str | None = None


@frozen
class DockerfileFacts:
    start: Location  # the FROM that names the base
    base: str
    lacks: tuple[str, ...] = ()  # compilers and libraries that the image is known not to have
    steps: tuple[InstallStep, ...] = ()
    builds: tuple[SourceBuild, ...] = ()
    program: str | None = None  # the script that it starts, by its path in the build context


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
    dockerfile: DockerfileFacts | None = None  # where the image is not built yet
