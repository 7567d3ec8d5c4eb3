"""Reads one of the user's scripts or notebooks."""

from __future__ import annotations

import posixpath
import re

from envdoctor.data.distributions import import_name
from envdoctor.pyanalysis.analysis import ImportAnalysis, Script
from envdoctor.pyanalysis.notebooks import Notebook, read_notebook
from envdoctor.pyanalysis.scan.top_level import MAX_SOURCE
from envdoctor.skips import skip
from envdoctor.specs.versions import normalize
from envdoctor.util.text import listed

MAX_NOTEBOOK = 512 * 1024 * 1024  # outputs make notebooks large
# pip starts a console script with `#!/bin/sh` where the path of its Python is too long for a `#!` line.
_SHELL_SCRIPT = re.compile(rb"#!.*\b(?:ba|z|da|k|t?c)?sh\b.*\n(?!'''exec')")


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read_script(analysis: ImportAnalysis, label: str, path: str, *, essential: bool) -> Script:
    """Raises `ValueError` with the reason if the file cannot be examined."""
    runtime = analysis.imports.runtime
    limit = MAX_NOTEBOOK if is_notebook(path) else MAX_SOURCE
    try:
        source = runtime.view.read(path, limit)
    except OSError as error:
        raise ValueError(error.strerror or "it cannot be read") from None
    if len(source) >= limit:
        raise ValueError(f"it is larger than {limit >> 20} MB")
    folder, search_path = posixpath.dirname(path), runtime.path
    if is_notebook(path):
        try:
            notebook = read_notebook(source)
        except ValueError as error:
            raise ValueError(f"not a Python notebook: {error}") from None
        if len(notebook.source) >= MAX_SOURCE:
            raise ValueError(f"its code is larger than {MAX_SOURCE >> 20} MB")
        _note_gaps(analysis, label, notebook, essential)
        starts = notebook.cell_starts
        return Script(
            label, path, notebook.source, search_path, working_folder=folder, cell_starts=starts, essential=essential
        )
    if not path.endswith(".py") and (path.endswith((".sh", ".bat", ".ps1")) or _SHELL_SCRIPT.match(source)):
        raise ValueError("it is a shell script; name the Python program that it starts")
    # A script in a subfolder may be started from there or from the project's folder.
    working_folder = folder if folder == runtime.project else None
    return Script(label, path, source, search_path, working_folder=working_folder, essential=essential)


def _note_gaps(analysis: ImportAnalysis, label: str, notebook: Notebook, essential: bool) -> None:
    """Record what the notebook does that cannot be followed."""
    if notebook.unparsed:
        cells = f"cell{'s' * (len(notebook.unparsed) > 1)} {listed([str(number) for number in notebook.unparsed])}"
        skip(f"{label}: code {cells} could not be parsed as Python", essential=essential)
    if notebook.runs:
        skip(f"{label}: %run {listed(notebook.runs)} was not followed; check that program with --for too")
    modules = {name: import_name(normalize(name)) for name in notebook.installs}
    pending = [
        name for name, module in modules.items() if not analysis.imports.finder.find_top(module.partition(".")[0])
    ]
    if pending:
        analysis.imports.attributes.assumed_defined.update((modules[name].partition(".")[0], None) for name in pending)
        skip(f"{label}: {listed(pending)} could not be examined, because the notebook installs it when it runs")
