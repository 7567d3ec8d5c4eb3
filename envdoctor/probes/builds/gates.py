"""The versions that a package's own code demands of others, which its metadata may not state."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.data.distributions import import_name
from envdoctor.data.frameworks import torch_family
from envdoctor.model.needs import Argument, Need
from envdoctor.probes.builds.reading import constant, files_of
from envdoctor.probes.context import Context
from envdoctor.specs.versions import parse_version

Ranges = tuple[tuple[str, str], ...]


def version_gates(context: Context) -> Iterator[tuple[str, Ranges]]:
    if files := files_of(context, ["jax"]):
        source = files.text("jax/version.py")
        least = constant(source, "_minimum_jaxlib_version")
        own = constant(source, "_version") or constant(source, "__version__")
        if parse_version(least) and parse_version(own):
            yield "jax", (("jaxlib", f">={least},<={own}"),)
    if files := files_of(context, ["tensorflow-probability"]):
        least = constant(files.text("tensorflow_probability/python/__init__.py"), "required_tensorflow_version")
        if parse_version(least):
            yield files.key, (("tensorflow", f">={least}"),)
    for name in torch_family().toolboxes:
        module = import_name(name)
        if (files := files_of(context, [name])) and (ranges := _toolbox(files.text(f"{module}/__init__.py"))):
            yield name, ranges


def with_minimum(context: Context, need: Need) -> Need:
    """Read the lowest version of a needed package from the constant that the need's row points to."""
    path, _, name = (need.constant("minimum") or "").partition(":")
    files = files_of(context, [need.package]) if name else None
    if files is None:
        return need
    least = constant(files.text(path), name)
    others = (one for one in need.arguments if one.name != "minimum")
    return replace(need, arguments=(*others, *([Argument("minimum", (least,))] if least else [])))


def _toolbox(source: str) -> Ranges:
    ranges = []
    for name in ("mmcv", "mmengine", "mmdet") if "assert" in source else ():
        least = constant(source, f"{name}_minimum_version") or constant(source, f"{name.upper()}_MIN")
        most = constant(source, f"{name}_maximum_version") or constant(source, f"{name.upper()}_MAX")
        below = re.search(rf"{name}_version\s*(<=?)\s*(?:digit_version\()?{name}_max", source)
        if below and parse_version(least) and parse_version(most):
            ranges.append((name, f">={least},{below[1]}{most}"))
    return tuple(ranges)
