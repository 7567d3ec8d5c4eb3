"""Merges the findings that share a cause, so that one cause is reported once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from envdoctor.model.causes import Cause
from envdoctor.model.findings import MAX_SUBJECTS, SEVERITIES, Evidence, Finding
from envdoctor.model.fixes import Fix, Install, Reinstall, Upgrade
from envdoctor.util.text import unique

MAX_EVIDENCE = 10


def merge_by_cause(findings: Iterable[Finding]) -> list[Finding]:
    """Fold symptoms into their causes, then join the findings that share a cause.

    Among equals, the earlier finding leads: checks that read files run before those that read tables.
    """
    findings = list(findings)
    known = {cause for finding in findings for cause in finding.causes}
    symptoms = [f for f in findings if (known - set(f.causes)).intersection(f.symptom_of)]
    groups = _group([finding for finding in findings if finding not in symptoms])
    folded: list[list[Finding]] = [[] for _ in groups]
    group_of = {cause: index for index, group in enumerate(groups) for f in group for cause in f.causes}
    for symptom in symptoms:
        index = next((group_of[cause] for cause in symptom.symptom_of if cause in group_of), None)
        if index is None:  # its cause is itself only a symptom
            index = next((group_of[cause] for cause in symptom.causes if cause in group_of), None)
        if index is None:
            groups.append([symptom])
            folded.append([])
        else:
            folded[index].append(symptom)
            for cause in symptom.causes:
                group_of.setdefault(cause, index)
    return [_merge(group, its_symptoms) for group, its_symptoms in zip(groups, folded, strict=True)]


def _group(findings: list[Finding]) -> list[list[Finding]]:
    groups: dict[int, list[int]] = {}
    group_of: dict[Cause, int] = {}
    for index, finding in enumerate(findings):
        joined = {group_of[cause] for cause in finding.causes if cause in group_of}
        groups[index] = sorted([index, *(member for home in joined for member in groups.pop(home))])
        group_of.update((cause, index) for member in groups[index] for cause in findings[member].causes)
    return [[findings[member] for member in members] for members in sorted(groups.values())]


def _merge(group: list[Finding], symptoms: list[Finding]) -> Finding:
    if len(group) == 1 and not symptoms:
        return group[0]
    ranked = sorted(group, key=lambda finding: (SEVERITIES.index(finding.severity), finding.declared))
    leader, members = ranked[0], ranked + symptoms
    subjects = unique(subject for finding in ranked for subject in finding.subjects)[:MAX_SUBJECTS]
    touched = unique(name for f in members for name in (*f.affects, *f.subjects) if name not in subjects)
    others = (finding.message for finding in members if finding.message != leader.message)
    evidence = unique([*leader.evidence, *(Evidence("also", message) for message in others)])
    errors = [finding for finding in members if finding.severity == "error"]
    return replace(
        leader,
        severity=min((finding.severity for finding in members), key=SEVERITIES.index),
        subjects=subjects,
        affects=touched,
        evidence=evidence[:MAX_EVIDENCE],
        fix=_best_fix(ranked) or _best_fix(symptoms),
        location=next((finding.location for finding in members if finding.location), None),
        sources=unique(source for finding in members for source in finding.sources),
        causes=unique(cause for finding in members for cause in finding.causes),
        modules=unique(m for f in errors for m in f.modules) if all(f.modules for f in errors) else (),
        unmet=unique(one for finding in members for one in finding.unmet),
        declared=all(finding.declared for finding in members),
    )


def _best_fix(findings: list[Finding]) -> Fix | None:
    """Choose the most exact fix: a requirement's range goes before an upgrade, which may not exist."""

    def rank(finding: Finding) -> int:
        actions = finding.fix.actions if finding.fix else ()
        if finding.declared:  # a copy that no installer manages cannot be installed again
            return 2 if any(isinstance(action, Reinstall) for action in actions) and hidden else 0
        return 3 if actions and all(isinstance(action, Upgrade) for action in actions) and ranged else 1

    hidden = any("PYTHONPATH" in finding.subjects for finding in findings)
    ranged = any(isinstance(one, Install) for finding in findings if finding.fix for one in finding.fix.actions)
    return next((finding.fix for finding in sorted(findings, key=rank) if finding.fix), None)
