"""Compares environments: each against one baseline, so that the time is linear in their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace

from envdoctor.data.frameworks import is_core
from envdoctor.model.comparison import SECTIONS, Change, Comparison, Difference, Section
from envdoctor.model.findings import Finding
from envdoctor.model.report import Report
from envdoctor.share.compare.facts import ABSENT, UNKNOWN, Family, Key, Value, complete_families, facts_of, has_files
from envdoctor.specs.versions import parse_version
from envdoctor.util.records import frozen

_PACKAGES = ("pip", "conda")

FindingKey = tuple[str, str, tuple[str, ...]]


@frozen
class Profile:
    """The part of a report that is compared. Equal profiles stand for equal environments."""

    facts: frozenset[tuple[Key, Value]]
    complete: frozenset[Family]
    finding_keys: frozenset[FindingKey]
    examined: bool  # from its files, and not from a listing
    findings: tuple[Finding, ...] = field(compare=False)  # their words name paths
    frameworks: frozenset[str] = field(compare=False)


def profile_of(report: Report) -> Profile:
    snapshot = report.snapshot
    return Profile(
        facts=frozenset(facts_of(snapshot).items()),
        complete=complete_families(snapshot),
        finding_keys=frozenset(map(_finding_key, report.findings)),
        examined=has_files(snapshot),
        findings=report.findings,
        frameworks=frozenset(build.package for build in snapshot.builds),
    )


def compare(targets: Iterable[tuple[str, Profile]]) -> Comparison:
    groups: dict[Profile, list[str]] = {}
    for name, profile in targets:
        groups.setdefault(profile, []).append(name)
    ranked = sorted(groups, key=lambda profile: -len(groups[profile]))
    baseline = _consensus(ranked, [len(groups[profile]) for profile in ranked])
    same = list(groups[ranked[0]])
    odd: dict[object, tuple[Difference, list[str]]] = {}
    one_sided: set[str] = set()
    incomparable: list[str] = []
    for profile in ranked[1:]:
        difference = _difference(baseline, profile)
        one_sided |= _unlisted(baseline, profile).keys() - {change.name for change in difference.changes}
        if _known(baseline).isdisjoint(_known(profile)):
            incomparable += groups[profile]
        way = (difference.changes, *(tuple(map(_finding_key, f)) for f in (difference.added, difference.removed)))
        names = odd.setdefault(way, (difference, []))[1] if any(way) else same
        names += groups[profile] if any(way) or groups[profile][0] not in incomparable else ()
    differences = [replace(difference, targets=tuple(names)) for difference, names in odd.values()]
    differences.sort(key=lambda item: (not _has_problems(item), len(item.targets)))
    return Comparison(
        tuple(same), tuple(differences), _not_compared(ranked), tuple(sorted(one_sided)), tuple(incomparable)
    )


def _known(profile: Profile) -> set[tuple[Section, str]]:
    return {(key.section, key.name) for key, value in profile.facts if value != UNKNOWN}


def _unlisted(old: Profile, new: Profile) -> dict[str, Change]:
    """The packages that one side lists, and of which the other, being a partial listing, says nothing."""
    changes = {}
    for side, (one, other) in enumerate(((old, new), (new, old))):
        theirs = {key.name: value for key, value in other.facts if key.family in _PACKAGES}
        if other.complete.intersection(_PACKAGES) or not any(value.items for value in theirs.values()):
            continue
        for key, value in sorted(one.facts, key=lambda fact: _key_order(fact[0])):
            if key.family in _PACKAGES and value.items and key.name not in theirs:
                before, after = (None, _text(value, set())) if side else (_text(value, set()), None)
                changes[key.name] = Change("packages", key.name, before, after, key.subject, unlisted=True)
    return changes


def _finding_key(finding: Finding) -> FindingKey:
    return finding.rule, finding.severity, finding.subjects


def _has_problems(difference: Difference) -> bool:
    return any(finding.at_least("warning") for finding in (*difference.added, *difference.removed))


def _consensus(ranked: Sequence[Profile], sizes: Sequence[int]) -> Profile:
    """Return the largest group's profile, with what it does not know filled in from most of the others."""
    leader = ranked[0]
    facts = dict(leader.facts)
    votes: dict[Key, Counter[Value]] = {}
    for profile, size in zip(ranked[1:], sizes[1:], strict=True):
        for key, value in profile.facts - leader.facts:
            if value != UNKNOWN and _look_up(facts, leader, key) == UNKNOWN:
                votes.setdefault(key, Counter())[value] += size
    facts.update((key, counts.most_common(1)[0][0]) for key, counts in votes.items())
    return replace(leader, facts=frozenset(facts.items()) if len(ranked) > 2 else leader.facts)


def _look_up(facts: dict[Key, Value], profile: Profile, key: Key) -> Value:
    return facts.get(key, ABSENT if key.family in profile.complete else UNKNOWN)


def _difference(old: Profile, new: Profile) -> Difference:
    changes = list(_changes(old, new))
    changed = {change.subject for change in changes}
    if not (old.complete | new.complete).intersection(_PACKAGES):  # two freezes, or two requirements files
        changes += _unlisted(old, new).values()

    def only_in(one: Profile, other: Profile) -> tuple[Finding, ...]:
        lacking = (finding for finding in one.findings if _finding_key(finding) not in other.finding_keys)
        return tuple(f for f in lacking if changed.intersection(f.subjects) or _would_show(f, other))

    added, removed = only_in(new, old), only_in(old, new)
    blamed = {subject for finding in (*added, *removed) for subject in finding.subjects}
    changes.sort(key=lambda change: (SECTIONS.index(change.section), change.subject not in blamed))
    return Difference((), added, removed, tuple(changes))


def _would_show(finding: Finding, profile: Profile) -> bool:
    """Whether enough is known of an environment to say that it does not have this finding."""
    unknown = {"driver", "gpu"} - {key.section for key, _ in profile.facts}
    return profile.examined and not unknown.intersection(finding.subjects)


def _changes(old: Profile, new: Profile) -> Iterator[Change]:
    before, after = dict(old.facts), dict(new.facts)
    keys = sorted({key for key, _ in old.facts ^ new.facts}, key=_key_order)
    told = set()
    for key in keys:
        was, now = _look_up(before, old, key), _look_up(after, new, key)
        if _agree(was, now) or (key.section, key.name) in told:
            continue
        told.add((key.section, key.name))
        was, now = _or_pip_version(was, before, key), _or_pip_version(now, after, key)
        name = key.subject or ""
        is_framework = key.section == "packages" and (
            name in old.frameworks | new.frameworks or is_core(name, or_part=True)
        )
        shared = set(was.items) & set(now.items) if was.kind == "set" else set()
        section = "frameworks" if is_framework else key.section
        yield Change(section, key.name, _text(was, shared), _text(now, shared), key.subject)


def _or_pip_version(value: Value, facts: dict[Key, Value], key: Key) -> Value:
    """A package that conda did not install is not absent if pip did."""
    pips = facts.get(key._replace(family="pip"), ABSENT) if key.family == "conda" else ABSENT
    return value if value.items else Value(tuple(f"{version} by pip".strip() for version in pips.items))


def _key_order(key: Key) -> tuple[bool, str, str, str]:
    """Versions lead. Of a package's two facts conda's comes first, which also tells the build."""
    return key.name != "version", key.name.lower(), key.family, key.section


def _agree(one: Value, other: Value) -> bool:
    if UNKNOWN in (one, other) or one.items == other.items:
        return True
    if (one.kind == "choice") != (other.kind == "choice"):
        choice, chosen = (one, other) if one.kind == "choice" else (other, one)
        return not chosen.items or any(_agree(Value((item,)), chosen) for item in choice.items)
    if len(one.items) != 1 or len(other.items) != 1:
        return False
    short, long = sorted((one, other), key=lambda value: len(value.items[0]))
    start, whole = short.items[0], long.items[0]
    if short.kind == "rough" and whole.startswith(start):
        return not start or whole[len(start)] in ". -"
    return parse_version(start) is not None and parse_version(start) == parse_version(whole)


def _text(value: Value, shared: set[str]) -> str | None:
    return ", ".join(item or "some version" for item in value.items if item not in shared) or None


def _not_compared(profiles: Sequence[Profile]) -> tuple[Section, ...]:
    known = [
        {key.section for key, value in profile.facts if value != UNKNOWN} | {*profile.complete} for profile in profiles
    ]
    return tuple(
        section
        for section in SECTIONS
        if section != "frameworks" and 0 < sum(section in sections for sections in known) < len(known)
    )
