"""Calls a backend: one checked attempt, retries, and several presentation orders at once."""

import asyncio
import random
from dataclasses import replace
from time import perf_counter

import numpy as np

from nextrank.backends.base import Query, Scores
from nextrank.engine.answer import Spent
from nextrank.engine.arrange import combine, presentations
from nextrank.engine.request import PresentationOrder
from nextrank.engine.served import ServedBackend
from nextrank.errors import BackendError, NextrankError
from nextrank.telemetry.logs import log_crash
from nextrank.telemetry.usage import Usage

LONGEST_BACKOFF_S = 8
LONGEST_RETRY_AFTER_S = 60


async def score_in_orders(
    served: ServedBackend, query: Query, order: PresentationOrder, spent: Spent, until: float
) -> Scores:
    """Score with a backend that is `order_sensitive`, once for each of its permutations."""
    orders = presentations(query, order, served.settings.permutations)
    queries = [replace(query, candidates=query.candidates.take(places)) for places in orders]
    if len(queries) == 1:
        return combine(orders, [await score_with_retries(served, queries[0], spent, until)])
    return combine(orders, await _concurrently(served, queries, spent, until))


async def _concurrently(
    served: ServedBackend, queries: list[Query], spent: Spent, until: float
) -> list[Scores]:
    """Score the queries at once. Charge `spent` the tokens of all and the time of the slowest."""
    parts = [Spent(spent.started) for _ in queries]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(score_with_retries(served, query, part, until))
                for query, part in zip(queries, parts, strict=True)
            ]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        slowest = max(parts, key=lambda part: part.backend_s + part.retries_s)
        spent.backend_s += slowest.backend_s
        spent.retries_s += slowest.retries_s
        for part in parts:
            spent.add_usage(part.usage)
    return [task.result() for task in tasks]


async def score_with_retries(
    served: ServedBackend, query: Query, spent: Spent, until: float
) -> Scores:
    first_started = perf_counter()
    attempt, successful_s = 1, 0.0
    try:
        while True:
            started = perf_counter()
            try:
                scores = await _attempt(served, query, spent)
            except BackendError as error:
                wait_s = _wait_before_retry(served, error, attempt)
                if wait_s is None or perf_counter() + wait_s >= until:
                    raise
            else:
                successful_s = perf_counter() - started
                return scores
            await asyncio.sleep(wait_s)
            attempt += 1
            served.metrics.retries(served.name).inc()
    finally:
        spent.backend_s += successful_s
        if attempt > 1 or not successful_s:
            spent.retries_s += perf_counter() - first_started - successful_s


def _wait_before_retry(served: ServedBackend, error: BackendError, attempt: int) -> float | None:
    asked_s = error.retry_after_s or 0.0
    if not error.transient or attempt >= served.settings.max_attempts:
        return None
    if asked_s > LONGEST_RETRY_AFTER_S:
        return None
    backoff_s = min(served.settings.retry_wait_s * 2.0 ** min(attempt - 1, 32), LONGEST_BACKOFF_S)
    return max(asked_s, backoff_s * random.uniform(0.5, 1))


async def _attempt(served: ServedBackend, query: Query, spent: Spent) -> Scores:
    try:
        scores = await served.backend.score(query)
        if scores.usage:
            _bill(served, scores.usage, spent)
        _check(served, query, scores)
    except BackendError as error:
        if error.usage:
            _bill(served, error.usage, spent)
        if error.code == "reply_too_large":
            served.metrics.oversized_replies(served.name).inc()
        raise
    except NextrankError:
        raise
    except Exception as error:
        log_crash(f"{served.name} crashed.", error)
        raise BackendError(f"{served.name} failed with {type(error).__name__}.") from None
    return scores


def _check(served: ServedBackend, query: Query, scores: Scores) -> None:
    count = len(query.candidates)
    lengths = set(map(len, scores.per_candidate.values()))
    if scores.values.shape != (count,) or lengths - {count}:
        raise BackendError(
            f"{served.name} did not give one score per candidate.", code="bad_scores"
        )
    if np.count_nonzero(np.isfinite(scores.values)) < count:
        raise BackendError(f"{served.name} gave scores that are not finite.", code="bad_scores")


def _bill(served: ServedBackend, usage: Usage, spent: Spent) -> None:
    spent.add_usage(usage)
    served.metrics.count_usage(served.name, usage)
