"""Packages that make a module importable under a name that its file does not have."""

from __future__ import annotations

from envdoctor.pyanalysis.finder import Finder, Spec
from envdoctor.pyanalysis.modules import Module
from envdoctor.pyanalysis.resolver import ModuleResolver
from envdoctor.pyanalysis.scan.search import mentions

REQUESTS_ALIAS = "requests.packages.urllib3"


def real_name(resolver: ModuleResolver, importer: Module, name: str) -> str:
    """Return the module that a name under `REQUESTS_ALIAS` stands for. requests 2.16 began to register those."""
    if not resolver.finder.find_top("urllib3"):
        return name
    packages = resolver.import_module(importer, "requests.packages", 0)
    is_alias = packages is not None and packages.name == "requests.packages" and not packages.spec.folders
    return name.removeprefix("requests.packages.") if is_alias else name


def same_name_extension(resolver: ModuleResolver, package: Module) -> Module | None:
    """Return `cv2.cv2` for `cv2`, which puts its own folder on `sys.path` and imports its name again."""
    if package.parent or not resolver.finder.find(package.name, package.spec.folders):
        return None
    if not mentions(resolver.source(package) or b"", f'import_module("{package.name}")'):
        return None
    name = f"{package.name}.{package.name}"
    return resolver.modules.get(name) or resolver.load(name, package)


def with_keras_folder(finder: Finder, name: str, spec: Spec) -> Spec:
    """Add the folder that makes `tensorflow.keras` from 2.16 on, unless a program may choose tf-keras instead."""
    if name != "tensorflow" or not mentions(finder.runtime.read(spec.path) or b"", '"keras._tf_keras.keras"'):
        return spec
    keras = finder.find_top("keras")
    inside = finder.find("_tf_keras", keras.folders) if keras and not finder.find_top("tf_keras") else None
    return spec._replace(folders=(*spec.folders, *inside.folders)) if inside else spec
