"""Follows the logs of rankings and events, and adds each record to the sums exactly once.

One write holds a batch's sums, its ledger and how far the logs have been read. Its guard refuses it
if another replica has summed meanwhile, so any number of them may try.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from time import time as now

import msgspec
from orjson import loads

from nextrank.errors import NextrankError
from nextrank.live import sheets
from nextrank.live.ledger import StoredLedger
from nextrank.live.records import owner_of, read_erasures, read_event
from nextrank.live.stores import open_store, pages
from nextrank.live.stores.base import ConflictError, Guard, Log, Owned, Record, Store, StoreStatus
from nextrank.outcomes.ab_tests import AbTest
from nextrank.outcomes.served import Served
from nextrank.outcomes.sums import day_of, days_in, items_sheet, sheet_of_test
from nextrank.outcomes.tally import OutcomeTally, keys_of_ranking
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.logs import log_crash

ROUND_S = 1.0  # events wait one round, as another worker may not have logged their ranking yet
AFTER_A_CONFLICT_S, AFTER_A_CRASH_S = 5.0, 60.0
RECORDS_AT_ONCE = 400  # a commit holds up the store's other callers
ITEM_DAYS = 92  # items and searches are kept for so long, and the other sums for ever
PROGRESS = owner_of("progress")
_served = msgspec.json.Decoder(Served).decode


class Bookmark(msgspec.Struct):
    """Marks how far a log has been summed. A restore changes positions, but keeps arrivals."""

    position: int = 0
    arrived: float = 0  # of the last record
    alike: int = 0  # how many records with that arrival were summed
    to_skip: int | None = None  # after a restore: how many of those are still to be passed

    def is_new(self, record: Record) -> bool:
        """Say whether the log's next record has yet to be summed, and move past it."""
        if self.to_skip is not None:
            if record.arrived < self.arrived:
                return False
            if record.arrived == self.arrived and self.to_skip:
                self.to_skip -= 1
                return False
            self.to_skip = None
        self.alike = self.alike + 1 if record.arrived == self.arrived else 1
        self.arrived = record.arrived
        return True


class SummedSoFar(msgspec.Struct):
    store: tuple[str, int] = ("", 0)  # the identity and the generation that the positions are of
    rankings: Bookmark = msgspec.field(default_factory=Bookmark)
    events: Bookmark = msgspec.field(default_factory=Bookmark)
    erasures: int = 0
    tests: dict[str, list[AbTest]] = {}
    item_days: set[int] = set()


def read_progress(store: Store) -> SummedSoFar:
    [body] = store.find(Log.SUMS, [(PROGRESS, b"null")])
    return msgspec.json.decode(body, type=SummedSoFar) if body else SummedSoFar()


def sum_some(
    store: Store, earlier: StoreStatus, later: StoreStatus, order_types: Collection[str] = ()
) -> bool:
    """Sum the next batch, and say whether there was one.

    It takes events up to `earlier`, and rankings up to `later`.
    """
    status = store.status(earlier.mark)
    if status.restore or status.change_since(earlier):
        return False
    progress = read_progress(store)
    if progress.store != (status.identity, status.generation):
        progress.store = status.identity, status.generation
        progress.erasures = status.heads[Log.ERASURES]
        for bookmark in (progress.rankings, progress.events):
            bookmark.position, bookmark.to_skip = 0, bookmark.alike
    before = msgspec.json.encode(progress)
    tests = {test.id for each in progress.tests.values() for test in each}
    ledger = StoredLedger(store, has_logins=bool(status.heads[Log.VISITORS]))
    tally = OutcomeTally(ledger, progress.tests, order_types)
    if not (erased := _erased_since(store, progress, status)):
        _add_records(
            store, progress, later.heads[Log.RANKINGS], earlier.heads[Log.EVENTS], ledger, tally
        )
    if msgspec.json.encode(progress) == before:
        return False
    records: list[Record] = []
    for name, sheet in tally.sheets.items():
        added, merged = sheets.adding(store, name, sheet)
        records, erased = records + added, erased + merged
    dropped = _dropped_sheets(progress, tests, tally)
    records = [record for record in records if record.owner not in dropped]
    records.append(Record(Log.SUMS, PROGRESS, b"null", msgspec.json.encode(progress)))
    erased += [(Log.SUMS, owner) for owner in dropped]
    guard = Guard(status.mark, Log.SUMS, status.heads[Log.SUMS])
    store.write([*ledger.changes(), *records], erased, guard)
    return True


def _erased_since(store: Store, progress: SummedSoFar, status: StoreStatus) -> list[Owned]:
    """Return the ledgers to erase again, since the last batch may have raced with an erasure."""
    for bodies, position in pages(
        store, Log.ERASURES, progress.erasures, status.heads[Log.ERASURES]
    ):
        progress.erasures = position
        if bodies:
            return [(Log.LEDGER, owner) for owner in read_erasures(bodies)]
    return []


def _add_records(
    store: Store,
    progress: SummedSoFar,
    head: int,
    events_until: int,
    ledger: StoredLedger,
    tally: OutcomeTally,
) -> None:
    """Add a page of events, once every ranking that came up to a round after them is in."""
    rankings, events = progress.rankings, progress.events
    waiting: list[Record] = []
    reach = events.position
    if reach < events_until:
        waiting, reach = store.dump(Log.EVENTS, reach, events_until)
    rows: list[Served] = []
    due = waiting[-1].arrived + ROUND_S if waiting else float("inf")
    passed = 0
    while (is_behind := rankings.position < head and _last_arrival(rankings) <= due) and (
        passed < RECORDS_AT_ONCE
    ):
        page, rankings.position = store.dump(Log.RANKINGS, rankings.position, head)
        rows += [_served(record.body) for record in page if rankings.is_new(record)]
        passed += len(page)
    rows = [row for row in rows if row.shadow_of is None]
    ledger.load_accounts(key for row in rows for key in keys_of_ranking(row))
    for row in rows:
        tally.add_ranking(row)
    if not is_behind:
        new = [read_event(loads(record.body)) for record in waiting if events.is_new(record)]
        events.position = reach
        ledger.load_accounts(event.key for event in new)
        ledger.load_impressions(event.ranking_id for event in new if event.ranking_id)
        for event in new:
            tally.add_event(event)


def _last_arrival(bookmark: Bookmark) -> float:
    return bookmark.arrived if bookmark.to_skip is None else 0


def _dropped_sheets(
    progress: SummedSoFar, earlier_tests: set[str], tally: OutcomeTally
) -> set[bytes]:
    """Return the owners of the sheets that are no longer kept."""
    kept = {sheet_of_test(test.id) for each in progress.tests.values() for test in each}
    tests = {*map(sheet_of_test, earlier_tests), *(n for n in tally.sheets if n.startswith("test"))}
    progress.item_days |= days_in(tally.sheets, "items").keys()
    old = {day for day in progress.item_days if day < first_item_day(progress)}
    progress.item_days -= old
    return set(map(owner_of, [*(tests - kept), *map(items_sheet, old)]))


def first_item_day(progress: SummedSoFar) -> int:
    """Count back from the newest day that has sums, so that a replayed log keeps its items."""
    today = day_of(now())
    return max((day for day in progress.item_days if day <= today), default=today) - ITEM_DAYS


@contextmanager
def keeping_sums(read_settings: Callable[[], LiveSettings]) -> Iterator[None]:
    """Keep the sums in a thread. The supervisor runs it, so it takes no time from a worker."""
    stopping = threading.Event()

    def run() -> None:
        while not stopping.is_set():
            try:
                with suppress(NextrankError):  # the workers report a store that is down
                    _follow(read_settings, stopping)
                stopping.wait(ROUND_S)
            except Exception as error:
                log_crash("Summing what rankings led to failed.", error)
                stopping.wait(AFTER_A_CRASH_S)

    (thread := threading.Thread(target=run, name="sums", daemon=True)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _follow(read_settings: Callable[[], LiveSettings], stopping: threading.Event) -> None:
    """Sum the store that the settings name, until they name another."""
    if (state := (settings := read_settings()).state) is None:
        return
    with closing(open_store(state)) as store:
        while settings.state == state and not stopping.is_set():
            try:
                earlier = store.status()
                stopping.wait(ROUND_S)
                step = partial(sum_some, store, earlier, store.status(), settings.order_types)
                while not stopping.is_set() and step():
                    pass
            except ConflictError:  # another replica is at work
                stopping.wait(AFTER_A_CONFLICT_S)
            except NextrankError:
                stopping.wait(ROUND_S)
            with suppress(NextrankError):  # a worker reports a broken edit
                settings = read_settings()
