"""Decides which key a route needs, and checks that a request has it."""

from collections.abc import Sequence
from hashlib import blake2s

from nextrank.http.exchange import Exchange
from nextrank.http.replies import Reply, problem

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/favicon.ico"})
WRITABLE = ("/events", "/items")
PERSONAL = ("/users", "/cases")  # even reading these needs a write key
UNAUTHORIZED = problem(401, "unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
FORBIDDEN = problem(403, "forbidden", "This route needs one of NEXTRANK_WRITE_KEYS.")


class Access:
    """Checks keys. A write key opens every route; with only write keys set, anyone may rank."""

    def __init__(self, keys: Sequence[str], write_keys: Sequence[str]) -> None:
        # Keys are looked up by digest, so the time of a lookup reveals nothing about a key.
        self._readers = {blake2s(key.encode()).digest() for key in keys}
        self._writers = {blake2s(key.encode()).digest() for key in write_keys}

    def check(self, exchange: Exchange) -> Reply | None:
        """Return a refusal unless the request has the key that its route needs."""
        path, changes = exchange.path, exchange.method not in ("GET", "HEAD")
        needs_writer = path.startswith(PERSONAL) or (changes and path.startswith(WRITABLE))
        if not (self._readers or (needs_writer and self._writers)):
            return None
        if path in PUBLIC_PATHS or path.startswith("/static/"):
            return None
        scheme, _, key = exchange.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return UNAUTHORIZED
        digest = blake2s(key.strip()).digest()
        if digest in self._writers or (digest in self._readers and not needs_writer):
            return None
        return FORBIDDEN if digest in self._readers else UNAUTHORIZED
