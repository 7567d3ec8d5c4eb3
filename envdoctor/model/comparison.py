"""What differs between environments."""

from __future__ import annotations

from typing import Literal, get_args

from envdoctor.model.findings import Finding
from envdoctor.util.records import frozen

# In the order in which they matter.
Section = Literal["driver", "gpu", "cpu", "libraries", "frameworks", "python", "system", "variables", "packages"]
SECTIONS: tuple[Section, ...] = get_args(Section)


@frozen
class Change:
    """A fact that is known on both sides. `None` is absent. Of a set, only the items that differ."""

    section: Section
    name: str
    old: str | None
    new: str | None
    subject: str | None = None  # what a finding would call it
    unlisted: bool = False  # `None` means only that a listing does not name the package, which may be installed


@frozen
class Difference:
    """Targets that all differ from the baseline in the same way."""

    targets: tuple[str, ...]
    added: tuple[Finding, ...] = ()
    removed: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()


@frozen
class Comparison:
    baseline: tuple[str, ...]  # the largest group of equal targets, or of two the first
    differences: tuple[Difference, ...] = ()  # those with findings first, then the smallest
    not_compared: tuple[Section, ...] = ()  # known for some targets, and not at all for others
    one_sided: tuple[str, ...] = ()  # packages of a complete environment that a partial listing leaves out
    incomparable: tuple[str, ...] = ()  # targets that have no fact in common with the baseline
