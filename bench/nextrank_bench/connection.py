"""HTTP to the service.

The standard library's client, since httpx and urllib3 each add about as much time to a request as
a fast backend takes to answer it.
"""

import os
from base64 import b64encode
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from queue import Empty, SimpleQueue
from select import select
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from nextrank_bench.errors import BenchError

API_KEYS = "NEXTRANK_API_KEYS"
WRITE_KEYS = "NEXTRANK_WRITE_KEYS"
CONNECT_TIMEOUT_S = 10
LOOKUP_TIMEOUT_S = 30


class Reply(NamedTuple):
    status: int
    reason: str
    content: bytes
    retry_after: str | None


class NoReplyError(Exception):
    def __init__(self, cause: Exception, timed_out: bool) -> None:
        super().__init__(str(cause))
        self.timed_out = timed_out


class Connection:
    """Keeps a socket open for each request that is in flight at once."""

    def __init__(self, url: str, timeout: float) -> None:
        self._base = base = _parse_url(url)
        self._address = base.netloc.rpartition("@")[2]
        self._root = base.path.rstrip("/")
        self.url = f"{base.scheme}://{self._address}{self._root}"  # safe to show and to store
        self._timeout = timeout
        self._idle: SimpleQueue[HTTPConnection] = SimpleQueue()
        proxy = None if proxy_bypass(self._address) else getproxies().get(base.scheme)
        self._proxy = _parse_url(proxy) if proxy else None
        common = {"content-type": "application/json"}
        if self._proxy and base.scheme == "http":  # not tunnelled, so the proxy reads each request
            self._root = self.url
            common |= _login(self._proxy, "proxy-authorization")
        self._reading = common | (_login(base, "authorization") or _key(API_KEYS, WRITE_KEYS))
        self._writing = common | (_login(base, "authorization") or _key(WRITE_KEYS, API_KEYS))

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def send(self, route: str, body: bytes | None = None, *, writes: bool = False) -> Reply:
        """A GET, or with a body a POST."""
        http, connected = self._take(), False
        try:
            if http.sock is None:
                http.connect()
            connected = True
            http.sock.settimeout(LOOKUP_TIMEOUT_S if body is None else self._timeout)
            headers = self._writing if writes else self._reading
            http.request("GET" if body is None else "POST", f"{self._root}/{route}", body, headers)
            reply = http.getresponse()
            return Reply(reply.status, reply.reason, reply.read(), reply.getheader("retry-after"))
        except (OSError, HTTPException, UnicodeError) as error:
            http.close()
            raise NoReplyError(error, connected and isinstance(error, TimeoutError)) from None
        finally:
            self._idle.put(http)

    def _take(self) -> HTTPConnection:
        try:
            http = self._idle.get_nowait()
        except Empty:
            return self._new()
        if http.sock and select([http.sock], [], [], 0)[0]:  # the service closed it while idle
            http.close()
        return http

    def _new(self) -> HTTPConnection:
        kind = HTTPSConnection if self._base.scheme == "https" else HTTPConnection
        peer = self._proxy or self._base
        http = kind(peer.netloc.rpartition("@")[2], timeout=CONNECT_TIMEOUT_S)
        if self._proxy and kind is HTTPSConnection:
            http.set_tunnel(self._address, headers=_login(self._proxy, "proxy-authorization"))
        return http


def _parse_url(url: str) -> SplitResult:
    try:
        parsed = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        valid = parsed.scheme in ("http", "https") and parsed.hostname and parsed.port != 0
    except ValueError:
        valid = False
    if not valid or " " in parsed.netloc:
        raise BenchError("the service's URL must look like http://127.0.0.1:8000")
    return parsed


def _login(url: SplitResult, header: str) -> dict[str, str]:
    pair = unquote(f"{url.username}:{url.password or ''}").encode()
    return {header: f"Basic {b64encode(pair).decode()}"} if url.username else {}


def _key(*variables: str) -> dict[str, str]:
    """The first key of the first variable that has one."""
    for variable in variables:
        for key in filter(None, map(str.strip, os.environ.get(variable, "").split(","))):
            if not (key.isascii() and key.isprintable()):
                raise BenchError(f"the first key in {variable} must be printable ASCII")
            return {"authorization": f"Bearer {key}"}
    return {}
