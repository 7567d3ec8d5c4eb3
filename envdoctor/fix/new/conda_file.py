"""Has conda make an environment from an environment.yml. The file's pip section is installed like any other."""

from __future__ import annotations

import re

from envdoctor.fix.new.pythons import create
from envdoctor.parsers.listings.conda import environment_items
from envdoctor.parsers.listings.yaml import parse_yaml
from envdoctor.specs.conda import parse_spec

_CHANNELS = re.compile(r"^channels:.*(?:\n(?:[ \t#-].*)?)*", re.MULTILINE)


def make_from_file(conda: str, text: str, python: str | None, prefix: str) -> None:
    """`python` is the version to take, unless the file names one. Raises `InstallerError`."""
    section = _CHANNELS.search(text)
    channels = list(map(str, parse_yaml(section[0].splitlines())["channels"] or ())) if section else []
    options = [word for name in channels if name != "nodefaults" for word in ("-c", name)]
    options += ["--override-channels"] * ("nodefaults" in channels)
    specs = [item.text for item in environment_items(text.splitlines()) if not item.for_pip]
    named = {spec.name for spec in filter(None, map(parse_spec, specs))}
    specs = [one for one in specs if not one.startswith("-")] + ["pip"] * ("pip" not in named)
    specs += [f"python={python}" if python else "python"] * ("python" not in named)
    # An exported file names the builds of one platform and day. The same versions often exist in others.
    attempts = dict.fromkeys(
        [
            tuple(specs),
            tuple(re.sub(r"(?<=[\w*])=[^=]+$", "", one) if re.search(r"=[^=<>,]+=[^=]", one) else one for one in specs),
        ]
    )
    create([[conda, "create", "-y", "-p", prefix, *options, *attempt] for attempt in attempts], prefix)
