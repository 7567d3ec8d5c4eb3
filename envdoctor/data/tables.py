"""Finds and parses the TOML files that ship in `rules/`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from envdoctor.util.toml import parse_toml

if TYPE_CHECKING:
    from importlib.abc import Traversable


@cache
def shipped_rules() -> Traversable:
    """Inside the package in a wheel or a zipapp, and beside it in a checkout."""
    from importlib import resources  # slow to import, and a repeated check reads no rule
    from pathlib import Path

    inside = resources.files("envdoctor").joinpath("rules")
    return inside if inside.is_dir() else Path(__file__).parents[2] / "rules"


def toml_files(folder: Traversable) -> list[Traversable]:
    return sorted((file for file in folder.iterdir() if file.name.endswith(".toml")), key=lambda f: f.name)


def read_toml(file: Traversable) -> dict[str, Any]:
    return parse_toml(file.read_text(encoding="utf-8"))


@cache
def table(name: str) -> dict[str, Any]:
    """The sourced table `rules/tables/<name>.toml`. Shared between callers: do not change it."""
    return read_toml(shipped_rules().joinpath("tables").joinpath(f"{name}.toml"))
