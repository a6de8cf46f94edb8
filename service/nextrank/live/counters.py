"""Gives each served bundle's counters every event once, unless that bundle has learned it."""

import heapq
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress
from time import time as now
from typing import Any, NamedTuple

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.bundle.users import SAME_TIME_S
from nextrank.live.merging import Merger, identities, queries_of
from nextrank.live.records import CLOCK_SKEW_S, owner_of
from nextrank.live.stores import pages
from nextrank.live.stores.base import Log, Store
from nextrank.numeric.arrays import Bools, Times
from nextrank.schema.activity import UNKNOWN_IDS

MOST_WAITING = 100_000  # events dated in the future; beyond twice this, the latest are not counted

Row = Sequence[Any]  # an event's body
Showing = tuple[float, Sequence[str]]  # a ranking's time, and the ids that it showed


class Waiting(NamedTuple):
    time: float
    item_id: str
    type: str
    owner: str  # in hex


class LiveTally:
    """Holds one bundle's counters as of some positions in the journal."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.activity = resources.activity.restarted()
        self.last_event_time: float | None = None
        self.waiting: list[Waiting] = []  # a heap
        # Training counted those until then. Unless `fusion` reads them, none is worth counting.
        layout = resources.bundle.manifest.fusion if resources.bundle else None
        self._shown_until = self.activity.shown.until + SAME_TIME_S
        if not (self.activity.shown.until or (layout and layout.get("reads_shown"))):
            self._shown_until = math.inf
        self.logs = (Log.EVENTS, Log.SHOWN) if self._shown_until < math.inf else (Log.EVENTS,)
        self.positions = dict.fromkeys(self.logs, 0)
        self.has_forgotten = False  # so other workers may count differently until a checkpoint
        self._users = resources.bundle.users if resources.bundle else None
        self._reads = Merger(resources.bundle, {}).reads

    def read(
        self, store: Store, until: Mapping[Log, int], go_on: Callable[[], bool] = lambda: True
    ) -> None:
        """Count the journal up to these positions, or for as long as `go_on` says."""
        crowded_at = self.activity.added_count + UNKNOWN_IDS
        for log in self.logs:
            for bodies, position in pages(store, log, self.positions[log], until[log]):
                self.positions[log] = position
                if log == Log.EVENTS:
                    self.add_events(bodies)
                else:
                    self.add_shown([(time, ids) for _, time, ids in bodies])
                if self.activity.added_count > crowded_at:
                    self.forget_quiet_ids()
                    crowded_at = self.activity.added_count + UNKNOWN_IDS
                if not go_on():
                    return
        self.add_due_events()

    def forget_quiet_ids(self) -> None:
        self.activity = self.activity.without_quiet_ids(self.resources.catalog)
        self.has_forgotten = True

    def add_events(self, rows: Sequence[Row]) -> None:
        if not rows:
            return
        users, items, times, types, orders = identities(rows)
        has_come = times <= now() + CLOCK_SKEW_S
        is_new = self._is_new(users, items, times, types, orders)
        for at in np.flatnonzero(is_new & ~has_come).tolist():
            owner = owner_of(rows[at][0]).hex()
            heapq.heappush(self.waiting, Waiting(rows[at][2], items[at], types[at] or "", owner))
        if len(self.waiting) > 2 * MOST_WAITING:
            self.waiting, self.has_forgotten = heapq.nsmallest(MOST_WAITING, self.waiting), True
        if has_come.any():
            self.last_event_time = float(times[has_come].max(initial=self.last_event_time or 0))
        counted = (is_counted := is_new & has_come).tolist()
        ids, kinds = list(compress(items, counted)), list(compress(types, counted))
        queries = list(compress(queries_of(rows), counted))
        self.activity.add_events(ids, times[is_counted], kinds, queries)

    def add_due_events(self) -> None:
        due = []
        while self.waiting and self.waiting[0].time <= now():
            due.append(heapq.heappop(self.waiting))
        if due:
            times, ids, types, _ = zip(*due, strict=True)
            self.activity.add_events(ids, np.array(times), [kind or None for kind in types])
            self.last_event_time = max(times[-1], self.last_event_time or 0)

    def add_shown(self, showings: Iterable[Showing]) -> None:
        if new := [showing for showing in showings if showing[0] > self._shown_until]:
            ids = list(chain.from_iterable(shown for _, shown in new))
            times = np.array([time for time, _ in new]).repeat([len(shown) for _, shown in new])
            self.activity.add_shown(ids, times)

    def _is_new(
        self,
        users: Sequence[str],
        items: Sequence[str],
        times: Times,
        types: Sequence[str | None],
        orders: Sequence[str | None] | None,
    ) -> Bools:
        learned = times <= self.activity.trained_until + SAME_TIME_S
        # An older event may have come late, or been held out. Only `users/` can tell.
        if self._users is not None and learned.any():
            learned = self._users.holds(users, items, times, types, orders)
        if unread := {kind for kind in set(types) if not self._reads(kind)}:
            learned |= np.array([kind in unread for kind in types])
        return ~learned


class LiveCounters:
    """Holds the tallies that rankings read. The writer adds to them, and so does the event loop."""

    def __init__(self, served: Sequence[Resources]) -> None:
        self.lock = threading.RLock()
        self.replace([LiveTally(resources) for resources in served])
        self.reads_shown = any(Log.SHOWN in tally.logs for tally in self.tallies)

    @property
    def last_event_time(self) -> float | None:
        return self.tallies[0].last_event_time

    def replace(self, tallies: Sequence[LiveTally]) -> None:
        with self.lock:
            self.tallies = tallies
            for tally in tallies:
                # A flood of new ids then waits for the next recount, which forgets the quiet ones.
                tally.activity.most_added = tally.activity.added_count + UNKNOWN_IDS
                tally.resources.activity = tally.activity

    def add_events(self, rows: Sequence[Row]) -> None:
        for tally in self.tallies:
            with self.lock:
                tally.add_events(rows)

    def add_due_events(self) -> None:
        for tally in self.tallies:
            if tally.waiting:
                with self.lock:
                    tally.add_due_events()

    def add_shown(self, showings: Sequence[Showing]) -> None:
        with self.lock:
            for tally in self.tallies:
                tally.add_shown(showings)
