"""A package index on the loopback address, with wheels that the test generates."""

import base64
import hashlib
import http.server
import io
import json
import os
import re
import tarfile
import textwrap
import threading
import zipfile
from datetime import date, timedelta
from pathlib import Path

BACKEND = """
import shutil
def build_wheel(folder, *args, **kwargs):
    shutil.copy({name!r}, folder)
    return {name!r}
"""
FOLDER_BACKEND = """
import pathlib, shutil
def build_wheel(folder, *args, kind="plain", **kwargs):
    name = "{name}-1.0-py3-none-any.whl"
    shutil.copy(kind, pathlib.Path(folder, name))
    return name
def build_editable(folder, *args, **kwargs):
    return build_wheel(folder, kind="editable")
"""


def wheel_bytes(name, version, files, requires=(), tag="py3-none-any"):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **{path: text if isinstance(text, bytes) else textwrap.dedent(text).encode() for path, text in files.items()},
        f"{info}/METADATA": (headers + "".join(f"Requires-Dist: {line}\n" for line in requires)).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()) for path, data in members.items()}
    rows = [f"{path},sha256={digests[path].rstrip(b'=').decode()},{len(data)}\n" for path, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in members.items():
            archive.writestr(path, data)
    return buffer.getvalue()


def sdist_bytes(stem, wheel_name, wheel):
    """An sdist whose build needs nothing from an index: its backend hands out a wheel that lies in it."""
    members = {
        "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": BACKEND.format(name=wheel_name).encode(),
        wheel_name: wheel,
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, data in members.items():
            member = tarfile.TarInfo(f"{stem}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def package(folder, name, requires=()):
    """A project whose build needs nothing from an index."""
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (folder / "pyproject.toml").write_text(system)
    (folder / "backend.py").write_text(FOLDER_BACKEND.format(name=name))
    (folder / "plain").write_bytes(wheel_bytes(name, "1.0", {f"{name}.py": ""}, requires))
    (folder / "editable").write_bytes(wheel_bytes(name, "1.0", {f"{name}.pth": str(folder / "src")}, requires))
    (folder / "src").mkdir()
    (folder / "src" / f"{name}.py").write_text("")
    return folder


class LocalIndex:
    def __init__(self):
        self.files, self.pages, self.releases = {}, {}, {}
        self.requests = []  # path, and the number of bytes sent
        self.login = None  # "user:password" that it demands
        self.ranges = True
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def publish(
        self, name, version, code="", *, years_ago=0.1, requires=(), files=None, tag="py3-none-any", sdist=False
    ):
        """`code` is the package's `__init__.py`."""
        module = name.replace("-", "_")
        files = {f"{module}/__init__.py": code} if files is None else files
        filename, data = f"{module}-{version}-{tag}.whl", wheel_bytes(name, version, files, requires, tag)
        if sdist:
            filename, data = f"{module}-{version}.tar.gz", sdist_bytes(f"{module}-{version}", filename, data)
        uploaded = f"{date.today() - timedelta(int(365 * years_ago))}T12:00:00Z"
        self.files[filename], self.releases[name, version] = data, (files, requires)
        entry = {"filename": filename, "url": f"../../files/{filename}", "upload-time": uploaded, "size": len(data)}
        self.pages.setdefault(name, []).append({**entry, "hashes": {"sha256": hashlib.sha256(data).hexdigest()}})

    def install(self, env, **versions):
        for module, version in versions.items():
            files, requires = self.releases[module.replace("_", "-"), version]
            env.install(module.replace("_", "-"), version, files, requires=requires)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        body = self._answer()
        self.server.index.requests.append((self.path, len(body)))
        self.wfile.write(body)

    def _answer(self):
        index, name = self.server.index, self.path.rstrip("/").rpartition("/")[2].replace("%2B", "+")
        status, headers, body = 404, {}, b""
        if index.login and self.headers["Authorization"] != f"Basic {base64.b64encode(index.login.encode()).decode()}":
            status = 401
        elif self.path.startswith("/simple/") and name in index.pages:
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": index.pages[name]}
            status, body = 200, json.dumps(page).encode()
            headers = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        elif name in index.files:
            status, body = 200, index.files[name]
            if index.ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")):
                start, end = int(asked[1]), min(int(asked[2]), len(body) - 1)
                status, headers, body = (
                    206,
                    {"Content-Range": f"bytes {start}-{end}/{len(body)}"},
                    body[start : end + 1],
                )
        self.send_response(status)
        for header, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(header, value)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def contents(folder):
    """Every file, link and folder, to tell whether anything has changed. The journal is left out."""
    paths = (path for path in Path(str(folder)).rglob("*") if ".envdoctor" not in path.parts)
    return {p: os.readlink(p) if p.is_symlink() else p.read_bytes() if p.is_file() else None for p in paths}
