"""Applies a row of the table to a value: its patterns, and then its judge."""

from __future__ import annotations

import re
from collections.abc import Callable

from envdoctor.probes.variables import frameworks, machine, values
from envdoctor.probes.variables.setting import Refusal, Setting

JUDGES: dict[str, Callable[[Setting], Refusal | None]] = {
    function.__name__: function for module in (frameworks, machine, values) for function in module.JUDGES
}


def judge(setting: Setting) -> Refusal | None:
    row = setting.row
    if row.file and not setting.find(row.file):
        return None
    refusal = _by_pattern(setting) or _by_requirement(setting) or (JUDGES[row.judge](setting) if row.judge else None)
    # Last, since the file may be a large binary.
    for pattern, wanted in ((row.has, True), (row.lacks, False)):
        if refusal and pattern and setting.contains(row.file or "", re.compile(pattern.encode())) is not wanted:
            return None
    return refusal


def _by_pattern(setting: Setting) -> Refusal | None:
    row = setting.row
    if row.accepts is not None and not re.fullmatch(row.accepts, setting.value, re.DOTALL):
        return setting.takes(row.expects or "")
    found = re.search(row.choices, setting.text) if row.choices else None
    choices = re.findall(r"""["']([^"']+)["']""", found[1]) if found else []
    return None if row.any_case and setting.value.lower() in choices else setting.one_of(choices)


def _by_requirement(setting: Setting) -> Refusal | None:
    for pattern, (modules, *distribution) in setting.row.requires.items():
        if re.fullmatch(pattern, setting.value) and not any(map(setting.has_module, modules.split("|"))):
            problem = f"{setting.reader} then needs {modules.partition('|')[0]}, which is not installed"
            return Refusal(problem, install=next(iter(distribution), None))
    return None
