"""Runs the TOML rules. Each test is true, false or unknown (`None`)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from envdoctor.engine.frameworks.provenance import is_prerelease, is_vendored
from envdoctor.engine.rules.rule import PLACEHOLDER, Condition, Rule
from envdoctor.model.causes import pair_cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix, Install, Remove
from envdoctor.model.packages import Package
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.markers import any_true
from envdoctor.specs.versions import normalize, numbers, satisfies

_FACT_NAMES = {"python": "Python", "driver": "the driver", "gpu": "a GPU's compute capability"}


def run_rules(snapshot: Snapshot, rules: Iterable[Rule]) -> list[Finding]:
    return [finding for rule in rules if (finding := apply_rule(rule, snapshot))]


def apply_rule(rule: Rule, snapshot: Snapshot) -> Finding | None:
    if not all(holds(test, snapshot) for test in rule.when):
        return None
    exceptions = [(test, holds(test, snapshot)) for test in rule.unless]
    if any(truth for _, truth in exceptions):
        return None
    matched = [(test, package) for test in rule.when if (package := _matching_package(test, snapshot))]
    # Where a test lists several names of one project, the rule's first stands for the installed one.
    aliases = {test.names[0]: package.key for test, package in matched}
    unusual = [package.label for test, package in matched if _is_outside_rule(package, test)]
    severity = rule.severity or "note"
    subjects = tuple(aliases.get(subject, subject) for subject in rule.subjects)
    return Finding(
        rule.id,
        "warning" if unusual and severity == "error" else severity,
        subjects,
        _fill(rule.message, snapshot, aliases),
        evidence=(
            *(Evidence("assumes", _negated(describe(test))) for test, truth in exceptions if truth is None),
            *(Evidence("unsure", f"{label} is not an ordinary release, and may differ") for label in unusual),
        ),
        fix=_with_history(rule.fix and _fill_fix(rule.fix, snapshot, aliases), matched, snapshot),
        causes=tuple(pair_cause(subjects[0], other) for other in subjects[1:]),
        modules=rule.modules,
    )


def holds(test: Condition, snapshot: Snapshot) -> bool | None:
    system = snapshot.system
    if test.fact == "package":
        found = any_true(_package_fits(name, test, snapshot) for name in test.names)
        return found if test.installed or found is None else not found
    if test.version is not None:
        versions = _versions(test.fact, snapshot)
        return None if versions is None else any_true(satisfies(version, test.version) for version in versions)
    if test.fact == "examined":
        binaries = snapshot.native is not None and system.os == "linux"
        return any(binaries if name == "binaries" else snapshot.imports is not None for name in test.names)
    if test.fact == "variable":
        return any_true(_variable_fits(name, test, snapshot) for name in test.names)
    value = system.os if test.fact == "os" else system.machine
    return None if value is None else value in test.names


def describe(test: Condition) -> str:
    names = " or ".join(test.names)
    if test.fact == "package":
        manager = f" by {test.manager}" if test.manager else ""
        versions = f" {test.version}" if test.version else ""
        versions += f" without {test.lacks}" if test.lacks else ""
        return f"{names}{versions} is {'' if test.installed else 'not '}installed{manager}"
    if test.version is not None:
        return f"{_FACT_NAMES[test.fact]} is {test.version}"
    if test.fact == "variable":
        return f"{names} is {' or '.join(test.values) or 'set'}"
    return f"the {names} were examined" if test.fact == "examined" else f"the {test.fact} is {names}"


def _negated(claim: str) -> str:
    return re.sub(r" (is|were) (not )?", lambda found: f" {found[1]} {'' if found[2] else 'not '}", claim, count=1)


def _package_fits(name: str, test: Condition, snapshot: Snapshot) -> bool | None:
    package = snapshot.package(name)
    if package is None:
        return snapshot.has(name)
    if test.manager and package.manager != test.manager:
        return False
    fits = satisfies(package.python_version, test.version) if test.version else True
    if not (fits and test.lacks):
        return fits
    from envdoctor.data.history import series_lacks  # few checks need it

    return series_lacks(package.key, package.python_version, test.lacks)


def _matching_package(test: Condition, snapshot: Snapshot) -> Package | None:
    if test.fact != "package":
        return None
    return next((snapshot.package(name) for name in test.names if _package_fits(name, test, snapshot)), None)


def _variable_fits(name: str, test: Condition, snapshot: Snapshot) -> bool | None:
    value = snapshot.system.variable(name)
    if value is None:  # a paste shows only some variables
        return False if snapshot.origin in ("live", "image") else None
    return not test.values or value in test.values


def _versions(fact: str, snapshot: Snapshot) -> list[str | None] | None:
    """Return the leading numbers of a fact's versions: those of a driver or of Python need not follow PEP 440."""
    if fact == "gpu":
        devices = snapshot.gpu.devices
        return None if devices is None else [device.capability for device in devices if device.vendor == "nvidia"]
    text = snapshot.interpreter.version if fact == "python" else snapshot.gpu.driver_version
    return [".".join(map(str, numbers(text)))]


def _is_outside_rule(package: Package, test: Condition) -> bool:
    """Whether this is a pre-release or vendor build that the rule's range does not mention."""
    version = package.python_version
    if not (test.version or test.lacks) or "+" in (test.version or ""):
        return False
    invited = re.search(r"\d\.?(a|b|rc|dev)", test.version or "")
    return is_vendored(version, package) or (is_prerelease(version) and not invited)


def _fill(template: str, snapshot: Snapshot, aliases: Mapping[str, str]) -> str:
    facts = {
        "python": snapshot.interpreter.version,
        "driver": snapshot.gpu.driver_version,
        "gpu": ", ".join(dict.fromkeys(d.name or d.capability or d.gfx or "?" for d in snapshot.gpu.devices or ())),
    }

    def value(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        name = normalize(found[1])
        return facts.get(name) or snapshot.version(aliases.get(name, name)) or "(version unknown)"

    return re.sub(PLACEHOLDER, value, template)


def _with_history(fix: Fix | None, matched: list[tuple[Condition, Package]], snapshot: Snapshot) -> Fix | None:
    """Return the fix, led by the releases that have the name of a `lacks` test."""
    from envdoctor.data.history import missing_name

    for package, name in [(package, test.lacks) for test, package in matched if test.lacks]:
        missing = missing_name(package.key, package.python_version, name, python=snapshot.interpreter.version)
        if missing and (missing.fix.actions or fix is None):
            others = (*([fix] if fix else ()), *missing.fix.alternatives)
            summary = f"Install {package.key}{missing.specifier}." if missing.specifier else missing.fix.summary
            return Fix(f"{missing.sentence} {summary}", missing.fix.actions, others)
    return fix


def _fill_fix(fix: Fix, snapshot: Snapshot, aliases: Mapping[str, str]) -> Fix:
    return Fix(
        _fill(fix.summary, snapshot, aliases),
        tuple(
            replace(action, package=aliases.get(action.package, action.package))
            if isinstance(action, Install | Remove)
            else action
            for action in fix.actions
        ),
        tuple(_fill_fix(other, snapshot, aliases) for other in fix.alternatives),
    )
