"""Gives each served bundle's counters every event once, unless that bundle has learned it."""

import heapq
import math
import threading
from collections.abc import Container, Sequence
from itertools import chain, compress, count
from time import time as now
from typing import Any

import numpy as np

from nextrank.backends.resources import Resources
from nextrank.bundle.users import SAME_TIME_S
from nextrank.live.records import CLOCK_SKEW_S, owner_of
from nextrank.numeric.arrays import Bools, Times

Row = Sequence[Any]  # an event's body


def types_read(resources: Resources) -> frozenset[str | None] | None:
    """None unless training left some types of event out, which live ones then follow."""
    manifest = resources.bundle.manifest if resources.bundle else None
    if manifest is None or not manifest.only_these_types:
        return None
    return frozenset([*manifest.event_types, None])


class LiveCounters:
    def __init__(self, served: Sequence[Resources]) -> None:
        self.last_event_time: float | None = None
        self._feeds = [_Feed(resources) for resources in served]
        self._waiting: list[tuple[float, int, Row]] = []  # a heap of events dated in the future
        self._arrivals = count()
        self._adding = threading.Lock()

    def add_events(self, rows: Sequence[Row]) -> None:
        if not rows:
            return
        users, items, seconds, types, _ = zip(*rows, strict=True)
        times = np.fromiter(seconds, np.float64, len(rows))
        has_come = times <= now() + CLOCK_SKEW_S
        for at in np.flatnonzero(~has_come).tolist():
            heapq.heappush(self._waiting, (seconds[at], next(self._arrivals), rows[at]))
        if has_come.any():
            self.last_event_time = float(times[has_come].max(initial=self.last_event_time or 0))
        for feed in self._feeds:
            is_new = has_come & feed.is_new(users, items, times, types)
            new = is_new.tolist()
            ids, kinds = list(compress(items, new)), list(compress(types, new))
            with self._adding:
                feed.activity.add_events(ids, times[is_new], kinds)

    def add_due_events(self) -> None:
        due = []
        while self._waiting and self._waiting[0][0] <= now():
            due.append(heapq.heappop(self._waiting)[2])
        self.add_events(due)

    def add_shown(self, rankings: Sequence[tuple[float, Sequence[str]]]) -> None:
        for feed in self._feeds:
            if new := [ranking for ranking in rankings if ranking[0] > feed.shown_until]:
                ids = list(chain.from_iterable(shown for _, shown in new))
                times = np.array([time for time, _ in new]).repeat([len(shown) for _, shown in new])
                with self._adding:
                    feed.activity.add_shown(ids, times)

    def forget(self, owners: Container[bytes]) -> None:
        self._waiting = [each for each in self._waiting if owner_of(each[2][0]) not in owners]
        heapq.heapify(self._waiting)


class _Feed:
    def __init__(self, resources: Resources) -> None:
        self.activity = resources.activity
        # Training counted those until then. Unless `fusion` reads them, none is worth counting.
        layout = resources.bundle.manifest.fusion if resources.bundle else None
        is_read = self.activity.shown.until or (layout and layout.get("reads_shown"))
        self.shown_until = self.activity.shown.until + SAME_TIME_S if is_read else math.inf
        self._users = resources.bundle.users if resources.bundle else None
        self._types = types_read(resources)

    def is_new(
        self, users: Sequence[str], items: Sequence[str], times: Times, types: Sequence[str | None]
    ) -> Bools:
        learned = times <= self.activity.trained_until + SAME_TIME_S
        # An older event may have come late, or been held out. Only `users/` can tell.
        if self._users is not None and learned.any():
            learned = self._users.holds(users, items, times, types)
        if self._types is not None:
            learned |= np.array([kind not in self._types for kind in types])
        return ~learned
