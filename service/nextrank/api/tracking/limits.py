"""Limits who may call the tracking routes from a page, and how fast a public key may write."""

from collections.abc import Sequence
from time import monotonic

from nextrank.http.exchange import Exchange
from nextrank.http.replies import Reply, problem

BURST_S = 10  # a key may spend this many seconds' worth at once
OTHER_ORIGIN = problem(403, "origin_not_allowed", "This page's origin is not in `cors_origins`.")
PREFLIGHT = Reply(
    204,
    b"",
    b"access-control-allow-methods: GET, POST\r\naccess-control-max-age: 7200\r\n",
)


class Origins:
    def __init__(self, allowed: Sequence[str]) -> None:
        self._allowed = {origin.encode() for origin in allowed}

    def screen(self, exchange: Exchange) -> Reply | None:
        """Answer a preflight, refuse another origin, or let the page read whatever the reply is.

        A page can post plain text without a preflight, so leaving out the headers stops nothing.
        """
        headers = exchange.headers
        if (origin := headers.get(b"origin")) is None:
            return None
        is_own = origin.partition(b"://")[2] == headers.get(b"host")
        if not (is_own or origin.lower() in self._allowed or b"*" in self._allowed):
            return OTHER_ORIGIN
        exchange.reply_lines = (
            b"access-control-allow-origin: %s\r\naccess-control-allow-credentials: true\r\n"
            b"access-control-expose-headers: retry-after\r\nvary: origin\r\n" % origin
        )
        if exchange.method != "OPTIONS":
            return None
        if asked := headers.get(b"access-control-request-headers"):
            exchange.reply_lines += b"access-control-allow-headers: %s\r\n" % asked
        return PREFLIGHT


class RateLimit:
    """Keeps a bucket of tokens for each key. A batch may overdraw it, and later ones then wait."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._full_at: dict[bytes, float] = {}

    def wait_s(self, key: bytes) -> float:
        return max(self._full_at.get(key, 0) - monotonic() - BURST_S, 0)

    def spend(self, key: bytes, tokens: float) -> None:
        self._full_at[key] = max(self._full_at.get(key, 0), monotonic()) + tokens / self._per_second
