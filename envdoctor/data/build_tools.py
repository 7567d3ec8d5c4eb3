"""The tools that the builds of old source archives expect."""

from __future__ import annotations

import re

from envdoctor.data.tables import table
from envdoctor.specs.versions import satisfies
from envdoctor.util.records import frozen


@frozen
class BuildTool:
    package: str
    versions: tuple[str, ...]  # ranges, the best first
    own: bool = False  # the project's version comes before those


def build_tools(output: str, python: str | None) -> list[BuildTool]:
    """Return the tools for a build that failed with this output."""
    tools: dict[str, BuildTool] = {}
    for row in table("build-tools")["tool"]:
        if re.search(row.get("when", ""), output) and satisfies(python, row.get("python", "")):
            tools.setdefault(row["package"], BuildTool(row["package"], tuple(row["versions"]), row.get("own", False)))
    return list(tools.values())
