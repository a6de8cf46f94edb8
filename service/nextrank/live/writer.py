"""A worker's one thread for the store: it commits writes, follows the journal and trims.

Writes that arrive together share a commit, and so the wait for the disk.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from time import monotonic
from time import time as now
from typing import NamedTuple

from nextrank.errors import NextrankError, OverloadedError
from nextrank.live.follower import Follower
from nextrank.live.rankings import RankingLog
from nextrank.live.stores.base import Log, Owned, Record, Store, StoreError
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.logs import log_crash, logger
from nextrank.telemetry.metrics import Metrics

ROUND_S = 0.1
MOST_WAITING_RECORDS = 100_000
TRIM_FOR_S = 0.05  # in each round
SHOWN_SHARE = 1 / 4  # of the rankings' megabytes, on top of them
DAY, MB = 86400, 10**6


class _Write(NamedTuple):
    records: Sequence[Record]
    erase: Sequence[Owned]
    added: Future[int]


class StoreWriter:
    def __init__(
        self, store: Store, follower: Follower, settings: LiveSettings, metrics: Metrics
    ) -> None:
        self.is_down = False
        self.rankings = RankingLog(store, follower, metrics)
        self._store = store
        self._follower = follower
        self._limits = {
            Log.EVENTS: (settings.keep_events_days, settings.keep_events_mb),
            Log.RANKINGS: (settings.keep_rankings_days, settings.keep_rankings_mb),
            Log.SHOWN: (settings.keep_rankings_days, settings.keep_rankings_mb * SHOWN_SHARE),
        }
        self._writes: SimpleQueue[_Write] = SimpleQueue()
        self._submitted = self._taken = 0  # records; one thread changes each
        self._caught_up_at, self._trim_at = monotonic(), 0.0
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._down = metrics.gauge("store_down", "1 while reads or writes fail.", "livemax")
        self._lag = metrics.gauge("journal_lag_seconds", "Since the last catch-up.", "livemax")

    @property
    def lag_s(self) -> float:
        return monotonic() - self._caught_up_at

    def start(self) -> None:
        self._attempt(self._follower.replay)
        self._caught_up_at = monotonic()
        self._thread.start()

    def submit(self, records: Sequence[Record], erase: Sequence[Owned] = ()) -> Future[int]:
        """Resolves to the number of new records, once they are stored and this worker has them."""
        if self._submitted - self._taken > MOST_WAITING_RECORDS:
            raise OverloadedError("Writes arrive faster than the store takes them.")
        self._submitted += len(records)
        write = _Write(records, erase, Future())
        write.added.set_running_or_notify_cancel()  # a caller who leaves cannot take it back
        self._writes.put(write)
        return write.added

    def stop(self) -> None:
        self._stopping = True
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        round_at = 0.0
        while not self._stopping or not self._writes.empty():
            with suppress(Empty):
                first = self._writes.get(timeout=max(round_at - monotonic(), 0))
                self._commit([first, *(self._writes.get() for _ in range(self._writes.qsize()))])
            if monotonic() >= round_at:
                self._attempt(self._round)
                self._lag().set(self.lag_s)
                round_at = monotonic() + ROUND_S
        self._attempt(self.rankings.flush)

    def _commit(self, writes: list[_Write]) -> None:
        records = [record for write in writes for record in write.records]
        erase = [owned for write in writes for owned in write.erase]
        self._taken += len(records)
        added: list[bool] = []
        is_stored = self._attempt(lambda: added.extend(self._store.write(records, erase)))
        if is_stored and self._attempt(self._follower.catch_up):
            self._set_down(False)
        flags = iter(added)
        for write in writes:
            if is_stored:
                write.added.set_result(sum(islice(flags, len(write.records))))
            else:
                write.added.set_exception(StoreError())

    def _round(self) -> None:
        self._follower.catch_up()
        self._caught_up_at = monotonic()
        if monotonic() >= self._trim_at:  # before any write, as it may be what makes room
            self._trim_at = monotonic() + (0 if self._trim() else 1)
        if self.is_down:
            self._store.write([])
        self.rankings.flush()
        self._set_down(False)

    def _trim(self) -> bool:
        """Says whether more is left to do."""
        until, limits = monotonic() + TRIM_FOR_S, self._limits
        while limits and monotonic() < until:
            limits = {
                log: (days, mb)
                for log, (days, mb) in limits.items()
                if self._store.trim(log, now() - days * DAY, int(mb * MB))
            }
        return bool(limits)

    def _attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except Exception as error:
            if not self.is_down and isinstance(error, NextrankError):
                logger.error("The store is down; ranking goes on: %s", error.__cause__ or error)
            elif not self.is_down:
                log_crash("Live state failed.", error)
            self._set_down(True)
            return False
        return True

    def _set_down(self, is_down: bool) -> None:
        if self.is_down and not is_down:
            logger.info("The store is back.")
        self.is_down = is_down
        self._down().set(is_down)
