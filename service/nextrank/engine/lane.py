"""A named backend, with its admission and its breaker."""

import asyncio
from time import monotonic, perf_counter
from typing import get_args

from prometheus_client import Gauge

from nextrank.backends.base import Backend
from nextrank.backends.resources import Resources
from nextrank.engine.request import Spent
from nextrank.errors import (
    BackendError,
    CircuitOpenError,
    DeadlineError,
    OverloadedError,
    UnusableAnswerError,
)
from nextrank.logs import logger
from nextrank.metrics import Metrics
from nextrank.schema.answers import Reason
from nextrank.usage import Usage

SCORING_MARGIN = 1.25
DEFAULT_BREAKER_FAILURES = 5


class MovingAverage:
    value = 0.0

    def add(self, sample: float) -> None:
        self.value += (sample - self.value) * (0.2 if self.value else 1)


class Lane:
    def __init__(
        self,
        name: str,
        type_name: str,
        backend: Backend,
        resources: Resources,
        metrics: Metrics,
        *,
        fallback: str | None,
        without_history: str,
        deadline_ms: float | None,
    ) -> None:
        self.name = name
        self.type_name = type_name
        self.backend = backend
        self.settings = settings = backend.settings
        self.resources = resources
        self.fallback = fallback
        self.without_history = without_history  # the backend that stands in for such a user
        self.deadline_ms = deadline_ms  # for a request that sets none
        self.metrics = metrics
        self.answer_s = MovingAverage()  # with the queue and any other backends it calls on
        self.scoring_s = MovingAverage()
        self.admission = Admission(
            name, settings.concurrency, settings.queue_size, metrics.in_flight(name)
        )
        failures = settings.breaker_failures
        if failures is None:
            failures = DEFAULT_BREAKER_FAILURES if backend.traits.fallible else 0
        self.breaker = Breaker(
            name, failures, settings.breaker_cooldown_s, metrics.breaker_open(name)
        )
        # A series that first appears at 1 shows no increase, so alerts would miss the first event.
        for reason in get_args(Reason) if fallback else ("no_history",):
            metrics.fallbacks(name, reason)
        metrics.retries(name)
        if backend.traits.fallible:
            metrics.count_usage(name, Usage(0, 0))

    async def admit(self, spent: Spent, until: float) -> float:
        """Returns the time of admission."""
        arrived, queued = perf_counter(), self.admission.must_wait
        try:
            await self.admission.enter()
        finally:
            now = perf_counter()
            spent.queue_s += now - arrived
        # Otherwise, in a long queue, every request would start too late and be cut off half done.
        if queued and now + SCORING_MARGIN * self.scoring_s.value > until:
            self.admission.leave()
            raise DeadlineError(f"The wait for {self.name} left it too little time to answer.")
        return now

    def count_items(self, role: str, sent: int, usable: int) -> None:
        self.metrics.items(self.name, role).inc(sent)
        if usable < sent:
            self.metrics.unknown_items(self.name, role).inc(sent - usable)


class Admission:
    """Bounds how many requests run on a backend, and how many wait for it."""

    def __init__(self, name: str, concurrency: int, queue_size: int, gauge: Gauge) -> None:
        self._name = name
        self._slots = asyncio.Semaphore(concurrency)
        self._capacity = concurrency + queue_size
        self._admitted = 0
        self._gauge = gauge

    @property
    def must_wait(self) -> bool:
        return self._slots.locked()

    def refuse_if_full(self) -> None:
        if self._admitted >= self._capacity:
            raise OverloadedError(f"{self._name} is full. Try again shortly.")

    async def enter(self) -> None:
        self.refuse_if_full()
        self._count(+1)
        try:
            await self._slots.acquire()
        except BaseException:
            self._count(-1)
            raise

    def leave(self) -> None:
        self._slots.release()
        self._count(-1)

    def _count(self, change: int) -> None:
        self._admitted += change
        self._gauge.set(self._admitted)


class Breaker:
    """Stops calling a backend that keeps failing, and tries it again now and then."""

    def __init__(self, name: str, threshold: int, cooldown_s: float, gauge: Gauge) -> None:
        self._name = name
        self._threshold = threshold  # 0: it never opens
        self._cooldown_s = cooldown_s
        self._gauge = gauge
        self._failures = 0
        self._next_trial = 0.0

    @property
    def is_open(self) -> bool:
        return 0 < self._threshold <= self._failures

    def refuse_if_open(self) -> None:
        """While open, it lets one trial request through per cooldown."""
        if not self.is_open:
            return
        if monotonic() < self._next_trial:
            raise CircuitOpenError(
                f"{self._name} failed {self._threshold} times in a row, so it is not being "
                f"called. It is tried again every {self._cooldown_s:g} s."
            )
        self._next_trial = monotonic() + self._cooldown_s

    def heard(self, error: BaseException) -> None:
        if isinstance(error, UnusableAnswerError):
            self.succeeded()
        elif isinstance(error, BackendError):
            self.failed()

    def succeeded(self) -> None:
        if self.is_open:
            self._gauge.set(0)
            logger.info("The breaker of %s closed.", self._name)
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures == self._threshold:
            self._next_trial = monotonic() + self._cooldown_s
            self._gauge.set(1)
            logger.warning("The breaker of %s opened.", self._name)
