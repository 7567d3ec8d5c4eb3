"""Loads that fail: the severity of each, and merging those that have one cause."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.engine.checks.native.files import damaged_binary, foreign_binary
from envdoctor.engine.checks.native.missing import missing_library
from envdoctor.engine.checks.native.shadowing import shadowed_library, soname_clash
from envdoctor.engine.checks.native.symbols import symbol_version, undefined_symbol
from envdoctor.engine.checks.native.windows import old_runtime
from envdoctor.model.causes import Cause, files_cause, shadowing_library_cause
from envdoctor.model.findings import PROJECT, SEVERITIES, Evidence, Finding
from envdoctor.model.native import LATE_REASONS, PYTHON, LoadFault
from envdoctor.model.snapshot import Snapshot
from envdoctor.util.text import listed, unique

_DIAGNOSES = {
    "missing-library": missing_library,
    "undefined-symbol": undefined_symbol,
    "symbol-version": symbol_version,
    "foreign-binary": foreign_binary,
    "damaged-binary": damaged_binary,
}
_WINDOWS_ERRORS = {
    "missing-library": (126, "The specified module could not be found"),
    "undefined-symbol": (127, "The specified procedure could not be found"),
    "symbol-version": (1114, "A dynamic link library (DLL) initialization routine failed"),
    "foreign-binary": (193, "%1 is not a valid Win32 application"),
    "damaged-binary": (193, "%1 is not a valid Win32 application"),
}


def native_loads(snapshot: Snapshot) -> Iterator[Finding]:
    groups: dict[object, list[tuple[Finding, LoadFault]]] = {}
    for fault in snapshot.native.faults if snapshot.native else ():
        finding = diagnose(snapshot, fault)
        groups.setdefault((finding.rule, finding.causes[:1] or fault), []).append((finding, fault))
    for group in groups.values():
        yield _merge(snapshot, sorted(group, key=lambda pair: SEVERITIES.index(pair[0].severity)))


def diagnose(snapshot: Snapshot, fault: LoadFault) -> Finding:
    """Return the fault's finding. It is an error whenever a root always imports the module."""
    if fault.variable:
        finding = shadowed_library(snapshot, fault)
    elif fault.imported_first and fault.shadowing_library:
        finding = soname_clash(snapshot, fault)
    elif fault.reason in ("old-runtime", "old-runtime-later"):
        finding = old_runtime(snapshot, fault)
    else:
        finding = _DIAGNOSES[fault.kind](snapshot, fault)
    finding = replace(finding, evidence=(*_error_evidence(snapshot, fault), *finding.evidence))
    if fault.unseen and finding.severity != "error":  # the library may be where it could not be looked for
        needed = fault.reach == "certain" or _is_needed(fault)
        return replace(finding, severity="warning" if needed else "note")
    if fault.reach == "certain":
        return replace(finding, severity="error")
    if finding.severity == "note" and _is_needed(fault):
        return replace(finding, severity="warning")
    return finding


def _error_evidence(snapshot: Snapshot, fault: LoadFault) -> tuple[Evidence, ...]:
    """Return the text that the user will see on Windows or macOS. On Linux the message has the loader's words."""
    if fault.reason in (*LATE_REASONS, "other-tag"):
        return ()
    text = {"windows": _on_windows, "macos": _on_macos}.get(snapshot.system.os or "", lambda _: None)(fault)
    return (Evidence("error", text),) if text else ()


def _on_windows(fault: LoadFault) -> str:
    other_python = fault.kind == "foreign-binary" and (fault.detail or "").startswith("Python")
    number, text = _WINDOWS_ERRORS["missing-library" if other_python else fault.kind]
    if fault.kind == "undefined-symbol" and (fault.detail or "").startswith("#"):
        number, text = 182, "The operating system cannot run %1"
    if fault.via_ctypes:
        return f"[WinError {number}] {text}"
    return f"DLL load failed while importing {fault.module.rpartition('.')[2]}: {text}"


def _on_macos(fault: LoadFault) -> str | None:
    if fault.kind == "undefined-symbol":
        return (
            f"Symbol not found: _{fault.detail}"
            if fault.library
            else f"symbol not found in flat namespace '_{fault.detail}'"
        )
    if fault.library:
        return f"Library not loaded: {fault.library}"
    return "mach-o file, but is an incompatible architecture" if fault.detail in ("x86_64", "arm64", "i386") else None


def _is_needed(fault: LoadFault) -> bool:
    """Whether the module is essential to its package, although no root always imports it."""
    if fault.package == PYTHON:
        return any(re.fullmatch("_ssl|_hashlib|_ctypes|zlib|_sqlite3", module) for module in fault.modules)
    return fault.all_extensions_fail or (fault.package == PROJECT and fault.reason != "other-tag")


def _merge(snapshot: Snapshot, group: list[tuple[Finding, LoadFault]]) -> Finding:
    """Merge into the most severe finding, without raising the others' severity."""
    lead = group[0][0]
    peers = [(finding, fault) for finding, fault in group if finding.severity == lead.severity]
    faults = [fault for _, fault in peers]
    touched = (name for fault in faults for name in (fault.package, *fault.affects))
    modules = unique(module for fault in faults for module in fault.modules or (fault.module,))
    # Importing the module that uses ctypes, or one module alone, would prove nothing.
    provable = not any(
        fault.via_ctypes or fault.imported_first or fault.reason in LATE_REASONS or fault.module == PYTHON
        for fault in faults
    )
    failing = (Evidence("modules", listed(modules)),) if len(modules) > 1 else ()
    return replace(
        lead,
        evidence=(*lead.evidence, *failing),
        affects=unique(name for name in touched if name not in lead.subjects),
        causes=unique(cause for finding, _ in peers for cause in finding.causes),
        symptom_of=unique((*lead.symptom_of, *_underlying_causes(snapshot, group[0][1]))),
        modules=modules if provable else (),
    )


def _underlying_causes(snapshot: Snapshot, fault: LoadFault) -> Iterator[Cause]:
    """Yield the causes that replaced one of the two files; fixing those comes first."""
    for file in () if fault.variable else (fault.provider, fault.file):
        if file and file.via in (
            "LD_LIBRARY_PATH",
            "LD_PRELOAD",
            "DYLD_LIBRARY_PATH",
        ):  # it would fail without them too, but otherwise
            yield shadowing_library_cause(file.path)
    owners = () if fault.variable else (fault.provider and fault.provider.owner, fault.file.owner)
    for damage in snapshot.files or ():
        if damage.kind in ("overwritten", "installed-twice") and {damage.package, damage.other} & {*owners} - {None}:
            yield files_cause(damage.package)
