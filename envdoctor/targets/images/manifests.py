"""Finds the image to examine in an OCI layout, or in the older layout of `docker save`.

See https://github.com/opencontainers/image-spec: image-layout.md, image-index.md and config.md.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from envdoctor.model.files import FileView, kind_of
from envdoctor.targets.images.platforms import DEFAULT_PLATFORM, Platform, parse_platform
from envdoctor.targets.images.tree import inside
from envdoctor.util.errors import InputError
from envdoctor.util.records import frozen
from envdoctor.util.text import listed

T = TypeVar("T")

MAX_DOCUMENT = 4 * 1024 * 1024  # what registries must accept for a manifest
MAX_MANIFESTS = 256
MAX_LAYERS = 1024  # engines stop at about 128

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_NAME_KEYS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


@frozen
class Layer:
    path: str
    digest: str | None = None  # of the blob as it is stored
    plain_digest: str | None = None  # of the tar archive within


@frozen
class Settings:
    """How the image starts."""

    variables: tuple[tuple[str, str], ...] = ()
    command: tuple[str, ...] = ()  # ENTRYPOINT, then CMD
    workdir: str = "/"
    user: str = ""


@frozen
class Image:
    platform: Platform
    settings: Settings
    layers: tuple[Layer, ...]


def is_layout(view: FileView) -> bool:
    """Whether this is an image's layout, and not a root file system that has a manifest.json."""
    described = kind_of(view, "/manifest.json") or kind_of(view, "/index.json")
    return bool(kind_of(view, "/oci-layout") or (described and not kind_of(view, "/usr")))


def choose_image(view: FileView, wanted: str | None) -> tuple[Image, tuple[str, ...]]:
    """The image, and the other platforms that there are."""
    images = dict(_oci_images(view)) if kind_of(view, "/index.json") else {}
    if not images and kind_of(view, "/manifest.json"):
        images = dict(_docker_images(view))
    if not images:
        raise InputError("it has no index.json or manifest.json that leads to an image: is it complete?")
    platforms = sorted({str(image.platform) for image in images})
    platform = parse_platform(wanted or DEFAULT_PLATFORM)
    fitting = [image for image in images if platform.accepts(image.platform)]
    if not wanted and len(platforms) == 1:
        fitting = list(images)
    if not fitting:
        advice = "" if wanted else ": choose one with --platform"
        raise InputError(f"it has no image for {platform}, only for {listed(platforms, 8)}{advice}")
    fitting = [image for image in fitting if image.platform == platform] or fitting
    if len({image.platform for image in fitting}) > 1:
        variants = sorted({str(image.platform) for image in fitting})
        raise InputError(f"it has images for {listed(variants, 8)}: choose one with --platform")
    if len(fitting) > 1:
        names = [images[image] or "one without a name" for image in fitting]
        raise InputError(f"it holds {len(fitting)} images ({listed(names)}): save the one to examine alone")
    return fitting[0], tuple(name for name in platforms if name != str(fitting[0].platform))


def _oci_images(view: FileView) -> Iterator[tuple[Image, str]]:
    pending, seen = [("/index.json", "")], set()
    while pending:
        path, name = pending.pop(0)
        document = _object(_load(view, path), path)
        for entry in _field(document, "manifests", list):
            descriptor = _object(entry, path)
            blob = _blob(descriptor)
            # An index keeps its entries for the platforms that were never pulled.
            if blob in seen or ("platform" in descriptor and not kind_of(view, blob)):
                continue
            seen.add(blob)
            notes = _field(descriptor, "annotations", dict)
            pending.append((blob, next((str(notes[key]) for key in _NAME_KEYS if key in notes), name)))
        if len(seen) > MAX_MANIFESTS:
            raise InputError(f"more than the {MAX_MANIFESTS} manifests allowed")
        if "config" in document and _holds_files(document):
            layers = [_object(entry, path) for entry in _field(document, "layers", list)]
            config = _blob(_field(document, "config", dict))
            yield _image(view, config, [(_blob(layer), layer["digest"]) for layer in layers]), name


def _holds_files(manifest: dict[str, Any]) -> bool:
    """Whether this manifest is an image's: attestations and signatures are manifests too."""
    kinds = [str(_object(layer, "a manifest").get("mediaType", "tar")) for layer in _field(manifest, "layers", list)]
    return all("tar" in kind for kind in kinds)


def _docker_images(view: FileView) -> Iterator[tuple[Image, str]]:
    entries = _load(view, "/manifest.json")
    if not isinstance(entries, list) or len(entries) > MAX_MANIFESTS:
        raise InputError("manifest.json is not the list of images that 'docker save' writes")
    for entry in entries:
        fields = _object(entry, "manifest.json")
        if not fields.get("Config"):
            raise InputError("manifest.json names no configuration")
        layers = [("/" + inside(path), None) for path in _strings(fields, "Layers")]
        image = _image(view, "/" + inside(_field(fields, "Config", str)), layers)
        yield image, next(iter(_strings(fields, "RepoTags")), "")


def _image(view: FileView, path: str, blobs: list[tuple[str, Any]]) -> Image:
    if len(blobs) > MAX_LAYERS:
        raise InputError(f"more than the {MAX_LAYERS} layers allowed")
    config = _object(_load(view, path), path)
    plain = dict(enumerate(_strings(_field(config, "rootfs", dict), "diff_ids")))
    layers = tuple(
        Layer(blob, digest, plain[index] if _DIGEST.fullmatch(plain.get(index, "")) else None)
        for index, (blob, digest) in enumerate(blobs)
    )
    start = _field(config, "config", dict)
    settings = Settings(
        variables=tuple(line.partition("=")[::2] for line in _strings(start, "Env") if "=" in line),
        command=(*_strings(start, "Entrypoint"), *_strings(start, "Cmd")),
        workdir="/" + _field(start, "WorkingDir", str).strip("/"),
        user=_field(start, "User", str),
    )
    platform = Platform.of(*(_field(config, key, str) for key in ("os", "architecture", "variant")))
    return Image(platform, settings, layers)


def _load(view: FileView, path: str) -> object:
    name = path.lstrip("/")
    try:
        data = view.read(path, MAX_DOCUMENT + 1)
    except FileNotFoundError:
        raise InputError(f"incomplete: {name} is missing") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    if len(data) > MAX_DOCUMENT:
        raise InputError(f"{name} is larger than the {MAX_DOCUMENT >> 20} MB allowed")
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise InputError(f"{name} is not valid JSON") from None


def _blob(descriptor: dict[str, Any]) -> str:
    digest = _field(descriptor, "digest", str)
    if not _DIGEST.fullmatch(digest):
        raise InputError(f"a manifest has {digest[:80]!r} where a digest belongs")
    return "/blobs/" + digest.replace(":", "/")


def _object(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where.lstrip('/')} has something else where a JSON object belongs")
    return value


def _field(document: dict[str, Any], key: str, kind: type[T]) -> T:
    """Return a field of a manifest. Go writes `null` for an empty one."""
    value = document.get(key)
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise InputError(f"the field {key!r} of its description has the wrong type")
    return value


def _strings(document: dict[str, Any], key: str) -> list[str]:
    if isinstance(document.get(key), str):  # Docker takes one word for a list of one
        return [document[key]]
    values = _field(document, key, list)
    if not all(isinstance(value, str) for value in values):
        raise InputError(f"the field {key!r} of its description has the wrong type")
    return values
