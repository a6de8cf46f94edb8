"""Which key a route needs."""

from collections.abc import Sequence
from hashlib import blake2s
from hmac import compare_digest

from nextrank.api.call import Call
from nextrank.api.replies import Reply, problem

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json", "/favicon.ico"})
UNAUTHORIZED = problem(401, "unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
FORBIDDEN = problem(403, "forbidden", "This route needs one of NEXTRANK_WRITE_KEYS.")


class Access:
    """A write key opens every route. With write keys alone, ranking stays open to all."""

    def __init__(self, keys: Sequence[str], write_keys: Sequence[str]) -> None:
        # Digests are all of one length, so a comparison's time tells nothing about a key's.
        self._readers = [blake2s(key.encode()).digest() for key in keys]
        self._writers = [blake2s(key.encode()).digest() for key in write_keys]

    def check(self, call: Call) -> Reply | None:
        writes = _writes(call.method, call.path)
        if not (self._readers or (writes and self._writers)):
            return None
        if call.path in PUBLIC_PATHS or call.path.startswith("/static/"):
            return None
        scheme, _, key = call.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            return UNAUTHORIZED
        digest = blake2s(key.strip()).digest()
        if _is_among(digest, self._readers) and not writes:
            return None
        if _is_among(digest, self._writers):
            return None
        return FORBIDDEN if _is_among(digest, self._readers) else UNAUTHORIZED


def _writes(method: str, path: str) -> bool:
    """Reading what is held on a user needs a write key too."""
    if path.startswith(("/users", "/cases")):
        return True
    return path.startswith(("/events", "/items")) and method not in ("GET", "HEAD")


def _is_among(digest: bytes, known: list[bytes]) -> bool:
    found = False
    for each in known:
        found |= compare_digest(digest, each)
    return found
