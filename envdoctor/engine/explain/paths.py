"""Paths as evidence: files of two Python installations in one failure."""

from __future__ import annotations

import re
from collections.abc import Iterable

from envdoctor.data.log_names import module_names
from envdoctor.util.records import frozen

_SITE = re.compile(r"(?:[A-Za-z]:|~)?/.*?/(?:site|dist)-packages(?=/)")
_USER_SITE = re.compile(r"/\.local/lib/|/AppData/Roaming/Python/|(?:~|/Users/[^/]+)/Library/Python/")
_VERSION = re.compile(r"/[Pp]ython/?([23])\.?(\d\d?)t?/")
_PREFIX = re.compile(r"(?i)(?:/local)?/lib(?:64)?/(?:python[\d.t]+/)?(?:site|dist)-packages$")
# An installer and its temporary build environment are two installations on purpose. So are an IDE's helpers.
_TEMPORARY = re.compile(r"pip-build-env-|/builds-v\d|/pyproject_hooks/|/pip/_vendor/|/debugpy/|/\.vscode")
_LOOSE = re.compile(r"(/.*?)/(\w+)/(?:_?core/|_libs/)?\w+\.py")


@frozen
class ForeignFolder:
    """A folder outside the environment, from which Python imported a package."""

    subject: str  # how it got on `sys.path`: "user-site" or "PYTHONPATH"
    folder: str
    other_python: bool = False  # it belongs to another version of Python, which is never right

    @property
    def fix(self) -> str:
        if self.subject == "user-site":
            return f"Set PYTHONNOUSERSITE=1, or uninstall the copy in the user site {self.folder}."
        return f"Remove {self.folder} from PYTHONPATH, so that all packages come from one environment."


def foreign_folder(paths: Iterable[str]) -> ForeignFolder | None:
    """Return the folder that does not belong with the others. `paths` have forward slashes, the outermost first."""
    paths = [path for path in paths if not _TEMPORARY.search(path)]
    sites = list(dict.fromkeys(found[0] for path in paths if (found := _SITE.match(path))))
    versions = {found.groups() for site in sites if (found := _VERSION.search(site))}
    if ros := next((site for site in sites if "/opt/ros/" in site), None):  # its setup script puts it there
        return ForeignFolder("PYTHONPATH", ros, len(versions) > 1)
    if len(sites) > 1 and (user := next(filter(_USER_SITE.search, sites), None)):
        return ForeignFolder("user-site" if len(versions) < 2 else "PYTHONPATH", user, len(versions) > 1)
    environments = {prefix_of(site).lower() for site in sites if not site.startswith("/usr/")}
    if len(versions) > 1 or len(environments) > 1:
        return ForeignFolder("PYTHONPATH", sites[-1], len(versions) > 1)
    # A checkout is named like its package. Any other folder was filled with `pip install --target`.
    loose = (found for path in paths if "-packages/" not in path and (found := _LOOSE.fullmatch(path)))
    target = (one[1] for one in loose if one[2] in module_names().compiled and one[2] not in one[1].lower())
    return next((ForeignFolder("PYTHONPATH", folder) for folder in target), None)


def prefix_of(path: str) -> str:
    """Return the installation of a path in site-packages, as `sys.prefix` would. Empty for any other path."""
    found = _SITE.match(path + "/")
    return _PREFIX.sub("", found[0]) if found else ""
