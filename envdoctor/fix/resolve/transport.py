"""Reads pages and parts of files over HTTP or from disk, with the user's certificates, proxy and credentials."""

from __future__ import annotations

import base64
import contextlib
import gzip
import http.client
import io
import netrc
import os
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any

from envdoctor.fix.resolve.sources import Sources
from envdoctor.util.credentials import hide_url_credentials
from envdoctor.util.records import frozen

TIMEOUT_SECONDS = 30
TRIES = 3
BLOCK = 256 * 1024  # of a remote file: a request costs more than the bytes


class Unreachable(Exception):
    """An index or a file on it gave no answer. The message names it and the reason."""

    own_index = False  # it is a framework's own index, so the others may still answer


@frozen
class Response:
    url: str  # after redirects
    body: bytes
    content_type: str = ""
    total: int | None = None  # the size of the whole file, if `body` is only a range of it


class Transport:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._openers: dict[bool, urllib.request.OpenerDirector] = {}
        urls = map(urllib.parse.urlsplit, (*sources.indexes, *sources.find_links))
        self._logins = {_host(url): f"{url.username}:{url.password or ''}" for url in urls if url.username}

    def get(self, url: str, headers: Mapping[str, str]) -> Response | None:
        """Return `None` if the server does not have it. Raises `Unreachable`."""
        parts = urllib.parse.urlsplit(url)
        if self._sources.offline:
            raise Unreachable(f"{_host(parts)} was not asked, because UV_OFFLINE is set")
        request = urllib.request.Request(parts._replace(netloc=_host(parts)).geturl(), headers=dict(headers))
        request.add_header("User-Agent", "envdoctor")
        if login := self._login(parts):  # not sent on to the target of a redirect
            request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
        trusted = not {parts.hostname, _host(parts)}.isdisjoint(self._sources.trusted_hosts)
        reason = ""
        for _ in range(TRIES):
            try:
                with self._opener(trusted).open(request, timeout=TIMEOUT_SECONDS) as answer:
                    return _response(answer)
            except urllib.error.HTTPError as error:
                error.close()
                if error.code in (403, 404, 410):  # an index on S3, such as PyTorch's, says 403 for an unknown name
                    return None
                reason = f"HTTP status {error.code}"
                if error.code < 500:
                    break
            except urllib.error.URLError as error:
                reason = str(error.reason)
                break
            except (OSError, EOFError, ValueError, http.client.HTTPException) as error:
                reason = str(error) or type(error).__name__
        raise Unreachable(f"{hide_url_credentials(url)} cannot be reached: {reason}")

    def _login(self, url: urllib.parse.SplitResult) -> str | None:
        if login := self._logins.get(_host(url)):
            return urllib.parse.unquote(login)
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(os.environ.get("NETRC")).hosts.get(url.hostname or ""):
                return f"{entry[0]}:{entry[2]}"
        return None

    def _opener(self, trusted: bool) -> urllib.request.OpenerDirector:
        if trusted not in self._openers:
            context = ssl.create_default_context()
            if bundle := self._sources.certificates:
                context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
            if self._sources.client_certificate:
                context.load_cert_chain(self._sources.client_certificate)
            if trusted:  # the user's `trusted-host`
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            proxy = self._sources.proxy
            proxies = urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None)
            self._openers[trusted] = urllib.request.build_opener(proxies, urllib.request.HTTPSHandler(context=context))
        return self._openers[trusted]


class RemoteFile(io.RawIOBase):
    """A file on a server, fetched in blocks as it is read. A server without byte ranges sends all of it, once."""

    def __init__(self, transport: Transport, url: str) -> None:
        self._transport, self._url = transport, url
        self._position = 0
        self._blocks: dict[int, bytes] = {}
        self._size = self._fetch(0, 0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("negative seek position")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if end <= start:
            return b""
        needed = range(start // BLOCK, (end - 1) // BLOCK + 1)
        if missing := [number for number in needed if number not in self._blocks]:
            self._fetch(missing[0], missing[-1])
        self._position = end
        return b"".join(self._blocks.get(number, b"") for number in needed)[start % BLOCK :][: end - start]

    def _fetch(self, first: int, last: int) -> int:
        """Store these blocks, and return the size of the file."""
        found = self._transport.get(self._url, {"Range": f"bytes={first * BLOCK}-{(last + 1) * BLOCK - 1}"})
        if found is None:
            raise Unreachable(f"{hide_url_credentials(self._url)} is listed by the index, which does not serve it")
        start = 0 if found.total is None else first
        for offset in range(0, len(found.body), BLOCK):
            self._blocks[start + offset // BLOCK] = found.body[offset : offset + BLOCK]
        return len(found.body) if found.total is None else found.total


def local_path(url: str) -> str | None:
    """Return the path that a `file:` URL or a plain path names, and `None` for an HTTP URL."""
    if url.startswith("file:"):
        return urllib.request.url2pathname(urllib.parse.urlsplit(url).path)
    return None if url.startswith(("http://", "https://")) else url


def _host(url: urllib.parse.SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _response(answer: Any) -> Response:
    body = answer.read()
    if answer.headers.get("Content-Encoding") == "gzip":
        body = gzip.decompress(body)
    total = int(answer.headers.get("Content-Range", "").rpartition("/")[2]) if answer.status == 206 else None
    return Response(answer.url, body, answer.headers.get_content_type(), total)
