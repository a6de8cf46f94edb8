"""Live state as the engine and the routes see it. Without a store, it knows the bundle's users."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from time import time as now
from typing import Any

from nextrank.backends.base import Notice
from nextrank.backends.resources import Resources
from nextrank.bundle.users import SAME_TIME_S
from nextrank.errors import NoStateError
from nextrank.live import records
from nextrank.live.arrivals import Arrivals
from nextrank.live.held import held_as_json
from nextrank.live.histories import Histories
from nextrank.live.intake import Intake
from nextrank.live.items import ItemIndex
from nextrank.live.journal import Journal
from nextrank.live.merging import LOGS
from nextrank.live.rankings import Ranked
from nextrank.live.records import CLOCK_SKEW_S, owner_of
from nextrank.live.scenarios import ScenarioVersion, scenario_record
from nextrank.live.stores import decoded, owned_pages, pages
from nextrank.live.stores.base import Log, Owned, Record, Store, StoreError, StoreStatus
from nextrank.live.writer import Written
from nextrank.schema.columns import Entries
from nextrank.schema.ids import is_visitor, trimmed_key, visitor_key
from nextrank.schema.people import Known, Person, Share, person_of, user_behind
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.metrics import Metrics

DOWN = Notice(
    "store_unavailable", "The live state is unavailable, so recent events may be missing here."
)
NO_STATE = "This service stores nothing. Start it with --state."
NO_SCENARIOS: Mapping[str, ScenarioVersion] = {}
ERASED_AT_ONCE = 100  # people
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
        bundles = [each.bundle for each in served if each.bundle]
        bundle = next((each for each in bundles if each.users is not None), served[0].bundle)
        self.users = bundle.users if bundle else None
        self.is_on = settings.state is not None
        self.has_histories = self.is_on or self.users is not None
        self._histories = Histories(bundle)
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

    @property
    def hidden_catalog_items(self) -> int:
        return len(self._journal.items.hidden.ids) if self._journal else 0

    def scenarios(self) -> Mapping[str, ScenarioVersion] | None:
        """Return each live scenario's latest version, or None until the store has answered."""
        return self._journal.follower.scenarios if self._journal else NO_SCENARIOS

    @property
    def store(self) -> Store:
        """Return the store, for reads that are too slow for the event loop."""
        return self._on().store

    async def add_scenario(self, version: ScenarioVersion) -> bool:
        """Store a version, and say whether it was the first to claim its number."""
        return bool((await self._write([scenario_record(version)])).added)

    async def person(
        self, user_id: str | None, anonymous_id: str | None, time: float | None
    ) -> Person:
        """Return who is asking, going by the logins strictly before `time`, or until now."""
        until = now() + CLOCK_SKEW_S if time is None else time - SAME_TIME_S
        sent_id, user_id = user_id, user_id and user_id.strip()
        visitor = None if anonymous_id is None else visitor_key(anonymous_id)
        known = await self._known([key for key in (user_id, visitor) if key is not None])
        behind = user_behind(user_id, known[visitor] if visitor else None, until)
        if behind is not None:
            if behind not in known:
                known |= await self._known([behind])
            if known[behind].logins:
                known |= await self._known(known[behind].visitors_before(until))
        person = person_of(user_id, visitor, until, known.__getitem__)
        if sent_id and sent_id != user_id:  # format 1 stored events under the padded id
            padded = Share(sent_id, (await self._known([sent_id]))[sent_id])
            return person._replace(shares=(*person.shares, padded))
        return person

    def history(self, person: Person, time: float | None) -> Entries:
        """Return what came strictly before `time`, or until now. Callers must not change it."""
        return self._histories.events(person, time)

    def record(self, ranked: Ranked) -> None:
        """Log a ranking once the caller has their answer, and before the next request."""
        asyncio.get_running_loop().call_soon(self._on().rankings.add, ranked)

    async def add(self, intake: Intake) -> Written:
        """Store all of the records or none, and say what became of the events."""
        outcomes = (await self._write([*intake.events, *intake.others])).outcomes
        written = Written(outcomes[: len(intake.events)])
        self._events("accepted").inc(written.added)
        self._events("duplicate").inc(written.outcomes.count(False))
        self._events("erased").inc(written.erased)
        return written

    async def edit_items(self, updates: Sequence[Record], deleted: Sequence[str] = ()) -> None:
        deletions = [records.deletion_of(item_id, now()) for item_id in deleted]
        added = [*(record for record, _ in deletions), *updates]
        await self._write(added, [owned for _, owned in deletions])
        await asyncio.wrap_future(self._on().items.when_followed())

    async def erase(self, sent_key: str) -> None:
        """Erase a person, and the visitors that a user has logged in as."""
        keys = list(dict.fromkeys([sent_key, key := trimmed_key(sent_key)]))
        if not is_visitor(key):
            keys += await asyncio.to_thread(self._all_visitors, key)
        # The user goes last, so that a call that fails midway can be repeated.
        for start in reversed(range(0, len(keys), ERASED_AT_ONCE)):
            erasures = [
                records.erasure_of(owner_of(each), now())
                for each in keys[start : start + ERASED_AT_ONCE]
            ]
            added = [record for record, _ in erasures]
            await self._write(added, [each for _, owned in erasures for each in owned])

    async def first_receipts(self, receipts: Mapping[bytes, object]) -> dict[bytes, Any]:
        """Store a receipt under each digest, and return the earlier ones that were there."""
        try:
            sent = [records.receipt_record(*each) for each in receipts.items()]
            outcomes = (await self._write(sent)).outcomes
        except StoreError as error:  # whatever became of the receipts, no event was stored
            raise StoreError from error
        if not (known := [key for key, new in zip(receipts, outcomes, strict=True) if not new]):
            return {}
        read = partial(self.store.owned, Log.RECEIPTS, bodies=True)
        pages = await asyncio.to_thread(lambda: [read(key).joined for key in known])
        return {key: decoded(page)[0] for key, page in zip(known, pages, strict=True) if page}

    def held_on(self, key: str) -> bytes:
        """Return all that is held on a person, as JSON. It is slow, so use another thread."""
        if self._journal is None:
            return held_as_json(key, self._histories, None)
        store, follower = self._journal.store, self._journal.follower
        if (before := follower.caught_up) is None or owner_of(key) in follower.lost_erasures:
            raise StoreError
        held = held_as_json(key, self._histories, store)
        if store.status(before.mark).change_since(before) not in (None, "out_of_reach"):
            raise StoreError  # the store may have brought an erased user back
        return held

    def erased_at(self, key: str) -> float:
        """Return when this person was last erased, or -1."""
        return self._histories.erased.get(owner_of(key), -1)

    def is_erased(self, user_id: str) -> bool:
        """Say whether the user was erased. Until the store has answered once, anyone may be."""
        if self._journal and not self._journal.follower.knows_erasures:
            return True
        return owner_of(user_id) in self._histories.erased

    def user_ids(self) -> Iterator[str]:
        """Yield every known user. It reads the whole journal, so it is not for a request."""
        live: dict[str, None] = {}
        for log in LOGS if self._journal else ():
            store = self.store
            for bodies, _ in pages(store, log, 0, store.status().heads[log]):
                live |= dict.fromkeys(body[0] for body in bodies if not is_visitor(body[0]))
        for key in () if self.users is None else self.users.ids():
            if not (key in live or is_visitor(key) or self.is_erased(key)):
                yield key
        yield from live

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _on(self) -> Journal:
        if self._journal is None:
            raise NoStateError(NO_STATE)
        return self._journal

    async def _first_arrival(self, request: bytes) -> float:
        """Return when any worker first got the request with this digest, which may be now."""
        earlier = await self.first_receipts({request: (arrived := now())})
        return float(earlier.get(request, arrived))

    async def _known(self, keys: Sequence[str]) -> dict[str, Known]:
        histories, journal = self._histories, self._journal
        if journal and not journal.follower.knows_erasures:
            return dict.fromkeys(keys, Known())
        found = {key: known for key in keys if (known := histories.cached(key)) is not None}
        if not (lacking := [key for key in keys if key not in found]):
            return found
        cannot_read = journal and journal.writer.is_down and journal.writer.lag_s > REST_S
        if not cannot_read and now() >= self._resting_until:
            try:
                return found | await histories.load(lacking, journal.store if journal else None)
            except StoreError:
                self._resting_until = now() + REST_S
        return found | {key: histories.merger.trained(key) for key in lacking}

    def _all_visitors(self, user_id: str) -> list[str]:
        stored = owned_pages(self.store, Log.VISITORS, owner_of(user_id))
        visitors = {visitor for page in stored for visitor, _ in decoded(page.joined)}
        return sorted(
            visitors.union(key for _, key in self._histories.merger.trained(user_id, 0).logins)
        )

    async def _write(self, added: Sequence[Record], erase: Sequence[Owned] = ()) -> Written:
        return await asyncio.wrap_future(self._on().writer.submit(added, erase))
