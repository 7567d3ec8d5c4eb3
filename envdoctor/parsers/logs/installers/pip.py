"""pip's resolver errors."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.data.history import package_history
from envdoctor.model.install_log import Conflict, InstallFailure, Unavailable
from envdoctor.parsers.logs.installers.text import EXTRAS, MAX_REPORT, NAME, SPECIFIER, LogText, constraint
from envdoctor.specs.ranges import exact
from envdoctor.specs.versions import numbers, satisfies
from envdoctor.util.patterns import compile_wrapped

_WANTED = rf"(?P<name>{NAME}){EXTRAS}(?P<specifier>{SPECIFIER})"
_SIDE = re.compile(
    rf"^(?:The user requested(?: \(constraint\))?|(?P<by>{NAME}){EXTRAS} (?P<version>\d\S*) depends on) "
    rf"(?P<name>{NAME}){EXTRAS} ?(?P<specifier>[^;\n(]*)",
    re.MULTILINE,
)


def read_pip(log: LogText) -> InstallFailure | None:
    found = (read(log) for read in (_conflict, _no_distribution, _requires_python, _unsupported_wheel))
    return max(filter(None, found), key=lambda failure: failure.end, default=None)


def _conflict(log: LogText) -> InstallFailure | None:
    heading = log.last("The conflict is caused by:")
    sides = list(_SIDE.finditer(log.text, heading.end(), heading.end() + MAX_REPORT)) if heading else []
    if not heading or not sides:
        return None
    constraints = tuple(constraint(s["name"], _specifier(s["specifier"]), s["by"], s["version"]) for s in sides)
    return InstallFailure("pip", log.line_after(sides[-1]), Conflict(log.line_at(heading.start()), constraints))


def _specifier(text: str) -> str:
    """pip writes `<2, !=1.5 and >=1`, and a bare version for a file or a URL."""
    text = text.strip().replace(" and ", ",")
    return f"=={text}" if text[:1].isdigit() else text


def _no_distribution(log: LogText) -> InstallFailure | None:
    found = log.last(
        rf"Could not find a version that satisfies the requirement {_WANTED}(?:;[^(\n]{{0,200}})?"
        rf"(?:\s*\(from (?!versions)(?P<by>[A-Za-z][\w.-]*)?[^\n]{{0,300}}?\))?"
        rf"(?:\s*\(from versions:\s*(?P<versions>[^)]*)\))?"
    ) or log.last(rf"No matching distribution found for {_WANTED}(?P<by>)(?P<versions>(?!))?")
    if not found:
        return None
    wanted = constraint(found["name"], found["specifier"], found["by"] or None)
    versions = None if found["versions"] is None else tuple(re.findall(r"\d[\w.+!]*", found["versions"]))
    unavailable = Unavailable(log.line_at(found.start()), wanted, versions=versions)
    # That list is of all the packages that pip has seen, so only a version that was asked for says anything.
    ignored = log.last(r"Ignored the following versions that require a different python version: (.*)")
    for version, python in reversed(re.findall(r"(\d\S*) Requires-Python ([^;]+)", ignored[1] if ignored else "")):
        if wanted.specifier and satisfies(version, wanted.specifier) and _is_its_own(unavailable, version, python):
            unavailable = replace(unavailable, reason="python", needs=constraint("python", python))
            break
    return InstallFailure("pip", log.line_after(found), unavailable=unavailable)


def _is_its_own(missing: Unavailable, version: str, python: str) -> bool:
    """Return whether a version that pip ignored for its Requires-Python is one of the package that it did not find."""
    history = package_history(missing.wanted.package)
    if history and (release := history.release(version)):
        # The history has the first Python that the release accepts, or 3.6 if it accepts earlier ones too.
        accepted = (f"3.{minor}" for minor in range(6, 30) if satisfies(f"3.{minor}.99", python))
        return next(accepted, None) == release.lowest_python
    if history and numbers(version) <= numbers(history.latest.version):
        return False
    # An exact pin seldom fits another package by chance. A range often does, unless the list leads up to it.
    leads_up = any(numbers(one)[:1] == numbers(version)[:1] for one in missing.versions or ())
    return leads_up or exact(missing.wanted.specifier) is not None


def _requires_python(log: LogText) -> InstallFailure | None:
    found = log.last(rf"Package '(?P<name>{NAME})' requires a different Python: \S+ not in '(?P<python>[^']+)'")
    found = found or log.last(
        rf"(?<![\w.-])(?P<name>{NAME}) requires Python '(?P<python>[^']+)' but the running Python is"
    )
    if not found:
        return None
    wanted, needs = constraint(found["name"], ""), constraint("python", found["python"])
    unavailable = Unavailable(log.line_at(found.start()), wanted, "python", needs)
    return InstallFailure("pip", log.line_after(found), unavailable=unavailable)


def _unsupported_wheel(log: LogText) -> InstallFailure | None:
    if "not a supported" not in log.text:
        return None
    pattern = (
        r"(?<![\w.])(\w{1,80})-(\d[\w.+%!]{0,80})-(?:\d\w*-)?([\w.]+)-[\w.]+-([\w.]+)\.whl is not a supported wheel"
    )
    found = compile_wrapped(pattern).search(log.text)
    if not found:
        return None
    wanted = constraint(found[1], "==" + found[2].replace("%2B", "+"))
    unavailable = Unavailable(log.line_at(found.start()), wanted, wheel_tags=(found[3], *found[4].split(".")))
    return InstallFailure("pip", log.line_after(found), unavailable=unavailable)
