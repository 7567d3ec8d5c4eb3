"""`%load_ext envdoctor`: the `%envdoctor` magic, and an explanation under a cell that the environment broke."""

from __future__ import annotations

import importlib
import shlex
import traceback
from typing import Any

from envdoctor.api.explaining import explain_text
from envdoctor.api.public import Result, check, explain
from envdoctor.util.errors import InputError


def load(shell: Any) -> None:
    shell.register_magic_function(_magic, "line", "envdoctor")
    shell.events.register("post_run_cell", _after_cell)


def unload(shell: Any) -> None:
    shell.events.unregister("post_run_cell", _after_cell)


def _magic(line: str) -> Result:
    """Check this kernel's environment.

    Usage: %envdoctor [--for PROGRAM] [--smoke] [--imports] [--require-gpu] [--driver VERSION] [--gpu NAME]
           %envdoctor explain
    """
    words = iter(shlex.split(line))
    options: dict[str, Any] = {}
    for word in words:
        name, _, value = word.removeprefix("--").partition("=")
        if word == "explain":
            return explain()
        if name in ("imports", "smoke", "require-gpu"):
            options[name.replace("-", "_")] = True
        elif name in ("for", "driver", "gpu") and (value := value or next(words, "")):
            options["program" if name == "for" else name] = value
        else:
            raise InputError(f"%envdoctor does not take {word!r}; '%envdoctor?' shows its usage")
    return check(everything=True, **options)


def _after_cell(cell: Any) -> None:
    error = cell and cell.error_in_exec
    if not isinstance(error, Exception) or isinstance(error, InputError):
        return
    # The log alone is read in milliseconds. Only a suspicion is worth examining the environment for.
    log = "".join(traceback.format_exception(error))
    suspect = isinstance(error, ImportError) or explain_text(log).verdict == "environment"
    if suspect and (result := explain(log)).verdict == "environment":
        importlib.import_module("IPython.display").display(result)
