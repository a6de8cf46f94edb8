"""Follows the logs of rankings and events, and adds each record to the sums exactly once.

One write holds a batch's sums, its ledger and how far the logs have been read. Its guard refuses it
if another replica has summed meanwhile, so any number of them may try.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain

import msgspec
from orjson import loads

from nextrank.errors import NextrankError
from nextrank.live import sheets
from nextrank.live.ledger import StoredLedger
from nextrank.live.progress import SummedSoFar, first_item_day, progress_record, read_progress
from nextrank.live.records import owner_of, read_erasures, read_event
from nextrank.live.stores import open_store, pages
from nextrank.live.stores.base import ConflictError, Guard, Log, Owned, Record, Store, StoreStatus
from nextrank.outcomes.served import Served
from nextrank.outcomes.sums import days_in, items_sheet, sheet_of_test
from nextrank.outcomes.tally import OutcomeTally, keys_of_ranking
from nextrank.schema.ids import is_visitor
from nextrank.schema.writes import Event
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.logs import log_crash

ROUND_S = 1.0  # events wait one round, as another worker may not have logged their ranking yet
AFTER_A_CONFLICT_S, AFTER_A_CRASH_S = 5.0, 60.0
RECORDS_AT_ONCE = 400  # a commit holds up the store's other callers
_served = msgspec.json.Decoder(Served).decode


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
        progress.logins, progress.erasures = 0, status.heads[Log.ERASURES]
        for bookmark in (progress.rankings, progress.events):
            bookmark.position, bookmark.to_skip = 0, bookmark.alike
    before = progress_record(progress)
    tests = {test.id for each in progress.tests.values() for test in each}
    ledger = StoredLedger(store, has_logins=bool(status.heads[Log.VISITORS]))
    tally = OutcomeTally(ledger, progress.tests, order_types)
    if not (erased := _erased_since(store, progress, status)):
        heads = earlier.heads[Log.EVENTS], later.heads[Log.RANKINGS]
        rankings, events = _next_batch(store, progress, *heads)
        ledger.load_accounts(chain(*map(keys_of_ranking, rankings), (each.key for each in events)))
        for ranking in rankings:
            tally.add_ranking(ranking)
        ledger.load_impressions(event.ranking_id for event in events if event.ranking_id)
        for event in events:
            tally.add_event(event)
        logins = _next_logins(store, progress, earlier.heads[Log.VISITORS])
        ledger.load_accounts(chain(*logins))
        for login in logins:
            tally.add_login(*login)
    if progress_record(progress) == before:
        return False
    records: list[Record] = []
    for name, sheet in tally.sheets.items():
        added, merged = sheets.adding(store, name, sheet)
        records, erased = records + added, erased + merged
    dropped = _dropped_sheets(progress, tests, tally)
    records = [record for record in records if record.owner not in dropped]
    records.append(progress_record(progress))
    erased += [(Log.SUMS, owner) for owner in dropped]
    guard = Guard(status.mark, Log.SUMS, status.heads[Log.SUMS])
    store.write([*ledger.changes(), *records], erased, guard)
    return True


def _erased_since(store: Store, progress: SummedSoFar, status: StoreStatus) -> list[Owned]:
    """Return the ledgers to erase again, since the last batch may have raced with an erasure."""
    head = status.heads[Log.ERASURES]
    for bodies, position in pages(store, Log.ERASURES, progress.erasures, head):
        progress.erasures = position
        if bodies:
            return [(Log.LEDGER, owner) for owner in read_erasures(bodies)]
    return []


def _next_batch(
    store: Store, progress: SummedSoFar, events_head: int, rankings_head: int
) -> tuple[list[Served], list[Event]]:
    """Move the bookmarks on. A page of events waits for the rankings up to a round after it."""
    rankings, events = progress.rankings, progress.events
    waiting: list[Record] = []
    if (reach := events.position) < events_head:
        waiting, reach = store.dump(Log.EVENTS, reach, events_head)
    due = waiting[-1].arrived + ROUND_S if waiting else math.inf
    rows: list[Served] = []
    read = 0
    while rankings.position < rankings_head and not rankings.has_passed(due):
        if read >= RECORDS_AT_ONCE:
            return rows, []
        page, rankings.position = store.dump(Log.RANKINGS, rankings.position, rankings_head)
        new = (_served(record.body) for record in page if rankings.is_new(record))
        rows += [row for row in new if row.shadow_of is None]
        read += len(page)
    events.position = reach
    return rows, [read_event(loads(record.body)) for record in waiting if events.is_new(record)]


def _next_logins(store: Store, progress: SummedSoFar, head: int) -> list[tuple[str, str]]:
    """Return the users and visitors of a page of logins."""
    found = next(pages(store, Log.VISITORS, progress.logins, head), ([], progress.logins))
    bodies, progress.logins = found
    return [(key, visitor) for key, visitor, _ in bodies if not is_visitor(key)]


def _dropped_sheets(
    progress: SummedSoFar, earlier_tests: set[str], tally: OutcomeTally
) -> set[bytes]:
    """Return the owners of the sheets that are no longer kept."""
    kept = {sheet_of_test(test.id) for each in progress.tests.values() for test in each}
    tests = {*map(sheet_of_test, earlier_tests), *(n for n in tally.sheets if n.startswith("test"))}
    progress.item_days |= days_in(tally.sheets, "items").keys()
    first_kept = first_item_day(progress)
    old = {day for day in progress.item_days if day < first_kept}
    progress.item_days -= old
    return set(map(owner_of, [*(tests - kept), *map(items_sheet, old)]))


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
