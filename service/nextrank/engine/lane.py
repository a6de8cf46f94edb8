"""A named backend, with its admission and its breaker."""

from time import monotonic
from typing import get_args

from prometheus_client import Gauge

from nextrank.backends.base import Backend, Query
from nextrank.backends.resources import Resources
from nextrank.engine.admission import Admission, LoopAdmission, MovingAverage
from nextrank.engine.request import Spent
from nextrank.errors import BackendError, CircuitOpenError, UnusableAnswerError
from nextrank.logs import logger
from nextrank.metrics import Metrics
from nextrank.schema.answers import Reason
from nextrank.usage import Usage

DEFAULT_BREAKER_FAILURES = 5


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
        capacity, in_flight = settings.concurrency + settings.queue_size, metrics.in_flight(name)
        self._off_loop = Admission(name, settings.concurrency, capacity, in_flight)
        # The queue of ordinary requests. Slow ones have their own, so that they hold up none.
        self.admission = self._off_loop
        if backend.quick_candidates:
            self.admission = LoopAdmission(name, capacity, in_flight)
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

    def receive(self, spent: Spent, until: float) -> None:
        """Refuses before any shortlist is made or any text encoded."""
        self.admission.expected.discard(spent.started)
        self.admission.refuse_if_full(spent, until)

    def admission_for(self, query: Query) -> Admission:
        return self.admission if self.backend.is_quick(query) else self._off_loop

    def count_items(self, role: str, sent: int, usable: int) -> None:
        self.metrics.items(self.name, role).inc(sent)
        if usable < sent:
            self.metrics.unknown_items(self.name, role).inc(sent - usable)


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
