"""The install lines of a README, for a project that declares its packages nowhere else."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from envdoctor.data.conda_names import pip_name
from envdoctor.fix.resolve.releases import is_public
from envdoctor.specs.requirements import parse_valid_requirement
from envdoctor.specs.versions import normalize

_INSTALL = re.compile(
    r"(?:^[ \t]*(?:[$>!%][ \t]*)?|`|&& *)(?:sudo )?(?:uv |python[\d.]* -m )?"
    r"(pip[\d.]*|conda|mamba) install ([^`&|;#\n]+)",
    re.MULTILINE,
)
_LISTED = re.compile(r"^[ \t*+`-]*([A-Za-z][\w.-]*)[ \t]*(?:==|[ \t])[ \t]*v?(\d+(?:\.\d+)+)[ \t`\r]*$", re.MULTILINE)
_NO_PACKAGES = ("python", "cuda", "cudnn", "ubuntu", "version")
_WITH_A_SOURCE = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--index", "--no-index")
_WITH_VALUE = (*_WITH_A_SOURCE[:-1], "-c", "--channel", "-n", "--name", "-e", "-t", "--target", "--python")


def install_words(text: str, folder: str) -> Iterator[str]:
    """Yield the requirements and the files of the lines, in order. Of several lines for one package, the first counts.

    A README also names the project's own release, which is not what was cloned.
    """
    seen = {normalize(name.removesuffix(".py")) for name in (*os.listdir(folder), os.path.basename(folder))}
    for tool, line in _INSTALL.findall(re.sub(r"\\\r?\n", " ", text)):
        try:
            words = shlex.split(line)
        except ValueError:  # an apostrophe, so it is prose
            continue
        # What comes from conda or from an index of its own is another's package on the user's index, unless we know it.
        elsewhere = not tool.startswith("pip") or any(word.partition("=")[0] in _WITH_A_SOURCE for word in words)
        if {"and", "or", "to", "the", "if", "with"}.intersection(words):
            continue
        for before, word in zip(["", *words], words, strict=False):
            if before in ("-r", "--requirement") and os.path.isfile(path := os.path.join(folder, word)):
                yield path
                continue
            one = None if before in (*_WITH_VALUE, "-r") else parse_valid_requirement(_as_pip(word, tool))
            if one and one.name not in (*seen, "pip") and (is_public(one.name) or not elsewhere):
                seen.add(one.name)
                yield re.sub(r"(==[\d.]+)\+\w+$", r"\1", _as_pip(word, tool))  # such a build is on no index of ours


def _as_pip(word: str, tool: str) -> str:
    conda = None if tool.startswith("pip") else re.fullmatch(r"(\w[\w.-]*)(?:=(=?)([\d.]+))?", word)
    return pip_name(conda[1]) + (f"=={conda[3]}{'' if conda[2] else '.*'}" if conda[3] else "") if conda else word


def listed_versions(text: str) -> dict[str, str]:
    """Return the versions of a list such as `numpy 1.15.4` or `* numpy==1.15.4`, by package."""
    return {pip_name(name): version for name, version in _LISTED.findall(text) if name.lower() not in _NO_PACKAGES}
