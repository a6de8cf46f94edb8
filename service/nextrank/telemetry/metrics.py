"""Declares Prometheus metrics. Label values come only from the configuration or a fixed list."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from nextrank.telemetry.sharing import SharedMetrics
from nextrank.telemetry.usage import Usage

K_BOUNDS = (20, 50, 100, 200, 1000)
K_LABELS = (*map(str, K_BOUNDS), "+Inf")
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
OverWorkers = Literal["livesum", "livemax"]
Series = TypeVar("Series", Counter, Gauge, Histogram)


def k_bucket(candidates: int) -> str:
    return K_LABELS[bisect_left(K_BOUNDS, candidates)]


class Metrics:
    """Holds the metrics. Any module declares its own with `counter`, `gauge` or `histogram`.

    Each returns a function from label values to that series, cached as lookups are slow. Declaring
    a name again returns the same function.
    """

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.shared = SharedMetrics(self._registry)
        self._declared: dict[str, Callable[..., Any]] = {}
        counter, gauge, histogram = self.counter, self.gauge, self.histogram

        self.requests = counter("requests", "Requests for a ranking.", "backend", "k", "status")
        self.duration = histogram("request_duration_seconds", "Time to a ranking.", "backend", "k")
        self.queue = histogram("queue_duration_seconds", "Wait for admission.", "backend", "k")
        self.fallbacks = counter("fallbacks", "Answers by a fallback.", "backend", "reason")
        self.items = counter("items", "Items given to a backend.", "backend", "role")
        self.unknown_items = counter("unknown_items", "Items it could not use.", "backend", "role")
        self.retries = counter("retries", "Attempts after the first.", "backend")
        self.oversized_replies = counter("oversized_replies", "Over max_reply_bytes.", "backend")
        self.tokens = counter("tokens", "Tokens used.", "backend", "direction")
        self.cost = counter("cost_usd", "Cost in US dollars.", "backend")
        self.cache_lookups = counter("cache_lookups", "Cache hits and misses.", "cache", "result")
        self.in_flight = gauge("in_flight", "Requests running or queued.", "livesum", "backend")
        self.breaker_open = gauge("breaker_open", "1 while it is open.", "livemax", "backend")
        self.stalled = gauge("stalled_seconds", "Time without progress.", "livemax", "backend")
        self.model_info = gauge("model_info", "1 for each model.", "livemax", "backend", "model")

    def counter(self, name: str, text: str, *labels: str) -> Callable[..., Counter]:
        return self._declare(Counter, name, text, labels)

    def gauge(self, name: str, text: str, mode: OverWorkers, *labels: str) -> Callable[..., Gauge]:
        if mode == "livemax":
            self.shared.maxima.add(f"nextrank_{name}")
        return self._declare(Gauge, name, text, labels)

    def histogram(
        self, name: str, text: str, *labels: str, buckets: Sequence[float] = SECONDS
    ) -> Callable[..., Histogram]:
        return self._declare(Histogram, name, text, labels, buckets=buckets)

    def _declare(
        self, kind: type[Series], name: str, text: str, labels: Sequence[str], **options: Any
    ) -> Callable[..., Series]:
        if name not in self._declared:
            made = kind(name, text, labels, "nextrank", registry=self._registry, **options)
            self._declared[name] = cache(made.labels) if labels else lambda: made
        return self._declared[name]

    def count_usage(self, backend: str, usage: Usage) -> None:
        self.tokens(backend, "input").inc(max(usage.input_tokens, 0))
        self.tokens(backend, "output").inc(max(usage.output_tokens, 0))
        self.cost(backend).inc(max(usage.cost_usd or 0, 0))

    def count_cache(self, name: str, hits: int, misses: int) -> None:
        self.cache_lookups(name, "hit").inc(hits)
        self.cache_lookups(name, "miss").inc(misses)

    def render(self) -> bytes:
        """Return the metrics of all workers, with past ones' counts. It may wait a moment."""
        return generate_latest(self.shared)

    def longest_stall_s(self) -> float:
        """Return the longest current stall of any backend or event loop, in any worker."""
        return self.shared.longest_stall_s()
