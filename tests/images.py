"""Small generated images. A layer maps names to text, bytes, `FOLDER`, `Link` or `HardLink`."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import tarfile
from typing import NamedTuple

import zstandard

FOLDER = None
COMPRESSORS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "zstd": zstandard.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
}
MEDIA = "application/vnd.oci.image"
ELF_MACHINES = {"amd64": 62, "arm64": 183}


class Link(NamedTuple):
    target: str


class HardLink(NamedTuple):
    target: str


def system(architecture="amd64"):
    """A base layer, with just enough of a Python to be read from its files."""
    header = b"\x7fELF\2\1\1" + bytes(9) + b"\2\0" + ELF_MACHINES[architecture].to_bytes(2, "little")
    return {
        "etc/os-release": 'ID=debian\nPRETTY_NAME="Small Linux"\n',
        "etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n",
        "bin": Link("usr/bin"),
        "usr/bin/python3.11": header + bytes(44),
        "usr/bin/python3": Link("python3.11"),
        "usr/lib/python3.11/os.py": "",
    }


def package(prefix, name, version="1.0", requires=()):
    info = f"{prefix}/lib/python3.11/site-packages/{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    return {f"{info}/METADATA": f"Name: {name}\nVersion: {version}\n{needs}", f"{info}/RECORD": ""}


def venv(prefix):
    return {
        f"{prefix}/pyvenv.cfg": "home = /usr/bin\nversion = 3.11.2\n",
        f"{prefix}/bin/python": Link("/usr/bin/python3"),
        f"{prefix}/bin/activate": "",
        **package(prefix, "widget"),
    }


def conda(prefix):
    return {f"{prefix}/conda-meta/history": "", f"{prefix}/bin/python": "", **package(prefix, "widget")}


def tar(entries, form=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, content in entries.items():
            header, data = tarfile.TarInfo(name), b""
            header.mode = 0o755
            if content is FOLDER:
                header.type = tarfile.DIRTYPE
            elif isinstance(content, Link | HardLink):
                header.type = tarfile.SYMTYPE if isinstance(content, Link) else tarfile.LNKTYPE
                header.linkname = content.target
            else:
                data = content.encode() if isinstance(content, str) else content
                header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, architecture, settings):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return json.dumps({"os": "linux", "architecture": architecture, "config": settings, "rootfs": rootfs})


def docker_files(*layers, compression="plain", **settings):
    """The older layout of `docker save`, with the links that buildah puts in it."""
    tars = [tar(layer) for layer in layers]
    files = {"config.json": configuration(tars, "amd64", settings), "repositories": "{}"}
    for number, data in enumerate(tars):
        files[f"{number}.tar"] = COMPRESSORS[compression](data)
        files[f"{number}/layer.tar"] = Link(f"../{number}.tar")
    names = [f"{number}/layer.tar" for number in range(len(tars))]
    return {**files, "manifest.json": json.dumps([{"Config": "config.json", "RepoTags": None, "Layers": names}])}


class OciLayout:
    def __init__(self):
        self.files = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, content, kind):
        data = content if isinstance(content, bytes) else content.encode()
        self.files["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def image(self, *layers, architecture="amd64", compression="gzip", **settings):
        tars = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
        manifest = {
            "config": self.blob(configuration(tars, architecture, settings), f"{MEDIA}.config.v1+json"),
            "layers": [self.blob(COMPRESSORS[compression](data), f"{MEDIA}.layer.v1.tar") for data in tars],
        }
        descriptor = self.blob(json.dumps(manifest), f"{MEDIA}.manifest.v1+json")
        return {**descriptor, "platform": {"os": "linux", "architecture": architecture}}

    def index(self, *descriptors):
        return self.blob(json.dumps({"manifests": descriptors}), f"{MEDIA}.index.v1+json")

    def finish(self, *descriptors):
        return {**self.files, "index.json": json.dumps({"schemaVersion": 2, "manifests": descriptors})}


def oci_files(*layers, **options):
    layout = OciLayout()
    return layout.finish(layout.image(*layers, **options))


def write_archive(path, files, compression="plain"):
    path.write_bytes(COMPRESSORS[compression](tar(files)))
    return str(path)


def write_folder(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is FOLDER:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)
