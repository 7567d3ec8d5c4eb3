"""Calls on an object whose class is unknown, where only one package's classes ever had the method or its keyword.

If that package has dropped it, and nothing else that is imported has a namesake, then the call fails on any object.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.history import package_history
from envdoctor.model.calls import CallFault
from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls.changes import suggests_absence
from envdoctor.pyanalysis.calls.frames import Frame
from envdoctor.pyanalysis.finder import any_file_has
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.rewrites import ANY_HOLDER, assigns, lines_with
from envdoctor.pyanalysis.scan.search import has_word
from envdoctor.pyanalysis.values import OBJECT, SWITCH, UNKNOWN, Arguments, Value, options_of

MAX_DOUBT = 4  # the class is a guess already, so the line must be likelier than others

BUILT_IN_MEMBERS = {name for kind in (str, bytes, list, dict, set, int, float, io.StringIO) for name in dir(kind)}


def is_untyped(value: Value) -> bool:
    options = options_of(value)
    return (UNKNOWN in options or OBJECT in options) and SWITCH not in options


def check_method(frame: Frame, name: str, arguments: Arguments) -> None:
    """Record a fault if no class has this method any more, or no such method takes one of the keywords."""
    if frame.route.quiet or frame.route.doubt > MAX_DOUBT or name[0] == "_" or name in BUILT_IN_MEMBERS:
        return
    runtime = frame.walker.imports.runtime
    for holder in _imported_packages(frame.module):
        history = package_history(holder.owner or "")
        for keyword in (None, *arguments.keywords) if history else ():
            paths = history.members.dropped.get((name, keyword), ()) if history else ()
            path = next((one for one in paths if suggests_absence(runtime, holder, one, keyword)), None)
            if path and not _has_namesake(frame, holder, name, keyword, bool(arguments.positional)):
                _fail(frame, holder, path, keyword)
                return


def _fail(frame: Frame, holder: Module, path: str, keyword: str | None) -> None:
    module, cls, name = path.rsplit(".", 2)
    fault = CallFault("attribute", "AttributeError", "", holder.owner, module, f"{cls}.{name}", history_path=path)
    if keyword:
        fault = replace(fault, kind="keyword", exception="TypeError", argument=keyword)
    frame.fail_unless(False, fault, frame.condition("class", cls))


def _imported_packages(module: Module) -> Iterator[Module]:
    """Yield one module of each other distribution that this one imports."""
    targets = {edge.target.owner: edge.target for edge in module.edges if edge.target}
    return (target for owner, target in targets.items() if owner not in (None, STDLIB, module.owner))


def _has_namesake(frame: Frame, holder: Module, name: str, keyword: str | None, has_arguments: bool) -> bool:
    imports, key = frame.walker.imports, (name, keyword, has_arguments, frame.sites[0].module)
    if key not in frame.walker.supplied:
        modules = [*imports.imported_from(holder.owner), *(site.module for site in frame.sites)]
        modules += (one for one in imports.loaded if one.owner != holder.owner)
        histories = filter(None, map(package_history, {one.owner or "" for one in modules} - {STDLIB}))
        sources = (imports.source(one) or b"" for one in modules if one.summary)
        compiled = (one.spec.path for one in modules if one.spec.kind == "extension")
        frame.walker.supplied[key] = (
            any(_defines(source, name, keyword, has_arguments) for source in sources)
            or any((name, keyword) in history.members.kept for history in histories)
            or any_file_has(imports.runtime.view, compiled, b"\0%b\0" % name.encode())
        )
    return frame.walker.supplied[key]


def _defines(source: bytes, name: str, keyword: str | None, has_arguments: bool) -> bool:
    """Whether the source has something of this name that could take the call. The object may be a module, too."""
    if name.encode() not in source:
        return False
    word = re.escape(name.encode())
    for found in re.finditer(rb"def %b\(\s*([^)]*)" % word, source):
        parameters, decorators = found[1], source[source.rfind(b"\n\n", 0, found.start()) + 1 : found.start()]
        needs_arguments = re.match(rb"(?!self\b|cls\b)\w+ *(?::[^=,]*)?(?:,|$)", parameters)
        takes_keyword = (
            keyword is None or b"**" in parameters or b"(" in parameters or has_word(decorators + parameters, keyword)
        )
        if takes_keyword and (has_arguments or keyword or not needs_arguments):
            return True
    bound = re.compile(rb"^\s*(?:class %b\b|%b *=[^=])|\.%b *(?::[^=\n]*)?=[^=]" % (word, word, word))
    return keyword is None and (any(map(bound.search, lines_with(source, name))) or assigns(source, ANY_HOLDER, name))
