"""A user's history: the bundle's, with live events on top.

A worker reads a user's live events from the store once, and then adds what the journal brings.
"""

import asyncio
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter
from time import time as now
from typing import Any

import numpy as np
from cachetools import LRUCache

from nextrank.bundle.users import SAME_TIME_S, Users
from nextrank.live.records import CLOCK_SKEW_S, owner_of
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Page, Store
from nextrank.schema.columns import Entries

MOST_EVENTS = 20_000  # of one user in a ranking; a crawler's would stall the worker
MOST_PENDING = 1000
CACHED_EVENTS = 500_000  # about 50 MB
EVENTS_A_USER_COSTS = 10

Row = Sequence[Any]  # item, time and type


@dataclass(slots=True)
class _Cached:
    oldest: int  # none of its live events has an earlier position
    entries: Entries | None = None  # None while the store is being read
    pending: list[Row] = field(default_factory=list)


class Histories:
    def __init__(self, users: Users | None, types: frozenset[str | None] | None) -> None:
        self.users = users
        self.erased: dict[bytes, float] = {}
        self._types = types
        self._cache: LRUCache[bytes, _Cached] = LRUCache(CACHED_EVENTS, getsizeof=_size)
        self._first = self._head = 0  # the bounds of the store's events
        self._lock = threading.Lock()

    def cached(self, user_id: str) -> Entries | None:
        with self._lock:
            cached = self._cache.get(owner := owner_of(user_id))
            if cached is None or cached.entries is None or cached.oldest < self._first:
                return None
            if cached.pending:
                cached.entries, cached.pending = self._merged(cached.entries, cached.pending), []
                self._cache[owner] = cached  # at its new size
            return cached.entries

    async def load(self, user_id: str, store: Store) -> Entries:
        owner, cached = owner_of(user_id), _Cached(self._head + 1)
        with self._lock:  # first, so as to hear of an event or an erasure during the read
            self._cache[owner] = cached
        if page := store.keys_at_hand(Log.EVENTS, owner):
            entries, oldest = self._read(user_id, [page])
        else:
            pages = owned_pages(store, Log.EVENTS, owner)
            entries, oldest = await asyncio.to_thread(self._read, user_id, pages)
        with self._lock:
            if self._cache.get(owner) is cached:
                cached.entries, cached.oldest = entries, min(cached.oldest, oldest)
                self._cache[owner] = cached  # at its real size
        return entries

    def trained(self, user_id: str, newest: int | None = None) -> Entries:
        entries = Entries([]) if self.users is None else self.users.history(user_id, newest)
        if self.erased and (erased_at := self.erased.get(owner_of(user_id))) is not None:
            return _part(entries, slice(_count_before(entries, erased_at), None))
        return entries

    def untrained(self, user_id: str, rows: Sequence[Row]) -> list[Row]:
        """Return those of a user's stored events that add to their trained history."""
        rows = self._read_types(self._since_erasure(user_id, rows))
        if self.users is None or not rows:
            return list(rows)
        items, times, types, *_ = zip(*rows, strict=False)
        held = self.users.holds([user_id] * len(rows), items, np.array(times, np.float64), types)
        return list(compress(rows, (~held).tolist()))

    def add_events(self, events: Sequence[Sequence[Any]]) -> None:
        with self._lock:
            if not self._cache.currsize:  # as all through start-up
                return
            for user_id, item_id, time, kind, *_ in events:
                if (cached := self._cache.get(owner := owner_of(user_id))) is not None:
                    cached.pending.append((item_id, time, kind))
                    if len(cached.pending) > MOST_PENDING:
                        self._cache.pop(owner, None)

    def forget(self, erased: Mapping[bytes, float]) -> None:
        with self._lock:
            for owner, time in erased.items():
                self.erased[owner] = max(time, self.erased.get(owner, time))
                self._cache.pop(owner, None)

    def note_bounds(self, first: int, head: int) -> None:
        """Note where the store's events start and end, so none is served once it is trimmed."""
        self._first, self._head = first, head

    def clear(self) -> None:
        with self._lock:
            self._cache = LRUCache(CACHED_EVENTS, getsizeof=_size)

    def _read(self, user_id: str, pages: Iterable[Page]) -> tuple[Entries, int]:
        rows: list[Row] = []
        for page in pages:
            rows += decoded(page.joined)
            if len(rows) >= MOST_EVENTS:
                break
        rows = self._since_erasure(user_id, rows[:MOST_EVENTS][::-1])
        return self._merged(self.trained(user_id, MOST_EVENTS), rows), page.position

    def _since_erasure(self, user_id: str, rows: Sequence[Row]) -> list[Row]:
        """Leave out what a store that has just gone back in time may hold again."""
        erased_at = self.erased.get(owner_of(user_id)) if self.erased else None
        return list(rows) if erased_at is None else [row for row in rows if row[1] > erased_at]

    def _read_types(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows if self._types is None else [row for row in rows if row[2] in self._types]

    def _merged(self, old: Entries, rows: Sequence[Row]) -> Entries:
        """Join by time, without duplicates. Events at one time stay in order of arrival."""
        if not (rows := self._read_types(rows)):
            return old
        times = np.full(len(old), np.nan) if old.times is None else old.times
        types = old.types or [None] * len(old)
        kept = _count_before(old, min(map(itemgetter(1), rows)) - SAME_TIME_S)
        micros = (times[kept:] * 1e6).round() / 1e6
        later = dict.fromkeys(zip(old.ids[kept:], micros.tolist(), types[kept:], strict=True))
        if later and self.users is not None and not self.users.has_types:
            rows = [row for row in rows if (row[0], row[1], None) not in later]
        later |= dict.fromkeys(map(itemgetter(0, 1, 2), rows))
        new_ids, new_times, new_types = zip(*sorted(later, key=itemgetter(1)), strict=True)
        types = [*types[:kept], *new_types]
        merged = Entries(
            [*old.ids[:kept], *new_ids],
            times=np.concatenate([times[:kept], new_times]),
            types=types if any(types) else None,
        )
        return merged if len(merged) <= MOST_EVENTS else _part(merged, slice(-MOST_EVENTS, None))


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
