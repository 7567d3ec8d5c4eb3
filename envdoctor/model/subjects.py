"""The subjects of findings that are not packages."""

_OTHERS = frozenset(
    {"python", "project", "driver", "gpu", "cuda-toolkit", "cudnn", "nccl", "glibc", "libstdc++", "openmp", "openssl"}
    | {"libgl", "cpu", "container", "user-site", "conda", "vc-runtime", "ffmpeg", "compiler", "build-cache", "ulimit"}
)


def is_package(subject: str) -> bool:
    """A variable's name is in upper case, and a normalised package name never is."""
    return subject not in _OTHERS and subject == subject.lower()
