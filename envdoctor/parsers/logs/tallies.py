"""How many tests ran, by the closing lines of pytest and unittest."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

_PYTEST = re.compile(r"^=* ?((?:\d+ \w+(?: \w+)?(?:, )?)+|no tests ran) in [\d.]+ ?s", re.MULTILINE)
_UNITTEST = re.compile(r"^Ran (\d+) tests? in .*\s+(?:OK|FAILED|NO TESTS RAN)(.*)", re.MULTILINE)
_CUT_SHORT = re.compile(r"stopping after \d+ failure|during collection|ERROR collecting|unittest\.loader\._FailedTest")


class Tally(NamedTuple):
    ran: int
    skipped: int  # expected failures too
    cut_short: bool  # not all the tests were reached


def count_tests(output: str) -> Tally | None:
    """Return `None` if no test runner's summary is in the output."""
    counts: Counter[str] = Counter()
    summaries, runs = _PYTEST.findall(output), _UNITTEST.findall(output)
    for number, word in re.findall(r"(\d+) (\w+)", " ".join(summaries)):
        counts[word.removesuffix("s")] += int(number)
    for total, details in runs:
        skipped = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d+)", details)))
        counts.update(passed=max(int(total) - skipped, 0), skipped=skipped)
    # pytest counts a test twice if its clean-up fails, so errors count only where nothing else ran.
    ran = counts["passed"] + counts["failed"] + counts["xpassed"] or counts["error"]
    found = Tally(ran, counts["skipped"] + counts["xfailed"], bool(_CUT_SHORT.search(output)))
    return found if summaries or runs else None
