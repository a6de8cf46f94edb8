"""Live state as the engine and the routes see it. Without a store, it knows the bundle's users."""

import asyncio
from collections.abc import Iterator, Sequence
from time import time as now
from typing import NamedTuple

from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.errors import ConfigError
from nextrank.live import records
from nextrank.live.counters import types_read
from nextrank.live.follower import Follower
from nextrank.live.histories import Histories, as_of, read_keys
from nextrank.live.rankings import Ranked
from nextrank.live.records import owner_of
from nextrank.live.stores import open_store, pages
from nextrank.live.stores.base import ALL, Log, Owned, Record, Store, StoreError
from nextrank.live.writer import StoreWriter
from nextrank.schema.columns import Entries
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

DOWN = Notice(
    "store_unavailable", "The live state is unavailable, so recent events may be missing here."
)
NO_STATE = "This service stores nothing. Start it with --state."
REST_S = 1.0  # after a history could not be read, so that rankings do not each wait in turn


class Held(NamedTuple):
    history: Entries
    stored_events: int
    rankings: list[tuple[str, float]]  # ids and times


class _On(NamedTuple):
    store: Store
    follower: Follower
    writer: StoreWriter


class Live:
    """Its methods are for one event loop."""

    def __init__(
        self,
        settings: LiveSettings,
        served: Sequence[Resources],
        metrics: Metrics,
        *,
        follow: bool = True,
    ) -> None:
        """Histories come from the first of `served` that has them.

        Without `follow`, the journal is read once, and nothing is written or trimmed.
        """
        users = (each.bundle.users for each in served if each.bundle)
        self.users = next((each for each in users if each is not None), None)
        self.is_on = settings.state is not None
        self.has_histories = self.is_on or self.users is not None
        self._histories = Histories(self.users, types_read(served[0]))
        self._events = metrics.counter("events", "Events posted.", "result")
        self._resting_until = 0.0
        self._on: _On | None = None
        if settings.state is not None:
            store = open_store(settings.state, create=follow)
            follower = Follower(store, served, self._histories)
            self._on = _On(store, follower, StoreWriter(store, follower, settings, metrics))
            if follow:
                self._on.writer.start()
            else:
                follower.replay()

    @property
    def warning(self) -> Notice | None:
        """For every ranking, since counters and items go stale too."""
        is_down = self._on is not None and (self._on.writer.is_down or now() < self._resting_until)
        return DOWN if is_down else None

    @property
    def last_event_time(self) -> float | None:
        return self._on.follower.counters.last_event_time if self._on else None

    async def history(self, user_id: str, time: float | None) -> Entries:
        """What came strictly before `time`, or else until now. Callers must not change it."""
        return as_of(await self._whole_history(user_id), time)

    def record(self, ranked: Ranked) -> None:
        """The work is done once the caller has their answer, and before the next request."""
        asyncio.get_running_loop().call_soon(self._writer().rankings.add, ranked)

    async def add_events(self, events: Sequence[Record]) -> int:
        accepted = await self._write(events)
        self._events("accepted").inc(accepted)
        self._events("duplicate").inc(len(events) - accepted)
        return accepted

    async def add_items(self, items: Sequence[Record]) -> None:
        await self._write(items)

    async def delete_item(self, item_id: str) -> None:
        await self._write([records.item_record(item_id, None)], [(Log.ITEMS, owner_of(item_id))])

    async def erase_user(self, user_id: str) -> None:
        owner = owner_of(user_id)
        personal = [(log, owner) for log in records.PERSONAL]
        await self._write([records.erasure_record(owner, now())], personal)

    async def held_on(self, user_id: str) -> Held:
        if self._on is None:
            return Held(self._histories.trained(user_id), 0, [])
        if not self._on.follower.knows_erasures:
            raise StoreError
        events = await read_keys(self._on.store, Log.EVENTS, owner_of(user_id), ALL)
        rankings = await read_keys(self._on.store, Log.RANKINGS, owner_of(user_id), ALL)
        history = self._histories.merged(self._histories.trained(user_id), events)
        return Held(history, len(events), rankings)

    def is_erased(self, user_id: str) -> bool:
        """Until the store has answered once, anyone may be."""
        if self._on and not self._on.follower.knows_erasures:
            return True
        return owner_of(user_id) in self._histories.erased

    def user_ids(self) -> Iterator[str]:
        """Everyone with a history. It reads the whole journal, so it is not for a request."""
        live: dict[str, None] = {}
        if self._on:
            store = self._on.store
            for events, _ in pages(store, Log.EVENTS, 0, store.heads()[Log.EVENTS]):
                live |= dict.fromkeys(event[0] for event in events)
        for user_id in () if self.users is None else self.users.ids():
            if user_id not in live and not self.is_erased(user_id):
                yield user_id
        yield from live

    def close(self) -> None:
        if self._on:
            self._on.writer.stop()
            self._on.store.close()

    def _writer(self) -> StoreWriter:
        if self._on is None:
            raise ConfigError(NO_STATE)
        return self._on.writer

    async def _whole_history(self, user_id: str) -> Entries:
        if self._on is None:
            return self._histories.trained(user_id)
        if not self._on.follower.knows_erasures:
            return Entries([])
        if (cached := self._histories.cached(user_id)) is not None:
            return cached
        cannot_read = self._on.writer.is_down and self._on.writer.lag_s > REST_S
        if not cannot_read and now() >= self._resting_until:
            try:
                return await self._histories.load(user_id, self._on.store)
            except StoreError:
                self._resting_until = now() + REST_S
        return self._histories.trained(user_id)

    async def _write(self, added: Sequence[Record], erase: Sequence[Owned] = ()) -> int:
        return await asyncio.wrap_future(self._writer().submit(added, erase))
