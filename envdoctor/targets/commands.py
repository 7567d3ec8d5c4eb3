"""Which Python a command line will run, and which program."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence

from envdoctor.targets.live import is_python

_TAKE_A_VALUE = ("-W", "-X", "--check-hash-based-pycs")
_MAX_SHEBANG = 512


def command_python(argv: Sequence[str]) -> str | None:
    """The command itself, or the interpreter of a script such as torchrun. `None`: the shell's own."""
    path = shutil.which(argv[0]) or (argv[0] if os.path.islink(argv[0]) else None)
    if path is None or is_python(path):
        return path
    try:
        with open(path, "rb") as script:
            first = os.fsdecode(script.readline(_MAX_SHEBANG))
    except OSError:
        return None
    words = first[2:].split() if first.startswith("#!") else []
    return words[0] if words and os.path.isabs(words[0]) and is_python(words[0]) else None


def command_program(argv: Sequence[str]) -> str | None:
    """The script or module of `python [options] script` and `python -m module`."""
    if not is_python(argv[0]):
        return None
    words = iter(argv[1:])
    for word in words:
        if word in _TAKE_A_VALUE:
            next(words, None)
        elif word == "-m":
            return next(words, None)
        elif not word.startswith("-"):
            return word if os.path.isfile(word) else None
        elif word == "-" or (word[1] not in "WX-" and not set("cm").isdisjoint(word)):
            return None
    return None
