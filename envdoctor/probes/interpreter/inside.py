"""Runs inside the examined Python, 2.7 to 3.14, and prints what only it can know.

It is passed with -S -c, and imports nothing but `os` and `site`: a broken or shadowed module must not
stop it. So the answer is a Python literal, and not JSON.
"""

import sys

if sys.path and not sys.path[0]:
    del sys.path[0]  # the working folder

import os
import site  # on Python 2 this sets the path up by itself


def run_if_it_sets_the_path(line):  # type: (str) -> None
    """A .pth file's import line would run the examined packages' code. We want only its changes to the path."""
    if "sys.path" in line or "addsitedir" in line:
        caller = sys._getframe(1)
        eval(compile(line, "<pth>", "exec"), caller.f_globals, caller.f_locals)


def extension_suffixes():  # type: () -> list[str]
    if sys.version_info[0] > 2:  # noqa: UP036
        return list(__import__("_imp").extension_suffixes())
    return [suffix for suffix, _, kind in __import__("imp").get_suffixes() if kind == 3]


executable, variables = sys.executable, dict(os.environ)  # before `site`, which may rewrite them
if sys.version_info[0] > 2 and sys.flags.no_site:
    vars(site)["exec"] = run_if_it_sets_the_path
    site.main()

implementation = getattr(sys, "implementation", None)
facts = {
    "version": tuple(sys.version_info),
    "implementation": getattr(implementation, "name", "pypy" if "PyPy" in sys.version else "cpython"),
    "implementation_version": tuple(getattr(implementation, "version", sys.version_info)),
    "executable": executable or "",
    "variables": variables,
    "prefix": sys.prefix,
    "base_prefix": getattr(sys, "real_prefix", getattr(sys, "base_prefix", sys.prefix)),
    "platform": sys.platform,
    "uname": tuple(os.uname()) if hasattr(os, "uname") else (),
    "path": [os.path.abspath(entry) for entry in sys.path if entry],
    "user_site": getattr(site, "ENABLE_USER_SITE", None) and getattr(site, "USER_SITE", None),
    "suffixes": extension_suffixes(),
    "builtins": list(sys.builtin_module_names),
}
sys.stdout.write("\nenvdoctor-facts:" + getattr(sys.modules.get("builtins"), "ascii", repr)(facts) + "\n")
