"""conda's environment.yml."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.model.location import Location
from envdoctor.parsers.listings.conda import environment_items
from envdoctor.parsers.project.builder import Builder
from envdoctor.parsers.project.requirements import add_conda_spec, add_line


def read_environment(builder: Builder, text: str) -> None:
    builder.file = replace(builder.file, tool="conda")
    for item in environment_items(text.split("\n")):
        location = Location(builder.file.path, item.line)
        if item.for_pip:
            add_line(builder, item.text, location, None)
        else:
            add_conda_spec(builder, item.text, location)
