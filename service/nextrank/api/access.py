"""Decides which key a route needs, and checks that a request has it."""

import re
from base64 import b64decode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import blake2s
from urllib.parse import parse_qs

from nextrank.errors import ConfigError
from nextrank.http.exchange import Exchange
from nextrank.http.replies import Reply, problem

PAGES = frozenset({"/", "/docs", "/console", "/console/"})  # they hold no data, and ask for a key
PUBLIC_PATHS = PAGES | {"/healthz", "/readyz", "/openapi.json", "/favicon.ico"}
WRITABLE = ("/events", "/items", "/catalog")
CONSOLE = ("/stats", "/problems", "/tests", "/scenarios", "/retrains", "/rollback")
PRIVATE = ("/users", "/cases", *CONSOLE)  # even reading these needs a write key
TRACKING = ("/v1/", "/beacon/v1/", "/sourceConfig")  # these routes check their own key
UNAUTHORIZED = problem(401, "unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
FORBIDDEN = problem(403, "forbidden", "This route needs one of NEXTRANK_WRITE_KEYS.")
ONLY_TRACKS = problem(
    403, "forbidden", "One of NEXTRANK_TRACK_KEYS opens the tracking routes alone."
)
NO_TRACK_KEY = problem(401, "unauthorized", "Send one of NEXTRANK_TRACK_KEYS as the write key.")
KEY_IN_BODY = re.compile(rb'"writeKey"\s*:\s*"([^"]{1,512})"')


class Access:
    """Checks keys. A write key opens every route; without ranking keys, anyone may rank."""

    def __init__(
        self, keys: Sequence[str], write_keys: Sequence[str], track_keys: Sequence[str] = ()
    ) -> None:
        # Keys are looked up by digest, so the time of a lookup reveals nothing about a key.
        self._readers, self._writers, self._trackers = (
            {_digest(key.encode()) for key in each} for each in (keys, write_keys, track_keys)
        )
        self._is_open = not (self._readers or self._writers or self._trackers)
        if self._trackers & (self._readers | self._writers):
            raise ConfigError("A key in NEXTRANK_TRACK_KEYS is public, so it can be no other key.")

    def check(self, exchange: Exchange) -> Reply | None:
        """Return a refusal unless the request has the key that its route needs."""
        if self._is_open:
            return None
        path, changes = exchange.path, exchange.method not in ("GET", "HEAD")
        if path in PUBLIC_PATHS or path.startswith(("/static/", *TRACKING)):
            return None
        scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
        if self._trackers and _digest(_key_in_header(exchange.headers)) in self._trackers:
            return ONLY_TRACKS
        needs_writer = path.startswith(PRIVATE) or (changes and path.startswith(WRITABLE))
        if not (self._readers or needs_writer):
            return None
        if scheme.lower() != b"bearer":
            return UNAUTHORIZED
        digest = _digest(key.strip())
        if digest in self._writers or (digest in self._readers and not needs_writer):
            return None
        return FORBIDDEN if digest in self._readers else UNAUTHORIZED

    def may_write(self, authorization: str) -> bool:
        """Say whether a caller with this header, whom `check` let in, may use every route."""
        key = authorization.partition(" ")[2].strip().encode("latin-1")
        return self._is_open or _digest(key) in self._writers

    def tracker(self, exchange: Exchange) -> Reply | bytes | None:
        """Return a refusal, or a public key's digest, or None for a caller without a rate limit."""
        if self._is_open:
            return None
        in_query = parse_qs(exchange.target.partition(b"?")[2].decode("latin-1")).get("writeKey")
        key = _key_in_header(exchange.headers) or (in_query[0].encode() if in_query else b"")
        if not key and (found := KEY_IN_BODY.search(exchange.body)):
            key = found[1]
        if (digest := _digest(key)) in self._trackers:
            return digest
        return None if digest in self._writers else NO_TRACK_KEY


def _key_in_header(headers: Mapping[bytes, bytes]) -> bytes:
    """Return a bearer key, or the user name of basic authentication, as Segment's SDKs send it."""
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(key).removesuffix(b":")
    return key.strip()


def _digest(key: bytes) -> bytes:
    return blake2s(key).digest()
