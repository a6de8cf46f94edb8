"""Follows the journal, which is every log but the rankings, into this worker's memory."""

import gc
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from nextrank.backends.resources import Resources
from nextrank.live.counters import LiveCounters
from nextrank.live.histories import Histories
from nextrank.live.items import ItemChanges
from nextrank.live.records import read_erasures
from nextrank.live.stores import pages
from nextrank.live.stores.base import Log, Store


class Follower:
    def __init__(self, store: Store, served: Sequence[Resources], histories: Histories) -> None:
        self.worker = secrets.token_hex(4)  # it has counted what it showed itself
        self.counters = LiveCounters(served)
        self.histories = histories
        self.knows_erasures = False
        self._store = store
        self._served = served
        self._positions = dict.fromkeys(Log, 0)
        self._items = ItemChanges()

    def replay(self) -> None:
        """The first catch-up. The garbage collector would add two thirds to its time."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            self.catch_up()
        finally:
            if was_enabled:
                gc.enable()

    def catch_up(self) -> None:
        heads = self._store.heads()
        for events in self._news(Log.EVENTS, heads):
            self.counters.add_events(events)
            self.histories.add_events(events)
        self.counters.add_due_events()
        for shown in self._news(Log.SHOWN, heads):
            self.counters.add_shown([(at, ids) for by, at, ids in shown if by != self.worker])
        for items in self._news(Log.ITEMS, heads):
            self._items.add(items)
        if self._items:
            changes, self._items = self._items, ItemChanges()
            for resources in self._served:
                resources.catalog = changes.applied_to(resources.catalog)
        # Last, so that they also remove events that were read just before them.
        for erased in map(read_erasures, self._news(Log.ERASURES, heads)):
            self.histories.forget(erased)
            self.counters.forget(erased)
        self.knows_erasures = True

    def _news(self, log: Log, heads: dict[Log, int]) -> Iterator[list[Any]]:
        start = self._positions[log] = min(self._positions[log], heads[log])  # a restored backup
        for bodies, position in pages(self._store, log, start, heads[log]):
            self._positions[log] = position
            yield bodies
