"""Puts together a worker's use of its store, and runs the three threads that do it."""

import gc
import threading
from collections.abc import Callable, Sequence

from nextrank.backends.resources import Resources
from nextrank.errors import NextrankError
from nextrank.live.follower import Follower
from nextrank.live.histories import Histories
from nextrank.live.items import ItemFollower, ItemIndex
from nextrank.live.rankings import RankingLog
from nextrank.live.recounter import Recounter
from nextrank.live.retention import Retention
from nextrank.live.stores import open_store
from nextrank.live.writer import ROUND_S, StoreWriter
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.logs import log_crash
from nextrank.telemetry.metrics import Metrics

INDEX_AT_START_S = 10.0  # what is left of the live items by then is done in the background
INDEX_FOR_S = 0.05  # between two looks for changed items
AFTER_A_CRASH_S = 5.0


class Journal:
    def __init__(
        self,
        settings: LiveSettings,
        served: Sequence[Resources],
        indexes: Sequence[ItemIndex],
        histories: Histories,
        metrics: Metrics,
        follow: bool,
    ) -> None:
        assert settings.state is not None
        self.store = store = open_store(settings.state, create=follow)
        self.follower = follower = Follower(store, served, histories, metrics)
        self.rankings = rankings = RankingLog(follower, metrics)
        self.items = items = ItemFollower(store, follower, served, indexes, metrics)
        self._recounter = recounter = Recounter(store, follower, rankings, served, metrics, follow)
        retention = Retention(store, settings, metrics)
        self.writer = StoreWriter(store, follower, rankings, items, recounter, retention, metrics)
        self._threads: list[threading.Thread] = []
        if not follow:
            self._read(float("inf"))
            return
        self.writer.attempt(lambda: self._read(INDEX_AT_START_S))
        loops = {"writer": self.writer.run, "items": self._index, "recounter": self._recount}
        for name, loop in loops.items():
            self._threads.append(threading.Thread(target=loop, name=name, daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        self.writer.stop()
        self._recounter.stopping.set()
        self.items.wanted.set()
        for thread in self._threads:
            thread.join()
        self.store.close()

    def _read(self, index_for_s: float) -> None:
        """Read the store for the first time. The garbage collector would add two thirds."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            self.follower.catch_up()
            self.items.step(index_for_s)
            self._recounter.step()
            self.follower.catch_up()
            if self._recounter.has_news:
                self._recounter.adopt()
            self.items.step(0)  # trends follow the counters
        finally:
            if was_enabled:
                gc.enable()

    def _index(self) -> None:
        while not self._recounter.stopping.is_set():
            if not self._in_background(lambda: self.items.step(INDEX_FOR_S)):
                self.items.wanted.wait(ROUND_S)
            self.items.wanted.clear()

    def _recount(self) -> None:
        while not self._recounter.stopping.wait(ROUND_S):
            self._in_background(self._recounter.step)

    def _in_background(self, step: Callable[[], bool | None]) -> bool | None:
        try:
            return step()
        except NextrankError:  # the writer reports a store that is down
            return None
        except Exception as error:
            log_crash("Live state failed.", error)
            self._recounter.stopping.wait(AFTER_A_CRASH_S)
            return None
