"""Live state as the engine and the routes see it. Without a store, it knows the bundle's users."""

import asyncio
from collections.abc import Iterator, Sequence
from time import time as now

from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.errors import ConfigError
from nextrank.live import records
from nextrank.live.arrivals import Arrivals
from nextrank.live.counters import types_read
from nextrank.live.held import held_as_json
from nextrank.live.histories import MOST_EVENTS, Histories, as_of
from nextrank.live.items import ItemIndex
from nextrank.live.journal import Journal
from nextrank.live.rankings import Ranked
from nextrank.live.records import owner_of
from nextrank.live.stores import pages
from nextrank.live.stores.base import Log, Owned, Record, StoreError, StoreStatus
from nextrank.live.writer import Written
from nextrank.schema.columns import Entries
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

DOWN = Notice(
    "store_unavailable", "The live state is unavailable, so recent events may be missing here."
)
NO_STATE = "This service stores nothing. Start it with --state."
REST_S = 1.0  # after a history could not be read, so that rankings do not each wait in turn


class Live:
    """Its methods are for one event loop."""

    def __init__(
        self,
        settings: LiveSettings,
        served: Sequence[Resources],
        metrics: Metrics,
        indexes: Sequence[ItemIndex] = (),
        *,
        follow: bool = True,
    ) -> None:
        """Take histories from the first of `served` that has them. `indexes` has one each, or none.

        Without `follow`, the journal is read once, and nothing is written or trimmed.
        """
        users = (each.bundle.users for each in served if each.bundle)
        self.users = next((each for each in users if each is not None), None)
        self.is_on = settings.state is not None
        self.has_histories = self.is_on or self.users is not None
        self._histories = Histories(self.users, types_read(served[0]))
        self._events = metrics.counter("events", "Events posted.", "result")
        self.arrivals = Arrivals(self._first_arrival)
        self._resting_until = 0.0
        self._journal: Journal | None = None
        if self.is_on:
            self._journal = Journal(settings, served, indexes, self._histories, metrics, follow)

    @property
    def warning(self) -> Notice | None:
        """Return the warning for every ranking, since counters and items go stale too."""
        is_down = self._journal and (self._journal.writer.is_down or now() < self._resting_until)
        return DOWN if is_down else None

    @property
    def last_event_time(self) -> float | None:
        return self._journal.follower.counters.last_event_time if self._journal else None

    @property
    def status(self) -> StoreStatus | None:
        return self._journal.follower.caught_up if self._journal else None

    async def history(self, user_id: str, time: float | None) -> Entries:
        """Return what came strictly before `time`, or until now. Callers must not change it."""
        return as_of(await self._whole_history(user_id), time)

    def record(self, ranked: Ranked) -> None:
        """Log a ranking once the caller has their answer, and before the next request."""
        asyncio.get_running_loop().call_soon(self._on().rankings.add, ranked)

    async def add_events(self, events: Sequence[Record]) -> Written:
        written = await self._write(events)
        self._events("accepted").inc(written.added)
        self._events("duplicate").inc(len(events) - sum(written))
        self._events("erased").inc(written.erased)
        return written

    async def add_items(self, items: Sequence[Record], erase: Sequence[Owned] = ()) -> None:
        await self._write(items, erase)
        await asyncio.wrap_future(self._on().items.when_followed())

    async def delete_item(self, item_id: str) -> None:
        await self.add_items([records.item_record(item_id, None)], [(Log.ITEMS, owner_of(item_id))])

    async def erase_user(self, user_id: str) -> None:
        record, owned = records.erasure_of(owner_of(user_id), now())
        await self._write([record], owned)

    def held_on(self, user_id: str) -> bytes:
        """Return all that is held on a user, as JSON. It is slow, so call it on another thread."""
        if self._journal is None:
            return held_as_json(user_id, self._histories, None)
        store, follower = self._journal.store, self._journal.follower
        if (before := follower.caught_up) is None or owner_of(user_id) in follower.lost_erasures:
            raise StoreError
        held = held_as_json(user_id, self._histories, store)
        if store.status(before.mark).change_since(before) not in (None, "out_of_reach"):
            raise StoreError  # the store may have brought an erased user back
        return held

    def is_erased(self, user_id: str) -> bool:
        """Say whether the user was erased. Until the store has answered once, anyone may be."""
        if self._journal and not self._journal.follower.knows_erasures:
            return True
        return owner_of(user_id) in self._histories.erased

    def user_ids(self) -> Iterator[str]:
        """Yield everyone with a history. It reads the whole journal, so it is not for a request."""
        live: dict[str, None] = {}
        if self._journal:
            store = self._journal.store
            for events, _ in pages(store, Log.EVENTS, 0, store.status().heads[Log.EVENTS]):
                live |= dict.fromkeys(event[0] for event in events)
        for user_id in () if self.users is None else self.users.ids():
            if user_id not in live and not self.is_erased(user_id):
                yield user_id
        yield from live

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _on(self) -> Journal:
        if self._journal is None:
            raise ConfigError(NO_STATE)
        return self._journal

    async def _first_arrival(self, request: bytes) -> float:
        """Return when any worker first got the request with this digest, which may be now."""
        try:
            if (await self._write([records.receipt_record(request, arrived := now())])).added:
                return arrived
        except StoreError as error:  # whatever became of the receipt, no event was stored
            raise StoreError from error
        receipt = await asyncio.to_thread(
            self._on().store.owned, Log.RECEIPTS, request, bodies=True
        )
        return float(receipt.joined or arrived)

    async def _whole_history(self, user_id: str) -> Entries:
        if (journal := self._journal) is None:
            return self._histories.trained(user_id, MOST_EVENTS)
        if not journal.follower.knows_erasures:
            return Entries([])
        if (cached := self._histories.cached(user_id)) is not None:
            return cached
        cannot_read = journal.writer.is_down and journal.writer.lag_s > REST_S
        if not cannot_read and now() >= self._resting_until:
            try:
                return await self._histories.load(user_id, journal.store)
            except StoreError:
                self._resting_until = now() + REST_S
        return self._histories.trained(user_id, MOST_EVENTS)

    async def _write(self, added: Sequence[Record], erase: Sequence[Owned] = ()) -> Written:
        return await asyncio.wrap_future(self._on().writer.submit(added, erase))
