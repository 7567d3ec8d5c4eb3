"""Import names, and the distributions that provide them."""

from __future__ import annotations

from functools import cache

from envdoctor.data.tables import table
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import normalize
from envdoctor.util.records import frozen


@frozen
class _Names:
    """`tables/distributions.toml`, which describes the fields."""

    same: frozenset[str]
    namespaces: frozenset[str]
    ambiguous: frozenset[str]
    renamed: dict[str, tuple[str, ...]]
    products: dict[str, str]


@cache
def _names() -> _Names:
    values = table("distributions")
    renamed = {module: tuple(names) for module, names in values["renamed"].items()}
    same, namespaces, ambiguous = map(frozenset, (values["same"].split(), values["namespaces"], values["ambiguous"]))
    return _Names(same, namespaces, ambiguous, renamed, values["products"])


def known_providers(module: str) -> tuple[str, ...]:
    """Return the well-known distributions that provide this module, the usual one first. Empty if it is unknown."""
    top, names = module.partition(".")[0], _names()
    renamed = names.renamed.get(".".join(module.split(".")[:2])) or names.renamed.get(top)
    return renamed or ((normalize(top),) if top.lower() in names.same else ())


def is_known(module: str) -> bool:
    """Return whether a well-known distribution provides this module. Only such a one may be offered for installing."""
    return bool(known_providers(module))


def is_on_index(distribution: str) -> bool:
    """Return whether installing a well-known distribution by its name gives the right project."""
    return distribution not in table("distributions")["elsewhere"]


@frozen
class Withdrawn:
    package: str
    since: str  # the first release without the module
    keep: str  # the releases to install


def withdrawn_module(module: str) -> Withdrawn | None:
    """Return who had a module that nearly every environment once had, and that packages therefore do not declare."""
    row = table("distributions")["withdrawn"].get(module)
    return Withdrawn(**row) if row else None


def known_modules() -> list[str]:
    return sorted({*_names().same, *_names().renamed})


def is_namespace(module: str) -> bool:
    return module in _names().namespaces


def provider_of(module: str, snapshot: Snapshot) -> str:
    """Return the distribution that provides this module, preferring an installed one. For an unknown module, guess."""
    parts, choices = module.split("."), known_providers(module)
    if installed := next((name for name in choices if snapshot.has(name)), None):
        return installed
    if is_namespace(parts[0]):
        return choices[0] if choices else normalize("-".join(parts[:2]))
    listed = (package.key for package in snapshot.active.values() if parts[0] in package.modules)
    return next(listed, None) or (choices[0] if choices else normalize(parts[0].strip("_") or parts[0]))


def import_name(distribution: str) -> str:
    """Return the main module of a distribution, whose name is normalised: `sklearn` for `scikit-learn`."""
    own = distribution.replace("-", "_")
    if own in _names().same:
        return own
    return _main_modules().get(distribution, own)


def variants_of(distribution: str) -> tuple[str, ...]:
    """Return the distributions that provide the same module as this one, such as OpenCV's. The usual one is first."""
    return _names().renamed.get(import_name(distribution), (distribution,))


def is_known_distribution(name: str) -> bool:
    return name.replace("-", "_") in _names().same or name in _main_modules()


def from_display_name(label: str) -> str:
    """Return the distribution that people mean by a product name or an import name, such as `PyTorch` or `PIL`."""
    name = normalize(label.replace(" ", "-"))
    return name if is_known_distribution(name) else _display_names().get(name, name)


@cache
def _main_modules() -> dict[str, str]:
    """Of a distribution's several modules, the main one is named like it, or else is public and shortest."""
    pairs = [(name, module) for module, names in _names().renamed.items() for name in names]
    pairs.sort(key=lambda pair: (normalize(pair[1]) not in pair[0], pair[1].startswith("_"), len(pair[1])))
    return dict(reversed(pairs))


@cache
def _display_names() -> dict[str, str]:
    renamed = ((module, names) for module, names in _names().renamed.items() if module not in _names().ambiguous)
    return {normalize(module): names[0] for module, names in renamed} | _names().products
