"""Follows the journal's changes to items, on a thread of their own.

Ties between items are settled by the order in which their ids first came. A change moves an item's
record to the end of its log, so that order is kept in records of its own, called listings.
"""

import gc
import secrets
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from time import monotonic
from typing import Any, Protocol

import orjson

from nextrank.backends.resources import Resources
from nextrank.live.catalog_file import HiddenValues
from nextrank.live.follower import Follower
from nextrank.live.records import read_item
from nextrank.live.stores import pages
from nextrank.live.stores.base import OWNER_BYTES, Log, Record, Store
from nextrank.schema.catalog import Catalog, Edit
from nextrank.telemetry.metrics import Metrics

LISTED_AT_ONCE = MANY_ITEMS = 1000
# Indexing waits this long after a large batch, so that requests need not share the cores with both
# it and the next batch.
NEXT_BATCH_S = 2.0


class ItemIndex(Protocol):
    """Keeps whatever is computed from one bundle's catalog in step with it."""

    def follow(self, catalog: Catalog, ids: Sequence[str], anew: bool = False) -> None:
        """Serve a catalog in which these ids changed since the last, or `anew` since the first."""

    def work(self, seconds: float) -> None:
        """Do what `follow` left for later, for about this long."""

    @property
    def backlog(self) -> int:
        """Count the items that `work` has still to do."""


class ItemChanges:
    """Gathers records into one step for a catalog."""

    def __init__(self) -> None:
        self.listed: dict[str, None] = {}
        self.edits: list[tuple[str, Edit, float]] = []

    @property
    def ids(self) -> list[str]:
        return list(self.listed | dict.fromkeys(item_id for item_id, _, _ in self.edits))

    def add(self, bodies: Iterable[Any]) -> None:
        for body in bodies:
            if isinstance(body, dict):
                self.listed |= dict.fromkeys(map(str.strip, body["listed"]))
            else:
                self.edits.append(read_item(body))

    def applied_to(self, catalog: Catalog) -> Catalog:
        return catalog.with_changes(edit[:2] for edit in self.edits)


class ItemFollower:
    """A background thread calls `step`, and the writer calls `listings` and `when_followed`."""

    def __init__(
        self,
        store: Store,
        follower: Follower,
        served: Sequence[Resources],
        indexes: Sequence[ItemIndex],
        metrics: Metrics,
    ) -> None:
        self.wanted = threading.Event()
        self._store, self._follower = store, follower
        self._served, self._indexes = served, indexes
        self._unchanged = [resources.catalog for resources in served]
        self.hidden = HiddenValues(served[0], metrics)
        self._rebuilds = self._position = 0
        self._is_frozen, self._resting_until = False, 0.0
        self._listed: set[str] = set()
        self._unlisted: list[str] = []  # format 1 had no listings
        self._waiting: deque[Future[None]] = deque()
        self._left = metrics.gauge("items_waiting", "Live items whose text is unread.", "livemax")

    def listings(self, records: Sequence[Record]) -> list[Record]:
        """Return the listings that have to be written before these records."""
        if Log.ITEMS not in {record.log for record in records}:
            return []
        ids = [orjson.loads(record.body)[0] for record in records if record.log == Log.ITEMS]
        listed = self._listed if self._rebuilds == self._follower.rebuilds else set()
        new = [key for key in dict.fromkeys([*self._unlisted, *ids]) if key not in listed]
        parts = (new[at : at + LISTED_AT_ONCE] for at in range(0, len(new), LISTED_AT_ONCE))
        bodies = (orjson.dumps({"listed": part}) for part in parts)
        return [
            Record(Log.ITEMS, secrets.token_bytes(OWNER_BYTES), b"null", body) for body in bodies
        ]

    def when_followed(self) -> Future[None]:
        """Return a future that resolves once the items that the writer has seen are served."""
        self._waiting.append(followed := Future[None]())
        followed.set_running_or_notify_cancel()
        self.wanted.set()
        return followed

    def step(self, seconds: float) -> bool:
        """Take in what is new, then index for about this long. Say whether there was any to do."""
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        before, rebuilds = self._backlog(), self._rebuilds
        try:
            self._catch_up()
        finally:  # the write is stored in any case
            self._left().set(backlog := self._backlog())
            for followed in waiting:
                followed.set_result(None)
        if backlog > before and rebuilds == self._rebuilds:
            self._resting_until = monotonic() + NEXT_BATCH_S
        if monotonic() < self._resting_until:
            return False
        for index in self._indexes:
            index.work(seconds)
        return backlog > 0

    def _backlog(self) -> int:
        return sum(index.backlog for index in self._indexes)

    def _catch_up(self) -> None:
        rebuilds, status = self._follower.rebuilds, self._follower.caught_up
        anew = rebuilds != self._rebuilds
        if status is None or not (anew or status.heads[Log.ITEMS] > self._position):
            return
        changes, head = ItemChanges(), status.heads[Log.ITEMS]
        for bodies, _ in pages(self._store, Log.ITEMS, 0 if anew else self._position, head):
            changes.add(bodies)
        ids = changes.ids
        for at, resources in enumerate(self._served):
            catalog = changes.applied_to(self._unchanged[at] if anew else resources.catalog)
            if self._indexes:
                self._indexes[at].follow(catalog, ids, anew)
            resources.catalog = catalog
        self.hidden.follow(changes.edits, anew)
        if anew:
            self._listed, self._unlisted = set(), []
        self._listed.update(changes.listed)
        known = dict.fromkeys([*self._unlisted, *ids])
        self._unlisted = [key for key in known if key not in self._listed]
        self._rebuilds, self._position = rebuilds, head
        if len(ids) >= MANY_ITEMS and self._may_freeze():
            gc.freeze()  # or each full collection would stop every thread to walk these items

    def _may_freeze(self) -> bool:
        """Say whether this process has frozen its objects before, as a service does."""
        self._is_frozen = self._is_frozen or gc.get_freeze_count() > 0  # the count is slow
        return self._is_frozen
