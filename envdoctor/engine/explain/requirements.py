"""Errors that state their own requirement: "requires X>=Y", "only supported on macOS 14", "library X not found"."""

from __future__ import annotations

import re
from collections.abc import Iterator

from envdoctor.data.distributions import is_on_index
from envdoctor.data.log_names import module_names, platform_named, system_package
from envdoctor.engine.explain.context import Confidence, Diagnosis, LogContext
from envdoctor.engine.explain.owners import PYTHON
from envdoctor.model.findings import PROJECT
from envdoctor.model.fixes import Fix, Install, Upgrade
from envdoctor.model.log import Failure
from envdoctor.specs.ranges import is_valid
from envdoctor.specs.versions import satisfies
from envdoctor.util.records import frozen

_NAME = r"(?<![\w.-])(?P<name>[A-Za-z][\w+-]{0,40}(?:\.audio)?)(?:\[\w+\])?"
_VERSION = r"v?(?P<version>\d+(?:\.\d+){0,3}(?:(?:a|b|rc)\d+)?)(?!\w)"
_OF = r"(?: \(?(?:version|release|library|package|runtime|driver|toolkit)s?){0,2}"
_RANGE = r"(?P<range>(?:[<>=~!]=|[<>]) ?v?\d[\w.*]*(?:(?:, ?| and | but |, and )(?:[<>=!]=|[<>]) ?v?\d[\w.*]*)*)"
_AT_LEAST = r"(?:at least|a minimum(?: version)? of|minimum(?: required| supported)?)"
# Each wording with the operator that it means. Quotes have been removed.
_WORDINGS = tuple(
    (re.compile(pattern, re.IGNORECASE), operator)
    for pattern, operator in (
        (rf"{_NAME}{_OF}(?: (?:must|should|needs? to|has to) be| of| to| is required to be|:)? ?\(?{_RANGE}", ""),
        (rf"{_NAME}{_OF}(?: to| of| must be)? {_VERSION},? (?:or|and) (?:newer|later|higher|above|greater|up)", ">="),
        (rf"{_NAME}{_OF} {_VERSION}\+(?!\w)", ">="),
        (rf"{_NAME}{_OF} {_VERSION},? (?:or|and) (?:less|lower|earlier|older|below)", "<="),
        (rf"{_NAME}{_OF}(?: to| of| must be| should be| needs to be| with)? at least(?: version)? {_VERSION}", ">="),
        (rf"{_NAME}{_OF}(?: must be)? (?:greater|higher|newer) than(?: or equal to)? {_VERSION}", ">="),
        (rf"{_AT_LEAST} version {_VERSION} of {_NAME}", ">="),
        (rf"version {_VERSION} or (?:newer|later|higher) of {_NAME}", ">="),
        (rf"{_AT_LEAST}(?: version of)? {_NAME}{_OF}(?: is| required is|:)? {_VERSION}", ">="),
        (rf"(?:upgrade|update) {_NAME} to{_OF} {_VERSION}", ">="),
    )
)
_DEMANDS = re.compile(
    r"(?i)requir|\bneed|\bmust\b|should be|only (?:\w+ )?(?:support|availab|work|compat)|support\w* (?:only|on|for"
    r"|from)"
    r"|install|up(?:grade|date)|downgrade|expect|minimum|at least|please use"
)
_THING = r"(?P<name>[A-Za-z][\w.+-]{1,40})"
_KIND = r"(?P<kind>(?:shared |native |dynamic )?library|executable|binary)"
_NOT_FOUND = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:the )?{_THING} {_KIND} (?:was |is |could )?(?:not (?:be )?(?:found|installed|located)|missing)",
        rf"{_KIND} {_THING} (?:was |is |could )?not (?:be )?(?:found|installed|located)",
        rf"(?:could ?n.?t|can ?not|unable to|failed to|could not) (?:find|locate|load) (?:the |a )?{_THING}"
        rf"(?: C)? {_KIND}",
        rf"(?:could ?n.?t|can ?not|unable to|failed to|could not) (?:find|locate|load) (?:the |a )?{_KIND}(?: named"
        rf"| called)? {_THING}",
        rf"No such file or directory: {_THING}(?P<kind>)$",
        rf"no {_KIND} (?:called|named) {_THING}",
        rf"(?:failed to|could ?n.?t|can ?not|could not|unable to) (?:find|locate|execute) "
        rf"(?:\w*Path\()?{_THING}(?P<kind>)",
        rf"{_THING}(?P<kind>):? (?:was |is |command )?not (?:found|installed)",
    )
)
_PACKAGE = r"(?P<name>[A-Za-z][\w-]{1,40})"
_ASKS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<command>pip3? install) (?:-U |--upgrade )?{_PACKAGE}(?![\w+:./])",
        rf"\b(?:install|have|(?P<update>update|upgrade)) (?:the |\w+ and |a newer )?{_PACKAGE}",
        rf"\b{_PACKAGE} (?:package |library |backend |module )?(?:is|was|must be|needs to be) "
        r"(?:required|not installed|not available|installed\.)",
        rf"\brequires (?:the )?{_PACKAGE}",
    )
)
_NOT_NAMES = frozenset(("the", "a", "any", "required", "shared", "native", "dynamic", "this", "specified", "valid"))


@frozen
class StatedRequirement:
    subject: str
    specifier: str
    platform: str | None = None  # its title, if it is no package: "macOS", "the NVIDIA driver"


def diagnose_stated_requirement(context: LogContext, failure: Failure) -> Diagnosis | None:
    text = re.sub(r"[`'\"]", "", " ".join(failure.message[:800].split()))
    stack = context.owners.in_stack(failure.frames)
    stated = list(_stated(context, text)) if _DEMANDS.search(text) else []
    # "X 1.2 requires Y>=2" names who asks too, and "use torch>=2 or Python>=3.9" may name what is met already.
    unmet = [one for one in stated if not satisfies(_installed(context, one), one.specifier)] or stated
    if wanted := next((one for one in unmet if one.subject not in stack[:1]), next(iter(unmet), None)):
        return _unmet(context, failure, wanted, stack)
    return _not_found(context, failure, text, stack) or _asks_for_package(context, failure, text, stack)


def _stated(context: LogContext, text: str) -> Iterator[StatedRequirement]:
    matches = [(found, operator) for pattern, operator in _WORDINGS for found in pattern.finditer(text)]
    for found, operator in sorted(matches, key=lambda pair: pair[0].start()):
        if operator == "<=" and found["version"].count(".") == 1:  # "2.0 or less" includes 2.0.2
            major, minor = re.findall(r"\d+", found["version"])[:2]
            specifier = f"<{major}.{int(minor[:9]) + 1}"
        elif operator:
            specifier = operator + found["version"]
        else:
            specifier = ",".join(map("".join, re.findall(r"([<>=~!]+) ?v?(\d[\w.*]*[\w*]|\d)", found["range"])))
        if not is_valid(specifier) or re.search(r"(?i)(?:found|got|have|using|installed:?) $", text[: found.start()]):
            continue
        if platform := platform_named(found["name"]):
            yield StatedRequirement(platform.subject, specifier, platform.title)
        elif context.owners.is_package(found["name"]) and "." in specifier:
            yield StatedRequirement(context.owners.of_display_name(found["name"]), specifier)


def _installed(context: LogContext, wanted: StatedRequirement) -> str | None:
    snapshot = context.snapshot
    return snapshot.interpreter.version if wanted.subject == PYTHON else snapshot.version(wanted.subject)


def _unmet(context: LogContext, failure: Failure, wanted: StatedRequirement, stack: tuple[str, ...]) -> Diagnosis:
    asker = next((name for name in stack if name != wanted.subject), None)
    if wanted.platform:
        asker = stack[0] if stack else next(iter(context.owners.in_prose(failure.message)), None)
        words = re.sub(r"^>=([\d.]+)$", r"\1 or later", wanted.specifier)
        needed = f"{wanted.platform} {words}"
        other = f", or a release of {asker} that supports yours" if asker not in (None, PROJECT) else ""
        fix = Fix(f"Use {needed}{other}. Otherwise turn off the feature that the message names.")
    else:
        needed = wanted.subject + wanted.specifier
        fix = Fix(f"Install {needed}.", (Install(wanted.subject, wanted.specifier),))
    version = _installed(context, wanted)
    message = f"{context.label(asker)} requires {needed}" + (f", and {version} is installed." if version else ".")
    rule = "requires-python" if wanted.subject == PYTHON else "enforced-pin"
    return context.fault(failure.line, rule, (wanted.subject, asker), message, fix, Confidence.HIGH)


def _not_found(context: LogContext, failure: Failure, text: str, stack: tuple[str, ...]) -> Diagnosis | None:
    """Without the word "library" or "executable", only a known name counts: files and keys are not found either."""
    for found in (found for pattern in _NOT_FOUND for found in pattern.finditer(text)):
        name = found["name"].rstrip(".")
        known = system_package(name)
        is_package = not known and context.owners.is_package(name)
        if not (known or found["kind"]) or name.lower() in _NOT_NAMES or is_package:
            continue
        asker = stack[0] if stack else None
        is_library = "library" in found["kind"].lower() or name.startswith("lib")
        what = f"the library {name}" if is_library else name
        message = f"{context.label(asker)} needs {what}, which is not installed or cannot be found."
        fix = context.machine.install_fix(what, known.runtime if known else None)
        rule = "missing-library" if is_library else "missing-tool"
        return context.fault(failure.line, rule, (known.name if known else name.lower(), asker), message, fix)
    return None


def _asks_for_package(context: LogContext, failure: Failure, text: str, stack: tuple[str, ...]) -> Diagnosis | None:
    """A package in the traceback is installed, so advice to install it is about something else."""
    if not re.search(r"(?i)install|require|up(?:date|grade)", text):
        return None
    for found in (found for pattern in _ASKS for found in pattern.finditer(text)):
        word, groups = found["name"], found.groupdict()
        name, is_known = context.owners.of_display_name(word), context.owners.is_package(word)
        is_import_error = "Import" in failure.kind or "NotFound" in failure.kind
        is_word = word.lower() in (*module_names().ordinary, *module_names().local, PYTHON) and not groups.get(
            "command"
        )
        if name in stack or is_word or not (is_known or groups.get("command")) or not (stack or is_import_error):
            continue
        asker = stack[0] if stack else None
        verb = "Upgrade" if groups.get("update") or re.search(r"install (?:-U|--upgrade)", found[0]) else "Install"
        action = Upgrade(name) if verb == "Upgrade" and context.snapshot.has(name) else Install(name)
        summary = (
            f"{verb} {name} for the Python that runs the program. If it is there, import it alone to see why it fails."
        )
        fix = Fix(summary, (action,) if is_known and is_on_index(name) else ())
        message = f"{context.label(asker)} needs {name}, which is not installed, or not in a version that it can use."
        return context.fault(failure.line, "missing-module", (name, asker), message, fix, Confidence.LOW)
    return None
