"""Counts anew in the background, whenever a worker that started now would count differently.

Counters are always the newest checkpoint plus the journal after it. A recount is therefore short,
and it is how they take in an erasure, a restore, retention and another worker's checkpoint.
"""

import heapq
import random
import threading
from collections.abc import Sequence
from time import monotonic
from time import time as now
from typing import NamedTuple

from nextrank.backends.resources import Resources
from nextrank.live import checkpoints
from nextrank.live.checkpoints import Checkpoint
from nextrank.live.counters import LiveTally
from nextrank.live.follower import Follower
from nextrank.live.rankings import RankingLog
from nextrank.live.records import CLOCK_SKEW_S
from nextrank.live.stores.base import ConflictError, Log, Store, StoreError, StoreStatus
from nextrank.schema.activity import DAY, UNKNOWN_IDS
from nextrank.telemetry.logs import logger
from nextrank.telemetry.metrics import Metrics

RENEWED_AFTER_S = DAY  # so that retention, which clears unused checkpoints, spares this one
REST_SHARE, LONGEST_REST_S = 3, 5.0  # a recount is followed by a rest this many times as long


class _Basis(NamedTuple):
    """Holds what a recount depends on, other than the journal growing."""

    rebuilds: int
    erasures: int
    checkpoints: int
    unlogged: int  # rankings that were counted here, and then left out of the log


class _Recount(NamedTuple):
    basis: _Basis
    firsts: dict[Log, int]
    tallies: list[LiveTally]
    checkpoints: list[Checkpoint]


class Recounter:
    """A background thread calls `step`, and the writer calls `adopt`."""

    def __init__(
        self,
        store: Store,
        follower: Follower,
        rankings: RankingLog,
        served: Sequence[Resources],
        metrics: Metrics,
        may_save: bool,
    ) -> None:
        self.stopping = threading.Event()
        self._store, self._follower, self._rankings = store, follower, rankings
        self._served, self._may_save = served, may_save
        self._latest: _Recount | None = None
        self._is_adopted = True
        self._resting_until = 0.0
        self._slack = random.uniform(1, 1.25)  # so that workers do not all save at once
        self._saved = metrics.counter("checkpoints", "Checkpoints of the counters saved.")

    @property
    def has_news(self) -> bool:
        return not self._is_adopted

    def step(self) -> None:
        status = self._follower.caught_up
        if status is None or self.has_news or monotonic() < self._resting_until:
            return
        basis = self._basis(status)
        if self._latest and not self._is_outdated(self._latest, basis, status):
            return
        started = monotonic()
        tallies, saved = zip(*(self._recount(each, basis) for each in self._served), strict=True)
        if self._goes_on(basis):
            self._latest = _Recount(basis, status.firsts, list(tallies), list(saved))
            self._is_adopted = False
        rest_s = REST_SHARE * (monotonic() - started)
        could_not_save = any(map(self._is_due, tallies, saved))
        self._resting_until = monotonic() + (
            max(rest_s, LONGEST_REST_S) if could_not_save else min(rest_s, LONGEST_REST_S)
        )

    def adopt(self) -> None:
        """Put the recount in place. Since it ended, the writer must have flushed and caught up."""
        assert self._latest is not None
        counters, tallies = self._follower.counters, self._latest.tallies
        if self._latest.basis.rebuilds == self._follower.rebuilds:
            for tally in tallies:
                tally.read(self._store, self._follower.positions)
            with counters.lock:
                counters.replace(tallies)
                counters.add_shown(self._rankings.unflushed())
        self._is_adopted = True

    def _basis(self, status: StoreStatus) -> _Basis:
        erasures, saved = status.heads[Log.ERASURES], status.heads[Log.CHECKPOINTS]
        return _Basis(self._follower.rebuilds, erasures, saved, self._rankings.unlogged)

    def _goes_on(self, basis: _Basis) -> bool:
        return basis.rebuilds == self._follower.rebuilds and not self.stopping.is_set()

    def _is_outdated(self, latest: _Recount, basis: _Basis, status: StoreStatus) -> bool:
        lost_counted_records = any(
            status.firsts[log] > max(latest.firsts[log], position)
            for checkpoint in latest.checkpoints
            for log, position in checkpoint.positions.items()
        )
        is_due = any(map(self._is_due, latest.tallies, latest.checkpoints))
        return basis != latest.basis or lost_counted_records or is_due

    def _recount(self, resources: Resources, basis: _Basis) -> tuple[LiveTally, Checkpoint]:
        tally, checkpoint = self._count(resources, basis)
        status = self._follower.caught_up
        if not (status and self._is_due(tally, checkpoint) and self._goes_on(basis)):
            return tally, checkpoint
        tally.forget_quiet_ids()
        try:
            checkpoints.save(self._store, tally, checkpoint, status.mark)
            self._saved().inc()
        except ConflictError:
            pass  # another worker was quicker
        except StoreError as error:
            logger.warning("The counters' checkpoint was not saved: %s", error.__cause__ or error)
            return tally, checkpoint
        return self._count(resources, basis)

    def _count(self, resources: Resources, basis: _Basis) -> tuple[LiveTally, Checkpoint]:
        tally, checkpoint = checkpoints.load(self._store, resources)
        erased, saved_at = self._follower.histories.erased, checkpoint.saved_at - CLOCK_SKEW_S
        kept = [
            each for each in tally.waiting if erased.get(bytes.fromhex(each.owner), 0) < saved_at
        ]
        if len(kept) < len(tally.waiting):
            heapq.heapify(kept)
            tally.waiting, tally.has_forgotten = kept, True
        for _ in range(2):  # the second pass reads what arrived during the first
            tally.read(self._store, dict(self._follower.positions), lambda: self._goes_on(basis))
        return tally, checkpoint

    def _is_due(self, tally: LiveTally, checkpoint: Checkpoint) -> bool:
        """Say whether a new checkpoint should be saved."""
        if not self._may_save or (status := self._follower.caught_up) is None:
            return False
        unsaved = sum(
            min(status.heads[log] - position, status.size(log))
            for log, position in checkpoint.positions.items()
        )
        new_ids = tally.activity.added_count - checkpoint.added_ids
        return (
            unsaved > self._slack * max(checkpoints.CHECKPOINT_BYTES, checkpoint.size)
            or new_ids > self._slack * UNKNOWN_IDS / 2
            or tally.has_forgotten
            or 0 < checkpoint.saved_at < now() - self._slack * RENEWED_AFTER_S
        )
