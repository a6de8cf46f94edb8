"""Ranks a share of requests again with another backend, unseen, when there is room for it."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from dataclasses import replace
from time import perf_counter, thread_time

from nextrank.engine.answer import Spent
from nextrank.engine.breaker import Breaker
from nextrank.engine.served import ServedBackend
from nextrank.errors import BackendError, DeadlineError, NextrankError, UnusableAnswerError
from nextrank.experiments.scenarios import Scenarios
from nextrank.live.rankings import Ranked
from nextrank.telemetry.logs import log_crash

HEAD_START_S = 0.001  # lets the caller's answer leave first
LONGEST_S = 60.0  # the time limit for a backend without a deadline
LONGEST_PAUSE_S = 3600.0
BUSY_SHARE = 0.8  # the event loop counts as busy above this share of a core
BUSY_WINDOW_S = 0.25

Rank = Callable[[ServedBackend, Spent], Awaitable[list[str]]]


class Shadows:
    def __init__(
        self,
        backends: Mapping[str, ServedBackend],
        scenarios: Scenarios,
        record: Callable[[Ranked], None],
    ) -> None:
        names = {name for each in scenarios.by_name.values() for name in each.settings.shadow}
        self.by_backend = {name: _Shadow(backends[name], record) for name in names}
        self._backends, self._record = backends, record
        self._loop_load = _LoopLoad()

    def start(
        self, shares: Mapping[str, float], asked: ServedBackend, ranked: Ranked, rank: Rank
    ) -> None:
        """Start shadows by their shares. `rank` gives the ids a backend would have returned."""
        for name, share in shares.items():
            if name != ranked.backend and random.random() < share:
                busy = self._loop_load.is_high() or asked.queue.is_busy
                if name not in self.by_backend:  # a live scenario names it
                    self.by_backend[name] = _Shadow(self._backends[name], self._record)
                self.by_backend[name].start(ranked, rank, busy)

    async def close(self) -> None:
        for shadow in list(self.by_backend.values()):
            await shadow.stop()


class _Shadow:
    def __init__(self, served: ServedBackend, record: Callable[[Ranked], None]) -> None:
        self._callers_breaker = served.breaker
        # The copy shares the callers' queues, but never retries and cannot open their breaker.
        self._served = copy(served)
        self._served.settings = served.settings.model_copy(update={"max_attempts": 1})
        self._served.breaker = Breaker(served.name, 0, 0, served.metrics.breaker_open(served.name))
        self._record = record
        self._running: set[asyncio.Task[None]] = set()
        self._paused_until = 0.0
        count = served.metrics.counter("shadows", "Unseen rankings.", "backend", "result")
        self._ranked, self._failed, self._dropped = (
            count(served.name, result) for result in ("ranked", "failed", "dropped")
        )

    def start(self, ranked: Ranked, rank: Rank, busy: bool) -> None:
        has_its_share = len(self._running) >= max(self._served.settings.concurrency // 2, 1)
        resting = perf_counter() < self._paused_until or self._callers_breaker.is_open
        if busy or has_its_share or resting:
            return self._dropped.inc()
        task = asyncio.create_task(self._run(ranked, rank))
        self._running.add(task)
        task.add_done_callback(self._ended)

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running)

    async def _run(self, ranked: Ranked, rank: Rank) -> None:
        await asyncio.sleep(HEAD_START_S)
        served, spent, shown, code = self._served, Spent(), [], None
        if served.queue.is_busy:
            return self._dropped.inc()
        try:
            async with asyncio.timeout(
                served.deadline_ms / 1000 if served.deadline_ms else LONGEST_S
            ):
                shown = await rank(served, spent)
        except TimeoutError:
            code = DeadlineError.code
        except NextrankError as error:
            code = error.code
            self._rest_after(error)
        (self._failed if code else self._ranked).inc()
        row = replace(
            ranked,
            ranking_id=os.urandom(16).hex(),
            shadow_of=ranked.ranking_id,
            backend=served.name,
            bundle=served.resources.bundle.version if served.resources.bundle else None,
            shown=shown,
            fallback=None,
            error=code,
            latency_ms=(perf_counter() - spent.started) * 1000,
            cost_usd=spent.usage.cost_usd if spent.usage else None,
        )
        self._record(row)

    def _rest_after(self, error: NextrankError) -> None:
        """Pause this shadow when its vendor is failing or asks for a pause."""
        if isinstance(error, BackendError) and not isinstance(error, UnusableAnswerError):
            pause_s = max(error.retry_after_s or 0, self._served.settings.breaker_cooldown_s)
            self._paused_until = perf_counter() + min(pause_s, LONGEST_PAUSE_S)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if task.cancelled():
            self._dropped.inc()
        elif isinstance(error := task.exception(), Exception):
            log_crash(f"A shadow on {self._served.name} crashed.", error)


class _LoopLoad:
    """Measures the event loop's CPU time, which shows load before any queue has formed."""

    def __init__(self) -> None:
        self._since = self._used = 0.0
        self._high = False

    def is_high(self) -> bool:
        if (now := perf_counter()) - self._since >= BUSY_WINDOW_S:
            used = thread_time()
            self._high = bool(self._since) and used - self._used > BUSY_SHARE * (now - self._since)
            self._since, self._used = now, used
        return self._high
