"""Looks up, in the release history, which releases have the module, name, method or keyword that a log misses."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from envdoctor.data.distributions import variants_of
from envdoctor.data.history import MissingName, missing_name, package_history
from envdoctor.engine.explain.context import Confidence, Diagnosis, LogContext
from envdoctor.engine.explain.owners import PYTHON
from envdoctor.model.findings import PROJECT
from envdoctor.model.fixes import Fix, Install, Upgrade
from envdoctor.util.records import frozen

_OLD_YEARS = 5
_ENOUGH_RELEASES = 8  # read of a package, before a name that none has is more likely a typo than a gap in the history


@frozen
class Change:
    """What the history knows of one name."""

    package: str  # the installed variant
    missing: MissingName


def find_change(
    context: LogContext, package: str, path: str, *, keyword: str | None = None, module: bool = False
) -> Change | None:
    snapshot = context.snapshot
    python = snapshot.interpreter.version
    installed = python if package == PYTHON else snapshot.version(package)
    look_up = partial(missing_name, variants_of(package)[0], path=path, keyword=keyword, module=module, python=python)
    missing = look_up(installed=installed)
    # A name that came and went is more often missing from a new release than from one before it came.
    if not missing and not installed and (history := package_history(variants_of(package)[0])) and history.read:
        missing = look_up(installed=history.read[-1].version)
    return Change(package, _if_back_again(package, missing)) if missing else None


def _if_back_again(package: str, missing: MissingName) -> MissingName:
    """Offer both ways for a name that was removed and later added again. A very old release fits little else."""
    history = package_history(variants_of(package)[0])
    if missing.kind != "removed" or not (missing.fix.alternatives and missing.release and history):
        return missing
    earlier, later = replace(missing.fix, alternatives=()), missing.fix.alternatives[0]
    is_old = int(history.date[:4]) - int(missing.release.date[:4]) >= _OLD_YEARS
    first, second = (later, earlier) if is_old else (earlier, later)
    fix = replace(first, summary=f"{first.summary} Otherwise: {second.summary}", alternatives=(second,))
    return replace(missing, sentence=f"{missing.sentence} Later releases have it again.", fix=fix)


def find_member_change(
    context: LogContext, packages: Iterable[str], owner: str, member: str = "", keyword: str | None = None
) -> Change | None:
    """Like `find_change`, for a class or function of which an error gives only the short name, `owner`.

    Several classes may have that name, among them the project's own, so this never finds a typo.
    """
    for package in packages:
        history = package_history(variants_of(package)[0])
        changes = []
        for path in history.paths_of(owner) if history else ():
            whole = f"{path}.{member}".rstrip(".")
            # A release without the class at this path says nothing of its members.
            if history and not set(history.lookup(whole, keyword=keyword).absent).isdisjoint(
                history.lookup(path).present
            ):
                changes.append(find_change(context, package, whole, keyword=keyword))
        if found := next((one for one in changes if one and one.missing.kind != "never"), None):
            return found
    return None


def no_known_release_has(package: str, path: str) -> bool:
    """Return whether the history covers the package and shows the name in no release, even if it may have missed it."""
    history = package_history(variants_of(package)[0])
    return history is not None and len(history.read) >= _ENOUGH_RELEASES and not history.lookup(path).present


def diagnose_change(context: LogContext, line: int, rule: str, user: str | None, change: Change) -> Diagnosis | None:
    """`user` is whose code used the name. A name that never existed says nothing if a package used it."""
    missing, package = change.missing, change.package
    if missing.kind == "never":
        conclusion = f"{missing.sentence} {missing.fix.summary}"
        return Diagnosis("not-environment", line, Confidence.HIGH, conclusion=conclusion) if user == PROJECT else None
    actions = tuple(replace(one, package=package) if isinstance(one, Install) else one for one in missing.fix.actions)
    fix = replace(missing.fix, actions=actions)
    if user and user not in (PROJECT, package):
        other = "a later" if missing.kind == "removed" else "an earlier"
        upgrade = (Fix(f"Upgrade {user}.", (Upgrade(user),)),) if missing.kind == "removed" else ()
        fix = Fix(
            f"{fix.summary} Or try {other} release of {user}.", actions, alternatives=(*fix.alternatives, *upgrade)
        )
        if upgrade and not actions and package != PYTHON:
            fix = Fix(f"Upgrade {user}. {missing.fix.summary}", upgrade[0].actions)
    version = context.snapshot.interpreter.version if package == PYTHON else context.snapshot.version(package)
    installed = f", and {'Python' if package == PYTHON else package} {version} is installed" if version else ""
    message = f"{missing.sentence} {context.label(user).replace('the ', 'The ', 1)} uses it{installed}."
    diagnosis = context.fault(line, rule, (package, user), message, fix, Confidence.HIGH)
    return replace(diagnosis, from_history=True)
