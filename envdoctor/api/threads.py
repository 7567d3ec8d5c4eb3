"""Separates the failures in a pasted thread, each with the listings of the person who reported it."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.engine.explain.context import LogContext
from envdoctor.engine.explain.verdict import analyse_log
from envdoctor.engine.rules.catalog import Catalog
from envdoctor.model.snapshot import Snapshot
from envdoctor.parsers.logs import read_log
from envdoctor.parsers.logs.thread import Post, split_thread
from envdoctor.parsers.paste import clean_lines
from envdoctor.skips import guarded
from envdoctor.util.records import frozen

# An issue form asks for the environment under such a heading, after the logs.
_ENVIRONMENT_HEADING = re.compile(r"(?im)^#+ .{0,40}\b(?:environment|versions?|system)\b")


@frozen
class Reported:
    """One failure."""

    error: str  # the line that states it
    text: str  # its log, and what goes with it
    key: str = ""  # the same for two logs of one error
    minor: bool = False  # only a warning, or an error that prose mentions


def separate_failures(text: str, catalog: Catalog) -> tuple[str, list[Reported]]:
    """Return the text of the first failure with its listings, and the other failures, each error once."""
    posts = split_thread(text)
    if len(posts) == 1 and len(posts[0].parts) == 1:
        return text, []
    by_post = [_failures_of(post, catalog) for post in posts]
    index = next((index for index, failures in enumerate(by_post) if failures), 0)
    first, *others = [failure for failures in by_post for failure in failures] or [Reported("", posts[0].text)]
    # A reporter who is asked for versions gives them in a later comment.
    author = posts[index].author
    own = (
        post.text for n, post in enumerate(posts) if author and post.author == author and n != index and not by_post[n]
    )
    distinct = {failure.key: failure for failure in reversed(others) if failure.key != first.key}
    return "\n".join((first.text, *own)), [failure for failure in others if distinct.get(failure.key) is failure]


def _failures_of(post: Post, catalog: Catalog) -> list[Reported]:
    """What is no failure, such as a listing or a warning, goes with the failure before it."""
    groups: list[list[str]] = [[]]
    failures: list[Reported] = []
    for part in map("\n".join, post.parts):
        found = _failure_in(part, catalog)
        if found and not found.minor:
            # People quote the last line first, and then the whole log.
            if not failures or found.key != failures[-1].key:
                groups += [[]] if failures else []
                failures.append(found)
        elif len(groups) > 1 and _ENVIRONMENT_HEADING.search(f"{groups[-1][-1]}\n{part}"):
            groups[0].append(part)
        groups[-1].append(part)
    if not failures:
        return list(filter(None, [_failure_in(post.text, catalog)]))
    return [replace(failure, text="\n".join(group)) for failure, group in zip(failures, groups, strict=True)]


def _failure_in(text: str, catalog: Catalog) -> Reported | None:
    context = LogContext(read_log(clean_lines(text.split("\n"))), Snapshot(origin="log"), catalog.signatures)
    analysis = guarded("log", lambda: analyse_log(context), None, [])  # `explain` meets the same bug, and reports it
    primary, crash = analysis.primary if analysis else None, context.log.crash
    if analysis and analysis.fatal and not analysis.is_install:
        last = analysis.fatal[-1]
        in_prose = not (
            last.frames or primary or re.match(rf"[\w.]*{re.escape(last.kind)}", context.log.lines[last.line])
        )
        return Reported(context.quote(last.line), text, _key(last.message), in_prose)
    if primary is None:
        return None
    error = context.quote(primary.line)
    # The backtrace of a crash is often posted apart from its first report.
    return Reported(error, text, "crash" if crash else _key(error), primary.survivable)


def _key(error: str) -> str:
    """Return the start of an error without its numbers and paths, which differ from one machine to the next."""
    return re.sub(r"\S*[/\\]\S*|[\W\d]+", "", error[:300].partition("\n")[0].rpartition("Error: ")[2])[:60]
