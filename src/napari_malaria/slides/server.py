"""Asking a web server for a slide's bytes.

Only the server that the user named is contacted: no proxy is used, and no redirection to another is followed.
"""

import base64
import re
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, SSLError

from napari_malaria.errors import InputError
from napari_malaria.slides.address import Address
from napari_malaria.slides.checks import MAX_TILE_BYTES
from napari_malaria.slides.disk_cache import DiskCache

CONNECTIONS = 32
TIMEOUT_S = 15
PAUSES_S = (0.25, 1, 3)  # before each further attempt
MOST_REDIRECTIONS = 5
ABSENT, REFUSED, BUSY = (404, 410), (401, 403), (408, 429)


class Headers(NamedTuple):
    size: int | None  # of the whole file
    version: str  # changes when the file does, if the server says
    is_part: bool


class Refused(InputError):
    """The server wants a password or a token."""


class _TryAgain(Exception):
    """A fault that may pass."""


@cache
def _connections() -> urllib3.PoolManager:
    return urllib3.PoolManager(maxsize=CONNECTIONS, block=True, retries=False)


class Server:
    """The server of one slide. Safe to use from several threads."""

    def __init__(self, address: Address) -> None:
        self.address, self.cache = address, DiskCache()
        self.version: str | None = None  # of the slide. Until it is known, the cache is not used.
        parts = urlsplit(address.url)
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
        self._headers = {"User-Agent": "napari-malaria"}
        if parts.username or parts.password:
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def get(self, address: Address, start: int | None = None, length: int | None = None) -> bytes | None:
        """A file or a part of it, or None if the server has none such. A negative `start` counts from the end."""
        key = self.version, str(address), start, length
        if self.version and (data := self.cache.get(key)) is not None:
            return data
        if length == 0:
            return b""
        data, headers = self.fetch(address, start, length)
        if data is not None and start is not None and not headers.is_part:
            data = data[start:][:length]
        if self.version and data is not None:
            self.cache.put(key, data)
        return data

    def fetch(
        self, address: Address, start: int | None = None, length: int | None = None, most: int = MAX_TILE_BYTES
    ) -> tuple[bytes | None, Headers]:
        """Never from the cache. A server that can't send parts sends it all. Little more than `most` is taken."""
        parts: list[bytes] = []

        def receive(response: urllib3.BaseHTTPResponse) -> None:
            parts.clear()
            size = 0
            for part in response.stream(2**16):
                parts.append(part)
                if (size := size + len(part)) > most:
                    return

        headers = self.ask(address, receive, start, length)
        return (b"".join(parts), headers) if headers else (None, Headers(None, "", False))

    def ask(
        self,
        address: Address,
        receive: Callable[[urllib3.BaseHTTPResponse], None],
        start: int | None = None,
        length: int | None = None,
    ) -> Headers | None:
        """`receive` reads the answer, and is called anew if that breaks off. None means that there is no such file."""
        wanted = dict(self._headers)
        if start is not None:
            end = "" if start < 0 else "-" if length is None else f"-{start + length - 1}"
            wanted["Range"] = f"bytes={start}{end}"
        for pause in (*PAUSES_S, None):
            try:
                return self._attempt(address, wanted, receive)
            except (HTTPError, _TryAgain) as error:
                cause = _in_words(error)  # the library's own words would quote the address, with its token
                is_lasting = isinstance(error, SSLError) and "certificate" in str(error)
            if pause is None or is_lasting:
                break
            time.sleep(pause)
        raise InputError(f"{self.address}: {cause}. Nothing is lost: try again later, and an analysis will resume.")

    def _attempt(
        self, address: Address, wanted: dict[str, str], receive: Callable[[urllib3.BaseHTTPResponse], None]
    ) -> Headers | None:
        url = urlsplit(str(address))._replace(query=urlsplit(address.url).query).geturl()
        for _ in range(MOST_REDIRECTIONS):
            options = {"redirect": False, "preload_content": False, "timeout": TIMEOUT_S}
            response = _connections().request("GET", url, headers=wanted, **options)  # type: ignore[arg-type]
            try:
                if not (location := response.get_redirect_location()):
                    return self._answer(response, receive)
                url = self._followed(url, location)
            finally:
                if (response.length_remaining or 0) < 2**16 and response.status >= 300:
                    response.drain_conn()
                if not response.isclosed():  # type: ignore[attr-defined]
                    response.close()
                response.release_conn()
        raise InputError(f"{self.address}: the server redirects it in a circle")

    def _answer(
        self, response: urllib3.BaseHTTPResponse, receive: Callable[[urllib3.BaseHTTPResponse], None]
    ) -> Headers | None:
        status, headers = response.status, response.headers
        if status in ABSENT:
            return None
        if status in REFUSED:
            raise Refused(f"{self.address}: the server refuses it ({status}). Is a password or token missing or old?")
        if status >= 500 or status in BUSY:
            raise _TryAgain(f"the server keeps failing ({status})")
        if status not in (200, 206):
            raise InputError(f"{self.address}: the server's answer ({status}) is no part of a slide")
        if headers.get("Content-Type", "").startswith("text/html"):
            raise InputError(f"{self.address}: the server sent a web page, not a slide. Is it asking you to log in?")
        receive(response)
        size = re.search(r"(?:^|/)(\d+)$", headers.get("Content-Range" if status == 206 else "Content-Length", ""))
        version = headers.get("ETag", "") + headers.get("Last-Modified", "")
        return Headers(int(size[1]) if size else None, version, status == 206)

    def _followed(self, url: str, location: str) -> str:
        old, new = urlsplit(url), urlsplit(urljoin(url, location))
        is_upgrade = (old.scheme, new.scheme, old.port, new.port) == ("http", "https", None, None)
        if new.hostname != old.hostname or not (is_upgrade or (new.scheme, new.port) == (old.scheme, old.port)):
            elsewhere = Address(new.geturl())
            raise InputError(f"{self.address}: the server points to {elsewhere}. If you trust that, open it instead.")
        return new.geturl()


def _in_words(error: Exception) -> str:
    if isinstance(error, _TryAgain):
        return str(error)
    if isinstance(error, SSLError):
        return "the connection is not secure, or the server's certificate is not trusted"
    if isinstance(error, NewConnectionError):
        return "the server can't be reached"
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return "the server does not answer in time"
    return "the connection keeps breaking"
