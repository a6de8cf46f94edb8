"""Counts a worker's connections and the bytes that they hold, and enforces the limits on both."""

from collections import OrderedDict
from functools import partial
from time import perf_counter
from typing import Protocol

from nextrank.http.bodies import inflated, off_the_loop
from nextrank.http.exchange import Exchange
from nextrank.http.replies import Reply, problem
from nextrank.http.settings import HttpSettings
from nextrank.telemetry.metrics import Metrics

# Bodies up to this size are exempt from `max_held_bytes`, so large ones cannot shut them out.
ALWAYS_HELD = 64 * 2**10
MOST_HEADERS = 256
LARGEST_RATIO = 1000  # by which gzip can shrink a body
DAMAGED_GZIP = problem(400, "bad_request", "The body is not whole gzip.")
PROBES = frozenset({"/healthz", "/readyz"})


class Waiter(Protocol):
    def check_time(self, now: float) -> None: ...

    def evict(self) -> None: ...


class Pool:
    def __init__(self, limits: HttpSettings, metrics: Metrics) -> None:
        self.limits, self.metrics = limits, metrics
        self.most_connections = limits.max_connections  # lowered if the open-file limit is low
        self.open: set[Waiter] = set()
        # These connections are waiting for their caller, not the service; longest wait first.
        self.waiting: OrderedDict[Waiter, None] = OrderedDict()
        self.held = 0
        self.unsent = 0  # bytes of replies that callers have not read
        self._refusals = _refusals(limits)
        self._refused = metrics.counter("limit_refusals", "Refusals at a limit.", "limit")
        self._open = metrics.gauge("open_connections", "Open connections.", "livesum")()
        self._held = metrics.gauge("held_bytes", "Bodies and unsent replies.", "livesum")()
        for limit in self._refusals:
            self._refused(limit)

    def refuse(self, limit: str) -> Reply:
        self._refused(limit).inc()
        return self._refusals[limit]

    def add(self, connection: Waiter) -> None:
        """Add a connection. If full, evict the longest quiet one, as this may be a probe."""
        if len(self.open) >= self.most_connections and self.waiting:
            next(iter(self.waiting)).evict()
        self.open.add(connection)
        self.waiting[connection] = None

    def remove(self, connection: Waiter) -> None:
        self.open.discard(connection)
        self.waiting.pop(connection, None)

    def check_limits(self, exchange: Exchange, more: int) -> Reply | None:
        """Return a refusal unless the worker can hold `more` bytes of this request's body.

        It reserves nothing, or a caller could use up the memory just by announcing bodies.
        """
        size, limits = exchange.held + more, self.limits
        if len(self.open) > self.most_connections and not exchange.held:
            exchange.keep_alive = False
            if exchange.path not in PROBES:
                return self.refuse("connections")
        if size > limits.max_body_bytes:
            return self.refuse("body")
        if size > ALWAYS_HELD and self.held + more > max(limits.max_held_bytes, size):
            return self.refuse("held_bytes")
        return None

    async def unzip(self, exchange: Exchange) -> Reply | None:
        """Replace a gzipped body by its content, to which the limits then apply."""
        unzip = partial(inflated, exchange.body, self.limits.max_body_bytes)
        try:  # a small body may hold a large one
            body = await off_the_loop(len(exchange.body) * LARGEST_RATIO, unzip)
        except ValueError:
            return DAMAGED_GZIP
        more = max(len(body) - exchange.held, 0)
        if refusal := self.check_limits(exchange, more):
            return refusal
        exchange.body, exchange.held, self.held = body, exchange.held + more, self.held + more
        return None

    def release(self, exchange: Exchange) -> None:
        self.held -= exchange.held
        exchange.held, exchange.body = 0, b""

    def sweep(self) -> None:
        """Check the timeouts in one pass, which costs less than a timer for each request."""
        now = perf_counter()
        for connection in list(self.waiting):
            connection.check_time(now)
        self._open.set(len(self.open))
        self._held.set(self.held + self.unsent)


def _refusals(limits: HttpSettings) -> dict[str, Reply]:
    return {
        "headers": problem(
            431,
            "headers_too_large",
            f"The headers are over the limit of {limits.max_header_bytes} bytes or "
            f"{MOST_HEADERS} fields.",
        ),
        "body": problem(
            413, "body_too_large", f"The body is over the limit of {limits.max_body_bytes} bytes."
        ),
        "body_values": problem(
            422,
            "bad_request",
            f"The body is over the limit of {limits.max_body_values} JSON values, in which a "
            "string counts as three and a list or object as six.",
        ),
        "header_timeout": problem(
            408, "timeout", f"The headers did not arrive within {limits.header_timeout_s:g} s."
        ),
        "body_timeout": problem(
            408, "timeout", f"The body did not arrive within {limits.body_timeout_s:g} s."
        ),
        "held_bytes": problem(
            429, "overloaded", "Too many large requests are waiting. Try again shortly."
        ),
        "connections": problem(
            503, "too_many_connections", "Too many connections are open. Try again shortly."
        ),
    }
