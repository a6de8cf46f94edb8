"""Serves a person's history and attributes: the bundle's, with live records on top.

A worker reads a key's records from the store once, and then adds what the journal brings.
"""

import asyncio
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import time as now

import numpy as np
from cachetools import LRUCache

from nextrank.bundle import Bundle
from nextrank.bundle.users import SAME_TIME_S
from nextrank.live.merging import LOGS, Merger
from nextrank.live.records import CLOCK_SKEW_S, Body, owner_of
from nextrank.live.stores import decoded, owned_pages
from nextrank.live.stores.base import Log, Page, Store, StoreStatus
from nextrank.schema.columns import Entries
from nextrank.schema.people import MOST_EVENTS, Known, Person

MOST_PENDING = 1000
CACHED_EVENTS = 500_000  # about 50 MB
EVENTS_A_USER_COSTS = 10

Pages = Mapping[Log, Iterable[Page]]


@dataclass(slots=True)
class _Cached:
    oldest: dict[Log, int]  # none of its records has an earlier position
    known: Known | None = None  # None while the store is being read
    pending: dict[Log, list[Body]] = field(default_factory=dict)
    joined: tuple[Person, Entries] | None = None  # the last history that was put together


class Histories:
    def __init__(self, bundle: Bundle | None) -> None:
        self.erased: dict[bytes, float] = {}
        self.merger = Merger(bundle, self.erased)
        self._cache: LRUCache[bytes, _Cached] = LRUCache(CACHED_EVENTS, getsizeof=_size)
        self._firsts = self._heads = dict.fromkeys(LOGS, 0)  # the bounds of the store's logs
        self._lock = threading.Lock()

    def cached(self, key: str) -> Known | None:
        with self._lock:
            cached = self._cache.get(owner := owner_of(key))
            if cached is None or cached.known is None:
                return None
            for log, oldest in cached.oldest.items():
                if oldest < self._firsts[log]:
                    return None
            if cached.pending:
                cached.known = self.merger.merged(key, cached.known, cached.pending)
                cached.pending, cached.joined = {}, None
                self._cache[owner] = cached  # at its new size
            return cached.known

    async def load(self, keys: Sequence[str], store: Store | None) -> dict[str, Known]:
        """Read these keys and cache them. Without a store, the bundle is all there is."""
        with self._lock:  # first, so as to hear of an event or an erasure during the read
            heads = self._heads
            started = {key: _Cached({log: heads[log] + 1 for log in LOGS}) for key in keys}
            self._cache.update({owner_of(key): cached for key, cached in started.items()})
        # The logs of logins and attributes are mostly empty, and then cost nothing.
        logs = [log for log in LOGS if log == Log.EVENTS or heads[log]] if store else []
        found, slow = {}, []
        for key in keys:
            pages = {log: store.at_hand(log, owner_of(key)) for log in logs if store}
            if None in pages.values():
                slow.append(key)
            else:
                found[key] = self._read(key, {log: [page] for log, page in pages.items() if page})
        if slow and store:
            read = partial(self._read_all, store, logs)
            found |= await asyncio.to_thread(lambda: {key: read(key) for key in slow})
        with self._lock:
            for key, cached in started.items():
                if self._cache.get(owner := owner_of(key)) is cached:
                    cached.known, oldest = found[key]
                    cached.oldest |= {log: min(cached.oldest[log], oldest[log]) for log in oldest}
                    self._cache[owner] = cached  # at its real size
        return {key: known for key, (known, _) in found.items()}

    def without_events(self, key: str, store: Store | None) -> Known:
        """Return a key's logins and attributes, read anew. It is not for the event loop."""
        known = self._read_all(store, LOGS[1:], key)[0] if store else self.merger.trained(key, 0)
        return Known(Entries([]), known.logins, known.attributes)

    def events(self, person: Person, time: float | None) -> Entries:
        """Return what came strictly before `time`, or until now. Callers must not change it."""
        parts = [share.known.events for share in person.shares]
        if len(parts) == 1 and not (person.shares[0].logins or parts[0].orders):
            return as_of(parts[0], time)
        if not parts or any(as_of(part, time) is not part for part in parts):
            return person.events(partial(as_of, time=time))
        with self._lock:
            cached = self._cache.get(owner_of(person.user_id or person.shares[0].key))
        if cached and (joined := cached.joined) and joined[0] == person:
            return joined[1]
        events = person.events(lambda part: part)
        if cached:
            cached.joined = person, events
        return events

    def add(self, log: Log, bodies: Sequence[Body]) -> None:
        with self._lock:
            if not self._cache.currsize:  # as all through start-up
                return
            for body in bodies:
                if (cached := self._cache.get(owner := owner_of(body[0]))) is not None:
                    cached.pending.setdefault(log, []).append(body)
                    if len(cached.pending[log]) > MOST_PENDING:
                        self._cache.pop(owner, None)

    def forget(self, erased: Mapping[bytes, float]) -> None:
        with self._lock:
            for owner, time in erased.items():
                self.erased[owner] = max(time, self.erased.get(owner, time))
                self._cache.pop(owner, None)

    def note_heads(self, status: StoreStatus) -> None:
        """Note where the logs end, before their news is added, so that a load misses neither."""
        with self._lock:
            self._heads = status.heads

    def note_firsts(self, status: StoreStatus) -> None:
        """Note where the logs start, so that no record is served once it is trimmed."""
        self._firsts = status.firsts

    def clear(self) -> None:
        with self._lock:
            self._cache = LRUCache(CACHED_EVENTS, getsizeof=_size)

    def _read_all(
        self, store: Store, logs: Sequence[Log], key: str
    ) -> tuple[Known, dict[Log, int]]:
        return self._read(key, {log: owned_pages(store, log, owner_of(key), True) for log in logs})

    def _read(self, key: str, pages: Pages) -> tuple[Known, dict[Log, int]]:
        records: dict[Log, list[Body]] = {log: [] for log in pages}
        oldest = {}
        for log, rows in records.items():
            for page in pages[log]:
                rows += decoded(page.joined)
                oldest[log] = page.position
                if len(rows) >= MOST_EVENTS:
                    break
            rows[:] = rows[:MOST_EVENTS][::-1]
        trained = self.merger.trained(key, MOST_EVENTS if Log.EVENTS in pages or not pages else 0)
        return self.merger.merged(key, trained, records), oldest


def as_of(entries: Entries, time: float | None) -> Entries:
    """Return the events strictly before `time`, or until now, by a clock that may be behind."""
    moment = now() if time is None else time - SAME_TIME_S
    if entries.times is None or not len(entries) or not entries.times[-1] >= moment:
        return entries
    if time is not None:
        return entries.before(moment)
    past = entries.take(slice(entries.count_before(moment + CLOCK_SKEW_S)))
    past.times = np.minimum(entries.times[: len(past)], moment - 0.01)
    return past


def _size(cached: _Cached) -> int:
    if (known := cached.known) is None:
        return EVENTS_A_USER_COSTS
    copies = 2 if known.logins or known.events.orders else 1  # the joined history is another
    size = copies * len(known.events) + len(known.logins) + len(known.attributes)
    return min(size + EVENTS_A_USER_COSTS, CACHED_EVENTS)
