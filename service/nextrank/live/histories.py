"""A user's history: the bundle's, with live events on top.

A worker reads a user's live events from the store once, and then adds what the journal brings.
"""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from time import time as now
from typing import Any

import numpy as np
from cachetools import TTLCache

from nextrank.bundle.users import SAME_TIME_S, Users
from nextrank.live.records import CLOCK_SKEW_S, owner_of
from nextrank.live.stores import decoded
from nextrank.live.stores.base import Log, Store
from nextrank.schema.columns import Entries

MOST_LIVE_EVENTS = 20_000  # of one user; a crawler's would stall the worker
MOST_PENDING = 1000
CACHED_EVENTS = 500_000  # about 50 MB
EVENTS_A_USER_COSTS = 10
CACHED_FOR_S = 900  # after which an event that retention has removed is gone here too

Row = Sequence[Any]  # item, time and type


@dataclass(slots=True)
class _Cached:
    entries: Entries | None = None  # None while the store is being read
    pending: list[Row] = field(default_factory=list)


class Histories:
    def __init__(self, users: Users | None, types: frozenset[str | None] | None) -> None:
        self.users = users
        self.erased: dict[bytes, float] = {}
        self._types = types
        self._cache: TTLCache[bytes, _Cached] = TTLCache(
            CACHED_EVENTS, CACHED_FOR_S, getsizeof=_size
        )
        self._lock = threading.Lock()

    def cached(self, user_id: str) -> Entries | None:
        with self._lock:
            cached = self._cache.get(owner_of(user_id))
            if cached is None or cached.entries is None:
                return None
            if cached.pending:
                cached.entries, cached.pending = self.merged(cached.entries, cached.pending), []
            return cached.entries

    async def load(self, user_id: str, store: Store) -> Entries:
        owner, cached = owner_of(user_id), _Cached()
        with self._lock:  # first, so as to hear of an event or an erasure during the read
            self._cache[owner] = cached
        rows = await read_keys(store, Log.EVENTS, owner, MOST_LIVE_EVENTS)
        entries = self.merged(self.trained(user_id), rows)
        with self._lock:
            if self._cache.get(owner) is cached:
                cached.entries = entries
                self._cache[owner] = cached  # at its real size
        return entries

    def trained(self, user_id: str) -> Entries:
        entries = Entries([]) if self.users is None else self.users.history(user_id)
        if self.erased and (erased_at := self.erased.get(owner_of(user_id))) is not None:
            return _part(entries, slice(_count_before(entries, erased_at), None))
        return entries

    def merged(self, old: Entries, rows: Sequence[Row]) -> Entries:
        """In time order and without duplicates. Events at one time stay in order of arrival."""
        if self._types is not None:
            rows = [row for row in rows if row[2] in self._types]
        if not rows:
            return old
        times = np.full(len(old), np.nan) if old.times is None else old.times
        types = old.types or [None] * len(old)
        kept = _count_before(old, min(map(itemgetter(1), rows)) - SAME_TIME_S)
        micros = (times[kept:] * 1e6).round() / 1e6
        later = dict.fromkeys(zip(old.ids[kept:], micros.tolist(), types[kept:], strict=True))
        if later and self.users is not None and not self.users.has_types:
            rows = [row for row in rows if (row[0], row[1], None) not in later]
        later |= dict.fromkeys(map(tuple, rows))
        new_ids, new_times, new_types = zip(*sorted(later, key=itemgetter(1)), strict=True)
        types = [*types[:kept], *new_types]
        return Entries(
            [*old.ids[:kept], *new_ids],
            times=np.concatenate([times[:kept], new_times]),
            types=types if any(types) else None,
        )

    def add_events(self, events: Sequence[Sequence[Any]]) -> None:
        with self._lock:
            if not self._cache.currsize:  # as all through start-up
                return
            for user_id, item_id, time, kind, _ in events:
                if (cached := self._cache.get(owner := owner_of(user_id))) is not None:
                    cached.pending.append((item_id, time, kind))
                    if len(cached.pending) > MOST_PENDING:
                        self._cache.pop(owner, None)

    def forget(self, erased: Mapping[bytes, float]) -> None:
        with self._lock:
            self.erased |= erased
            for owner in erased:
                self._cache.pop(owner, None)


async def read_keys(store: Store, log: Log, owner: bytes, newest: int) -> list[Any]:
    """In order of arrival."""
    if store.is_local:
        return decoded(store.keys(log, owner, newest))[::-1]
    return decoded(await asyncio.to_thread(store.keys, log, owner, newest))[::-1]


def as_of(entries: Entries, time: float | None) -> Entries:
    """The events strictly before `time`, or else until now, by a clock that may be behind."""
    moment = now() if time is None else time - SAME_TIME_S
    if entries.times is None or not len(entries) or not entries.times[-1] >= moment:
        return entries
    if time is not None:
        return _part(entries, slice(_count_before(entries, moment)))
    past = _part(entries, slice(_count_before(entries, moment + CLOCK_SKEW_S)))
    past.times = np.minimum(entries.times[: len(past)], moment - 0.01)
    return past


def _count_before(entries: Entries, time: float) -> int:
    """Events without a time come first."""
    later = 0 if entries.times is None else np.count_nonzero(entries.times >= time)
    return len(entries) - int(later)


def _part(entries: Entries, part: slice) -> Entries:
    times = None if entries.times is None else entries.times[part]
    return Entries(entries.ids[part], times=times, types=entries.types and entries.types[part])


def _size(cached: _Cached) -> int:
    return min(len(cached.entries or ()) + EVENTS_A_USER_COSTS, CACHED_EVENTS)
