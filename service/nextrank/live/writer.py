"""Runs the thread that commits a worker's writes, follows the journal and trims the store.

Small writes that arrive together share a commit, and so the wait for the disk.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice
from time import monotonic
from typing import NamedTuple

from nextrank.errors import NextrankError, OverloadedError
from nextrank.live.follower import Follower
from nextrank.live.items import ItemFollower
from nextrank.live.rankings import RankingLog
from nextrank.live.records import erasure_of, is_from_before_erasure, read_erasures
from nextrank.live.recounter import Recounter
from nextrank.live.retention import Retention
from nextrank.live.stores import decoded
from nextrank.live.stores.base import (
    ConflictError,
    Log,
    Owned,
    Record,
    Store,
    StoreError,
    StoreFullError,
    UnknownOutcomeError,
)
from nextrank.telemetry.logs import log_crash, logger
from nextrank.telemetry.metrics import Metrics

ROUND_S = 0.1
MOST_WAITING_RECORDS = 100_000
SHARED_COMMIT = 4000  # records; a larger commit would hold Redis for too long
ATTEMPTS = 5
ERASURES_AT_ONCE = 100
SWEEP_FOR_S = 0.05  # in each round
TRIM_EVERY_S, TRIM_EVERY_RECORDS = 1.0, 500
FULL_FOR_S = 10.0  # a small write may fit where a batch did not, so it proves nothing


class Written(NamedTuple):
    """Says of each record whether it was new, or None if it is from before an erasure."""

    outcomes: list[bool | None]

    @property
    def added(self) -> int:
        return self.outcomes.count(True)

    @property
    def erased(self) -> int:
        return self.outcomes.count(None)


class _Write(NamedTuple):
    records: Sequence[Record]
    erase: Sequence[Owned]
    outcome: Future[Written]


class StoreWriter:
    def __init__(
        self,
        store: Store,
        follower: Follower,
        rankings: RankingLog,
        items: ItemFollower,
        recounter: Recounter,
        retention: Retention,
        metrics: Metrics,
    ) -> None:
        self.is_down = False
        self._store, self._follower, self._rankings = store, follower, rankings
        self._items, self._recounter, self._retention = items, recounter, retention
        self._writes: deque[_Write] = deque()
        self._has_work = threading.Event()
        self._submitted = self._taken = 0  # records; one thread changes each
        self._since_trim = 0  # records
        self._caught_up_at, self._trim_at, self._full_until = monotonic(), 0.0, 0.0
        self._stopping = False
        self._down = metrics.gauge("store_down", "1 while reads or writes fail.", "livemax")
        self._lag = metrics.gauge("journal_lag_seconds", "Since the last catch-up.", "livemax")
        self._sweeping = metrics.gauge("erasure_pending", "1 while erased bytes remain.", "livemax")
        self._outcomes = metrics.counter("writes", "Callers' writes to the store.", "result")
        for result in ("stored", "refused", "unknown"):
            self._outcomes(result)

    @property
    def lag_s(self) -> float:
        return monotonic() - self._caught_up_at

    def submit(self, records: Sequence[Record], erase: Sequence[Owned] = ()) -> Future[Written]:
        """Return a future that resolves once the write is stored, and this worker has read it."""
        if self._submitted - self._taken > MOST_WAITING_RECORDS:
            raise OverloadedError("Writes arrive faster than the store takes them.")
        self._submitted += len(records)
        write = _Write(records, erase, Future())
        write.outcome.set_running_or_notify_cancel()  # a caller who leaves cannot take it back
        self._writes.append(write)
        self._has_work.set()
        return write.outcome

    def run(self) -> None:
        round_at = 0.0
        while not self._stopping or self._writes:
            if self._writes:
                self._commit(self._next_writes())
            else:
                self._has_work.wait(max(round_at - monotonic(), 0))
                self._has_work.clear()
            if monotonic() >= round_at:
                self.attempt(self._round)
                self._lag().set(self.lag_s)
                round_at = monotonic() + ROUND_S
        if self._follower.knows_erasures:
            self.attempt(self._flush)

    def stop(self) -> None:
        self._stopping = True
        self._has_work.set()

    def attempt(self, step: Callable[[], object]) -> Exception | None:
        """Run a step that uses the store. If it fails, mark the store down and return the error."""
        try:
            step()
        except Exception as error:
            if not self.is_down and isinstance(error, NextrankError):
                logger.error("The store is down; ranking goes on: %s", error.__cause__ or error)
            elif not self.is_down:
                log_crash("Live state failed.", error)
            self._set_down(True)
            return error
        return None

    def _next_writes(self) -> list[_Write]:
        """Take one commit's writes. A store erases before it adds, so an erasure goes alone."""
        writes = [self._writes.popleft()]
        size = len(writes[0].records)
        while self._writes and not (writes[0].erase or self._writes[0].erase):
            if (size := size + len(self._writes[0].records)) > SHARED_COMMIT:
                break
            writes.append(self._writes.popleft())
        self._taken += sum(len(write.records) for write in writes)
        return writes

    def _commit(self, writes: list[_Write]) -> None:
        sent = [record for write in writes for record in write.records]
        left_out: set[int] = set()
        added: list[bool] = []

        def select() -> list[Record]:
            erased = self._follower.histories.erased
            left_out.clear()
            if erased:
                left_out.update(
                    at for at, r in enumerate(sent) if is_from_before_erasure(r, erased)
                )
            records = [r for at, r in enumerate(sent) if at not in left_out] if left_out else sent
            return [*self._items.listings(records), *records]

        error = self.attempt(lambda: added.extend(self._write(select, writes[0].erase)))
        if error is not None:
            return self._fail(writes, error)
        self._full_until = 0
        if writes[0].erase:
            erasures = (each.body for each in writes[0].records if each.log == Log.ERASURES)
            self._follower.expect_erasures(read_erasures(decoded(b",".join(erasures))))
        if not self.attempt(self._catch_up):
            self._set_down(False)
        self._outcomes("stored").inc(len(writes))
        flags = islice(added, len(added) - len(sent) + len(left_out), None)
        outcomes = (None if at in left_out else next(flags) for at in range(len(sent)))
        for write in writes:
            write.outcome.set_result(Written(list(islice(outcomes, len(write.records)))))

    def _fail(self, writes: list[_Write], error: Exception) -> None:
        kind = type(error) if isinstance(error, StoreError) else StoreError
        self._outcomes("unknown" if kind is UnknownOutcomeError else "refused").inc(len(writes))
        for write in writes:
            write.outcome.set_exception(kind())
        if kind is StoreFullError:  # an erasure behind these may still work
            self._full_until = monotonic() + FULL_FOR_S
            return self._set_down(True)
        for _ in range(len(self._writes)):  # or each would wait for a timeout of its own
            write = self._writes.popleft()
            self._taken += len(write.records)
            self._outcomes("refused").inc()
            write.outcome.set_exception(StoreError() if kind is UnknownOutcomeError else kind())

    def _write(
        self, select: Callable[[], Sequence[Record]], erase: Sequence[Owned] = ()
    ) -> list[bool]:
        """Write what `select` returns, which may depend on the erasures known so far."""
        is_current = self._follower.caught_up is not None and not self._follower.lost_erasures
        for _ in range(ATTEMPTS):
            if not is_current:
                self._catch_up_before_writing()
            try:
                added = self._store.write(select(), erase, self._follower.guard)
            except ConflictError:
                is_current = False
            except StoreFullError:
                if not self._retention.make_room():
                    raise
            else:
                self._since_trim += len(added)
                return added
        raise StoreError from TimeoutError("a write was tried too often")

    def _catch_up_before_writing(self) -> None:
        try:
            self._catch_up()
        except UnknownOutcomeError as error:  # that was another write's outcome
            raise StoreError from error.__cause__

    def _catch_up(self) -> None:
        """Read what is new, and give the store back any erasures that it has lost."""
        follower = self._follower
        follower.catch_up()
        while lost := list(islice(follower.lost_erasures.items(), ERASURES_AT_ONCE)):
            records, owned = zip(*(erasure_of(*each) for each in lost), strict=True)
            try:
                self._store.write(
                    records, [each for some in owned for each in some], follower.guard
                )
                logger.warning("Erased %d users again, whom the store had brought back.", len(lost))
            except ConflictError:
                pass  # another worker was quicker
            follower.catch_up()
        self._caught_up_at = monotonic()

    def _flush(self) -> None:
        self._rankings.flush(self._write)

    def _round(self) -> None:
        has_recount = self._recounter.has_news
        self._catch_up()
        self._tidy()  # before any write, as it may be what makes room
        try:
            if self.is_down:
                self._write(list)
            self._flush()
        finally:
            if has_recount and not self._rankings.is_in_doubt:
                self._follower.catch_up()
                self._recounter.adopt()
        self._set_down(False)

    def _tidy(self) -> None:
        assert self._follower.caught_up is not None
        is_sweeping, until = self._follower.caught_up.is_sweeping, monotonic() + SWEEP_FOR_S
        self._sweeping().set(is_sweeping)
        while is_sweeping and not self._writes and monotonic() < until:
            is_sweeping = self._store.sweep()
        if monotonic() >= self._trim_at or self._since_trim > TRIM_EVERY_RECORDS:
            has_more = self._retention.make_room() | self._retention.trim()
            self._trim_at, self._since_trim = monotonic() + (0 if has_more else TRIM_EVERY_S), 0

    def _set_down(self, is_down: bool) -> None:
        if self.is_down and not is_down:
            logger.info("The store is back.")
        self.is_down = is_down
        self._down().set(is_down or monotonic() < self._full_until)
