"""HTTP to the service, light enough that a latency of a millisecond is the service's own."""

import os
from typing import NamedTuple
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.util import Url

from nextrank_bench.errors import BenchError

API_KEYS = "NEXTRANK_API_KEYS"
WRITE_KEYS = "NEXTRANK_WRITE_KEYS"


class Reply(NamedTuple):
    status: int
    reason: str
    content: bytes
    retry_after: str | None


class NoReplyError(Exception):
    def __init__(self, cause: Exception) -> None:
        super().__init__(str(cause))
        self.timed_out = isinstance(cause, urllib3.exceptions.ReadTimeoutError)


class Connection:
    def __init__(self, url: str, timeout: float, concurrency: int) -> None:
        base = _parse_url(url)
        self.url = base._replace(auth=None).url.rstrip("/")  # safe to show and to store
        self._reading = _headers(base, API_KEYS, WRITE_KEYS)
        self._writing = _headers(base, WRITE_KEYS, API_KEYS)
        self._timeout = urllib3.Timeout(connect=10, read=timeout)
        proxy = None if proxy_bypass(base.host or "") else getproxies().get(base.scheme or "")
        self._pools = urllib3.PoolManager(maxsize=concurrency)
        self._root = (base.path or "").rstrip("/")
        if proxy:
            via = _parse_url(proxy)
            login = urllib3.make_headers(proxy_basic_auth=via.auth and unquote(via.auth))
            self._pools = urllib3.ProxyManager(via.url, proxy_headers=login, maxsize=concurrency)
            if base.scheme == "http":  # not tunnelled, so the proxy needs the whole address
                self._root = self.url
        self._pool = self._pools.connection_from_url(self.url)

    def close(self) -> None:
        self._pool.close()

    def send(self, route: str, body: bytes | None = None, *, writes: bool = False) -> Reply:
        """A GET, or with a body a POST."""
        try:
            response = self._pool.urlopen(
                "GET" if body is None else "POST",
                f"{self._root}/{route}",
                body,
                self._writing if writes else self._reading,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=30 if body is None else self._timeout,
            )
        except urllib3.exceptions.HTTPError as error:
            raise NoReplyError(error) from None
        wait = response.headers.get("retry-after")
        return Reply(response.status, response.reason or "", response.data, wait)


def _parse_url(url: str) -> Url:
    try:
        parsed = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
    except ValueError:
        parsed = Url()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise BenchError("the service's URL must look like http://127.0.0.1:8000")
    return parsed


def _headers(base: Url, *variables: str) -> dict[str, str]:
    """With the URL's login, or else the first key of the first variable that has one."""
    headers = {"content-type": "application/json"}
    if base.auth:
        return headers | urllib3.make_headers(basic_auth=unquote(base.auth))
    for variable in variables:
        for key in filter(None, map(str.strip, os.environ.get(variable, "").split(","))):
            if not (key.isascii() and key.isprintable()):
                raise BenchError(f"the first key in {variable} must be printable ASCII")
            return headers | {"authorization": f"Bearer {key}"}
    return headers
