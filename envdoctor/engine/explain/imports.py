"""Missing modules and names: who imported what from which package."""

from __future__ import annotations

import difflib
import re

from envdoctor.data.distributions import is_known, is_namespace, is_on_index, known_modules
from envdoctor.data.log_names import looks_local, module_names, platform_substitute
from envdoctor.data.stdlib import standard_library
from envdoctor.engine.explain.calls import matching_releases
from envdoctor.engine.explain.changes import diagnose_change, find_change, no_known_release_has
from envdoctor.engine.explain.context import Diagnosis, LogContext
from envdoctor.engine.explain.owners import PYTHON, is_stdlib
from envdoctor.model.findings import PROJECT, Verdict
from envdoctor.model.fixes import Fix, Install, Reinstall, Upgrade
from envdoctor.model.log import Failure
from envdoctor.util.records import frozen

_NO_MODULE = re.compile(
    r"No module named ['\"]?(?P<module>[\w.]*\w)(?:['\"]; ['\"](?P<file>[\w.]+)['\"] is not a package)?"
)
_NO_NAME = re.compile(
    r"cannot import name ['\"]?(?P<name>\w+)['\"]?"
    r"(?: from (?P<partial>partially initialized module )?['\"]?(?P<module>[\w.]+)['\"]?"
    r"(?: \(most likely[^)]*\))?(?: \((?P<path>.{1,400}?)\)(?:\.|$|\s))?)?"
)
_NO_ATTRIBUTE = re.compile(
    r"(?P<partial>partially initialized )?[Mm]odule ['\"]?(?P<module>[\w.]+)['\"]?(?: from '(?P<path>[^']+)')?"
    r" has no attribute ['\"]?(?P<name>\w+)"
    r"|'module' object has no attribute '(?P<bare>\w+)'"
)
_SUGGESTION = re.compile(r"Did you mean:? '(\w+)'")
_RENAME_HINT = re.compile(r"consider renaming '([^']+)'")
_COMPILED = re.compile(r"_C\b|\b_(?:ext|lib\w*|core|c)$|_(?:cuda|cpp|ext|cext|pybind\w*|umath|imaging|rust)$")
_UNPICKLING = re.compile(r"find_class|pickle\.load|unpickler\.load|torch\.load|joblib\.load")


@frozen
class _Import:
    """A failed import of a module, or a failed lookup of a name in one."""

    context: LogContext
    failure: Failure
    line: int
    module: str
    name: str | None = None
    path: str | None = None  # of the module that was found

    @property
    def importer(self) -> str | None:
        packages = self.context.owners.in_stack(self.failure.frames)
        # A package's `__getattr__` raises on behalf of whoever asked it.
        lazy = self.failure.frames and re.match(r"_+getattr|deprecation_", self.failure.frames[-1].function or "")
        if lazy and len(packages) > 1 and packages[0] == self.provider:
            return packages[1]
        return packages[0] if packages else None

    @property
    def provider(self) -> str:
        return PYTHON if is_stdlib(self.module) else self.context.owners.of_module(self.module)

    @property
    def what(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def rule(self) -> str:
        return "missing-name" if self.name else "missing-module"

    @property
    def by_project(self) -> bool:
        return self.importer in (PROJECT, None)

    def fault(self, rule: str, subjects: tuple[str | None, ...], message: str, fix: Fix) -> Diagnosis:
        return self.context.fault(self.line, rule, subjects, message, fix, paths=(self.path or "",))

    def from_history(self) -> Diagnosis | None:
        change = find_change(self.context, self.provider, self.what, module=not self.name)
        return diagnose_change(self.context, self.line, self.rule, self.importer, change) if change else None

    def not_environment(self, conclusion: str) -> Diagnosis:
        return Diagnosis("not-environment", self.line, conclusion=conclusion)


def diagnose_import(context: LogContext, failure: Failure) -> Diagnosis | None:
    """Read every line of the message: wrappers, such as transformers' lazy imports, quote the real error in theirs."""
    code = next((frame.code for frame in reversed(failure.frames) if frame.code), "")
    for line in range(failure.line, failure.end):
        text = context.log.lines[line]
        if found := _NO_MODULE.search(text):
            wanted = _Import(context, failure, line, found["module"])
            return _not_a_package(wanted, found["file"]) if found["file"] else _missing_module(wanted)
        if found := _NO_NAME.search(text) or _NO_ATTRIBUTE.search(text):
            name = found["name"] or found["bare"]
            module = found["module"] or _module_in(code, name)
            hint = _RENAME_HINT.search(text)
            path = (hint[1] if hint else found["path"] or "").replace("\\", "/") or None
            if module:
                return _missing_name(_Import(context, failure, line, module, name, path), bool(found["partial"]))
    return None


def _module_in(code: str, name: str) -> str | None:
    """Return the module from the line of source, since old Pythons do not name it in the error."""
    found = re.search(rf"from (\w[\w.]*) import|(?<![\w.])(\w[\w.]*)\.{name}\b", code)
    module = found and (found[1] or found[2])
    return module_names().aliases.get(module, module) if module else None


def _missing_module(wanted: _Import) -> Diagnosis | None:
    if diagnosis := _missing_from_python(wanted):
        return diagnosis
    top, label = wanted.module.partition(".")[0], wanted.context.label
    if not is_known(wanted.module) and (diagnosis := _projects_own(wanted)):
        return diagnosis
    if wanted.provider == wanted.importer or (top != wanted.module and _COMPILED.search(wanted.module)):
        return _incomplete(wanted)
    if top != wanted.module and not is_namespace(top):
        return wanted.from_history() or _mismatch(wanted)
    provider = wanted.context.owners.of_module("google.protobuf") if wanted.module == "google" else wanted.provider
    if wanted.by_project and not is_known(wanted.module) and _COMPILED.search(wanted.module):
        fix = Fix("Build the project's extensions with this Python, and import them by their full names.")
        return wanted.fault(
            "missing-module",
            (PROJECT, PYTHON),
            f"The compiled module {wanted.module} is not built for this Python.",
            fix,
        )
    if wanted.module == "pkg_resources":
        fix = Fix("Install setuptools<81, which still has pkg_resources.", (Install("setuptools", "<81"),))
    elif wanted.context.snapshot.has(provider):
        fix = Fix(f"{label(provider)} is listed: run the Python that it was installed for, or reinstall it.")
    elif other := platform_substitute(provider, wanted.context.machine.os):
        fix = Fix(f"{provider} has no build for this operating system. {other}")
    elif is_known(wanted.module) and not is_on_index(provider):
        fix = Fix(f"Install {provider} as its own documentation says: the index does not have it under that name.")
    elif is_known(wanted.module):
        fix = Fix(f"Install {provider} for the Python that runs the program.", (Install(provider),))
    else:
        fix = Fix(f"Install, or build, the package that provides {top}, for the Python that runs the program.")
    message = f"{label(wanted.importer)} imports {wanted.module}, which this Python cannot find."
    return wanted.fault("missing-module", (provider, wanted.importer), message, fix)


def _missing_from_python(wanted: _Import) -> Diagnosis | None:
    stdlib, top = standard_library(), wanted.module.partition(".")[0]
    who = wanted.context.label(wanted.importer)
    backport = stdlib.backports.get(top)
    removed = stdlib.removed.get(top)
    if removed or backport:
        message = f"{who} imports {wanted.module}, which was removed in Python {removed or '3.13'}."
        fix = (
            Fix(f"Install {backport}, which provides it.", (Install(backport),))
            if backport
            else _newer_importer(wanted)
        )
        return wanted.fault("missing-module", (wanted.importer, PYTHON, backport), message, fix)
    if added := stdlib.added.get(wanted.module):
        message, fix = (
            f"{who} imports {wanted.module}, which was added in Python {added}.",
            Fix(f"Use Python {added} or later."),
        )
    elif top in stdlib.posix_only:
        message, fix = (f"{who} imports {top}, which Python lacks on Windows.", Fix("Run it on Linux, as under WSL."))
    elif top in stdlib.optional:
        fix = Fix("Use a complete Python (uv's or conda's), or rebuild this one with the library's headers installed.")
        if "tkinter" in top:
            tk = {"windows": "the tcl/tk option of Python's installer", "macos": "Homebrew's python-tk"}
            where = tk.get(wanted.context.machine.os or "", "the system package python3-tk")
            fix = Fix(f"Install {where}, or use a complete Python (uv's or conda's).")
        return wanted.fault("broken-interpreter", (PYTHON,), f"This Python lacks its standard module {top}.", fix)
    else:
        return None
    return wanted.fault("missing-module", (PYTHON, wanted.importer), message, fix)


def _projects_own(wanted: _Import) -> Diagnosis | None:
    """Recognise a typo, or a script that was started from the wrong folder. No install fixes those."""
    top, frames = wanted.module.partition(".")[0], wanted.failure.frames
    if looks_local(top) and any(_UNPICKLING.search(f"{f.function} {f.code}") for f in frames):
        return wanted.not_environment(
            f"The file was saved by code with a module {top}: put that code on the import path."
        )
    if not wanted.by_project and not looks_local(top):
        return None
    # Other packages are often named like a well-known one with a letter added: torchx, jaxx.
    meant = (name for name in known_modules() if len(name) > 4 and not top.startswith(name) and _is_typo(top, name))
    if wanted.by_project and (name := next(meant, None)):
        verdict: Verdict = "not-environment" if len(name) > 5 else "unknown"
        return Diagnosis(verdict, wanted.line, conclusion=f"{top} looks like a misspelling of {name}.")
    ours = [frame.path for frame in frames if wanted.context.owners.of_frame(frame) == PROJECT]
    if _COMPILED.search(wanted.module) or not (looks_local(top) or any(f"/{top}/" in f"/{path}" for path in ours)):
        return None
    conclusion = (
        f"{wanted.module} looks like the project's own module. Check that its file exists, and start the "
        "program from the project's root or install the project with 'pip install -e .'."
    )
    return Diagnosis("unknown", wanted.line, conclusion=conclusion)


def _not_a_package(wanted: _Import, file: str) -> Diagnosis | None:
    if "." in file:  # a package's submodule that used to be a folder
        return wanted.from_history() or _mismatch(wanted)
    return _shadowed(wanted) if is_known(file) or not wanted.by_project else _projects_own(wanted)


def _missing_name(wanted: _Import, partial: bool) -> Diagnosis | None:
    top = wanted.module.partition(".")[0]
    well_known = is_known(wanted.module) or is_stdlib(wanted.module)
    if _found_in_project(wanted):
        inside = wanted.by_project and top != wanted.module and wanted.path  # a checkout's own modules
        if (well_known and not inside) or not wanted.by_project:
            return _shadowed(wanted)
        problem = "imports itself in a circle" if partial else f"has no {wanted.name}"
        return wanted.not_environment(f"The project's own module {wanted.module} {problem}.")
    is_own = partial or wanted.provider == wanted.importer or wanted.path == "unknown location"
    if not is_own and (diagnosis := wanted.from_history()):
        return diagnosis
    suggestion = _SUGGESTION.search(wanted.context.log.lines[wanted.line])
    if wanted.by_project and suggestion and wanted.name and _is_typo(wanted.name, suggestion[1]):
        return wanted.not_environment(f"{wanted.name} looks like a misspelling of {suggestion[1]}.")
    if wanted.by_project and not well_known and not wanted.path and (looks_local(top) or top.startswith("__")):
        return None
    if wanted.provider == PYTHON:
        return _other_python(wanted)
    if wanted.path == "unknown location":
        message = f"{top} was found only as a folder without its code: its files are gone, or a folder hides it."
        fix = Fix(
            f"Rename any folder {top} beside the script; else reinstall {wanted.provider}.",
            (Reinstall(wanted.provider),),
        )
        return wanted.fault("files-missing", (wanted.provider, PROJECT), message, fix)
    return _incomplete(wanted) if partial or wanted.provider == wanted.importer else _mismatch(wanted)


def _found_in_project(wanted: _Import) -> bool:
    owners, top = wanted.context.owners, wanted.module.partition(".")[0]
    if wanted.path and wanted.path != "unknown location":
        return owners.of_path(wanted.path) == PROJECT
    own = (frame.path for frame in wanted.failure.frames if owners.of_frame(frame) == PROJECT)
    return any(f"/{path}".endswith((f"/{top}.py", f"/{top}/__init__.py")) for path in own)


def _is_typo(name: str, meant: str) -> bool:
    """Return whether two names differ by one letter or one swap.

    Python also suggests the new name of one that a release has renamed: `bool_` for `bool`, `simpson` for `simps`.
    """
    if name.lower().strip("_") == meant.lower().strip("_") or name.rstrip("0123456789") == meant.rstrip("0123456789"):
        return False
    edits = [one for one in difflib.SequenceMatcher(None, name, meant).get_opcodes() if one[0] != "equal"]
    changed = sum(max(end - start, other_end - other) for _, start, end, other, other_end in edits)
    return changed == 1 or sorted(name) == sorted(meant)


def _shadowed(wanted: _Import) -> Diagnosis:
    top = wanted.module.partition(".")[0]
    place = wanted.path or f"A file {top}.py"
    message = f"{place} is imported in place of the {'standard' if wanted.provider == PYTHON else 'installed'} {top}."
    fix = Fix(f"Rename it, or remove its folder from PYTHONPATH, so that the real {top} is found.")
    return wanted.fault("shadowed-package", (PROJECT, wanted.provider, "PYTHONPATH"), message, fix)


def _other_python(wanted: _Import) -> Diagnosis | None:
    if wanted.by_project and wanted.module not in standard_library().changing:
        return None  # as likely a mistake, like `datetime.now()`
    message = f"{wanted.context.label(wanted.importer)} needs {wanted.what}, which this version of Python lacks."
    return wanted.fault(wanted.rule, (wanted.importer, PYTHON), message, _newer_importer(wanted))


def _newer_importer(wanted: _Import) -> Fix:
    if wanted.importer is None or wanted.by_project:
        return Fix("Use the version of Python that the code was written for, or port the code.")
    return Fix(f"Upgrade {wanted.importer}, or use a version of Python that it supports.", (Upgrade(wanted.importer),))


def _incomplete(wanted: _Import) -> Diagnosis:
    """Diagnose a package that fails to import its own modules or names."""
    name, label = wanted.provider, wanted.context.label(wanted.provider)
    if wanted.context.log.notebook and not _COMPILED.search(wanted.module):
        message = f"{label} cannot import its own {wanted.what}. It was probably upgraded while the kernel was running."
        fix = Fix(f"Restart the notebook's kernel. If the error stays, reinstall {name}.")
        return wanted.fault("stale-kernel", (name,), message, fix)
    if _COMPILED.search(wanted.module) and not wanted.name:
        message = f"{label} lacks its compiled module {wanted.module}: it was not built, or for another Python."
        fix = Fix(f"Reinstall {name} with this Python, and do not run from its source folder.", (Reinstall(name),))
        return wanted.fault("files-missing", (name, PYTHON), message, fix)
    message = f"{label} cannot import its own {wanted.what}: files are missing, or two versions are mixed."
    fix = Fix(f"Reinstall {name}.", (Reinstall(name),))
    callers = [
        package for package in wanted.context.owners.in_stack(wanted.failure.frames) if package not in (name, PROJECT)
    ]
    return wanted.fault("files-overwritten" if wanted.name else "files-missing", (name, *callers[:1]), message, fix)


def _mismatch(wanted: _Import) -> Diagnosis:
    """Diagnose a name that the installed release lacks, if the release history does not say which has it."""
    importer, provider, label = wanted.importer, wanted.provider, wanted.context.label
    message = f"{label(importer)} needs {wanted.what}, which the installed {label(provider)} does not have."
    if not wanted.by_project:
        return wanted.fault(wanted.rule, (importer, provider), message, matching_releases(importer, provider))
    if importer == PROJECT and no_known_release_has(provider, wanted.what):
        fix = Fix(f"Check the spelling of {wanted.what}. If it is right, install a later {provider}.")
        message += " No known release has it, so it may be a typo."
        return wanted.context.suspicion(wanted.line, wanted.rule, (provider, importer), message, fix)
    fix = Fix(f"Install the version of {provider} that the code was written for, or update the code.")
    return wanted.fault(wanted.rule, (provider, importer), message, fix)
