"""Wraps a named backend with its queues, its breaker and its fallback."""

from functools import partial
from typing import get_args

from nextrank.backends.base import Backend
from nextrank.backends.resources import Resources
from nextrank.engine.breaker import Breaker
from nextrank.engine.capacity import MovingAverage, RequestQueue
from nextrank.schema.answers import Reason
from nextrank.telemetry.metrics import Metrics
from nextrank.telemetry.usage import Usage

DEFAULT_BREAKER_FAILURES = 5


class ServedBackend:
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
        self.without_history = without_history  # the backend for users with no usable history
        self.deadline_ms = deadline_ms  # for a request that sets none
        self.metrics = metrics
        self.answer_s = MovingAverage()  # includes queueing and any other backends it calls on
        capacity, in_flight = settings.concurrency + settings.queue_size, metrics.in_flight(name)
        queue = partial(RequestQueue, name, settings.concurrency, capacity, in_flight)
        # Slow requests and unseen text have queues of their own, so that they hold up no others.
        self.slow_queue, self.text_queue = queue(), queue()
        self.queue = queue(on_loop=True) if backend.quick_candidates else self.slow_queue
        failures = settings.breaker_failures
        if failures is None:
            failures = DEFAULT_BREAKER_FAILURES if backend.traits.fallible else 0
        self.breaker = Breaker(
            name, failures, settings.breaker_cooldown_s, metrics.breaker_open(name)
        )
        # Start these series at 0: one that first appears at 1 shows no increase to an alert.
        for reason in get_args(Reason) if fallback else ("no_history",):
            metrics.fallbacks(name, reason)
        metrics.retries(name)
        if backend.traits.fallible:
            metrics.count_usage(name, Usage(0, 0))
            metrics.oversized_replies(name)
