"""Dates the events that come without a time, so that a retried batch counts once."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from hashlib import blake2b
from time import time as now

from cachetools import TTLCache

from nextrank.live.stores.base import OWNER_BYTES, UnknownOutcomeError

MOST_IN_DOUBT, IN_DOUBT_FOR_S = 10_000, 600


class Arrivals:
    """Gives a retry the time of its first try, which makes its events duplicates.

    With a key, that time is in the store, where every worker finds it. Without one, a worker
    remembers the bodies whose outcome it could not tell.
    """

    def __init__(self, stored_time: Callable[[bytes], Awaitable[float]]) -> None:
        self._stored_time = stored_time
        self._in_doubt: TTLCache[bytes, float] = TTLCache(MOST_IN_DOUBT, IN_DOUBT_FOR_S)

    @asynccontextmanager
    async def dating(self, body: bytes, key: str | None) -> AsyncIterator[float]:
        """Yield the time for a body's undated events, which the caller then stores."""
        if key:
            yield await self._stored_time(_digest(body, key))
            return
        earlier = self._in_doubt.pop(_digest(body), None) if self._in_doubt else None
        try:
            yield (arrived := earlier or now())
        except BaseException as error:
            if earlier or isinstance(error, UnknownOutcomeError):
                self._in_doubt[_digest(body)] = arrived
            raise


def _digest(body: bytes, key: str = "") -> bytes:
    digest = blake2b(f"{key}\n".encode(), digest_size=OWNER_BYTES)
    digest.update(body)
    return digest.digest()
