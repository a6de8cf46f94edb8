"""Follows a store's people, scenarios and erasures into memory, and notices a changed store."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nextrank.backends.resources import Resources
from nextrank.live.counters import LiveCounters
from nextrank.live.histories import Histories
from nextrank.live.merging import LOGS
from nextrank.live.records import read_erasures
from nextrank.live.scenarios import ScenarioVersion, read_versions
from nextrank.live.stores import UNFINISHED, pages
from nextrank.live.stores.base import Guard, Log, RestoringError, Store, StoreStatus
from nextrank.telemetry.logs import logger
from nextrank.telemetry.metrics import Metrics

CHANGES = {
    "replaced": "was replaced by another",
    "restored": "was restored from a backup",
    "rewound": "has gone back to an earlier state",
    "failed_over": "is now another server or file",
    "out_of_reach": "took too many writes while it was out of reach",
}


class Follower:
    """Only the writer's thread calls `catch_up`."""

    def __init__(
        self, store: Store, served: Sequence[Resources], histories: Histories, metrics: Metrics
    ) -> None:
        self.worker = secrets.token_hex(4)  # it has counted what it showed itself
        self.counters = LiveCounters(served)
        self.histories = histories
        self.positions = dict.fromkeys((*LOGS, Log.SHOWN, Log.SCENARIOS, Log.ERASURES), 0)
        self.caught_up: StoreStatus | None = None  # the last status that was read to its end
        self.knows_erasures = False
        self.rebuilds = 0
        self.lost_erasures: dict[bytes, float] = {}  # known here, and not found in the store
        self.scenarios: Mapping[str, ScenarioVersion] | None = None  # replaced, and never edited
        self._store = store
        self._status: StoreStatus | None = None
        self._rebuilt = metrics.counter("store_rebuilds", "Times the store changed.", "reason")
        self._generation = metrics.gauge("store_generation", "Each restore adds one.", "livemax")
        for reason in CHANGES:
            self._rebuilt(reason)

    @property
    def guard(self) -> Guard:
        """Return what stops a write if the store, or a user in it, has changed unseen."""
        assert self._status is not None
        return Guard(self._status.mark, Log.ERASURES, self.positions[Log.ERASURES])

    def catch_up(self) -> None:
        earlier = self._status
        status = self._store.status(earlier.mark if earlier else None)
        if status.restore:
            raise RestoringError from InterruptedError(UNFINISHED)
        if earlier is None or (change := status.change_since(earlier)):
            self._start_over(status)
        if earlier is not None and change:
            self._rebuilt(change).inc()
            message = "The store %s, so this worker reads it anew. It is %s, generation %d."
            logger.warning(message, CHANGES[change], status.identity or "empty", status.generation)
        self._status = status
        self.histories.note_heads(status)
        self._follow_scenarios(status)
        for log in LOGS:
            for bodies in self._news(log, status):
                if log == Log.EVENTS:
                    self.counters.add_events(bodies)
                self.histories.add(log, bodies)
        self.counters.add_due_events()
        if not self.counters.reads_shown:
            self.positions[Log.SHOWN] = status.heads[Log.SHOWN]
        for shown in self._news(Log.SHOWN, status):
            self.counters.add_shown([(at, ids) for by, at, ids in shown if by != self.worker])
        # Last, so that they also remove events that were read just before them.
        for erased in map(read_erasures, self._news(Log.ERASURES, status)):
            self.histories.forget(erased)
            for owner in erased.keys() & self.lost_erasures.keys():
                if erased[owner] >= self.lost_erasures[owner]:
                    del self.lost_erasures[owner]
        self.histories.note_firsts(status)
        self.caught_up, self.knows_erasures = status, True

    def expect_erasures(self, erased: dict[bytes, float]) -> None:
        """Take in this worker's own erasures, as the store may lose them before they are read."""
        self.histories.forget(erased)
        self.lost_erasures |= erased

    def _follow_scenarios(self, status: StoreStatus) -> None:
        after, head = self.positions[Log.SCENARIOS], status.heads[Log.SCENARIOS]
        if after < head or self.caught_up is None:
            found = pages(self._store, Log.SCENARIOS, after, head)
            newer = {each.name: each for page, _ in found for each in read_versions(page)}
            self.scenarios = {**(self.scenarios or {}), **newer} if after else newer
            self.positions[Log.SCENARIOS] = head

    def _start_over(self, status: StoreStatus) -> None:
        """Follow from the heads on. The recounter and the items' thread read what came before."""
        self.caught_up = None
        self.positions = {log: status.heads[log] for log in self.positions}
        self.positions |= {Log.SCENARIOS: 0, Log.ERASURES: 0}
        self.lost_erasures = dict(self.histories.erased)
        self.histories.note_heads(status)
        self.histories.note_firsts(status)
        self.histories.clear()
        self.rebuilds += 1
        self._generation().set(status.generation)

    def _news(self, log: Log, status: StoreStatus) -> Iterator[list[Any]]:
        for bodies, position in pages(self._store, log, self.positions[log], status.heads[log]):
            yield bodies
            self.positions[log] = position
