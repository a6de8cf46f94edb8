"""Calls a backend: one checked attempt, retries, and several presentation orders at once."""

import asyncio
import random
from dataclasses import replace
from time import perf_counter

import numpy as np

from nextrank.backends.base import Query, Scores
from nextrank.engine.arrange import combine, presentations
from nextrank.engine.lane import Lane
from nextrank.engine.request import Order, Spent
from nextrank.errors import BackendError, NextrankError
from nextrank.logs import log_crash
from nextrank.usage import Usage

LONGEST_BACKOFF_S = 8
LONGEST_RETRY_AFTER_S = 60


async def score(lane: Lane, query: Query, order: Order, spent: Spent, until: float) -> Scores:
    if not lane.backend.traits.order_sensitive:
        return await _with_retries(lane, query, spent, until)
    orders = presentations(query, order, lane.settings.permutations)
    queries = [replace(query, candidates=query.candidates.take(places)) for places in orders]
    if len(queries) == 1:
        return combine(orders, [await _with_retries(lane, queries[0], spent, until)])
    return combine(orders, await _concurrently(lane, queries, spent, until))


async def _concurrently(
    lane: Lane, queries: list[Query], spent: Spent, until: float
) -> list[Scores]:
    """All are paid for, but the time that counts is the slowest one's."""
    parts = [Spent(spent.started) for _ in queries]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(_with_retries(lane, query, part, until))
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


async def _with_retries(lane: Lane, query: Query, spent: Spent, until: float) -> Scores:
    first_started = perf_counter()
    attempt, successful_s = 1, 0.0
    try:
        while True:
            started = perf_counter()
            try:
                scores = await _attempt(lane, query, spent)
            except BackendError as error:
                wait_s = _wait_before_retry(lane, error, attempt)
                if wait_s is None or perf_counter() + wait_s >= until:
                    raise
            else:
                successful_s = perf_counter() - started
                return scores
            await asyncio.sleep(wait_s)
            attempt += 1
            lane.metrics.retries(lane.name).inc()
    finally:
        spent.backend_s += successful_s
        if attempt > 1 or not successful_s:
            spent.retries_s += perf_counter() - first_started - successful_s


def _wait_before_retry(lane: Lane, error: BackendError, attempt: int) -> float | None:
    asked_s = error.retry_after_s or 0.0
    if not error.transient or attempt >= lane.settings.max_attempts:
        return None
    if asked_s > LONGEST_RETRY_AFTER_S:
        return None
    backoff_s = min(lane.settings.retry_wait_s * 2.0 ** min(attempt - 1, 32), LONGEST_BACKOFF_S)
    return max(asked_s, backoff_s * random.uniform(0.5, 1))


async def _attempt(lane: Lane, query: Query, spent: Spent) -> Scores:
    try:
        scores = await lane.backend.score(query)
        _bill(lane, scores.usage, spent)
        _check(lane, query, scores)
    except BackendError as error:
        _bill(lane, error.usage, spent)
        if error.code == "reply_too_large":
            text = "Replies over max_reply_bytes."
            lane.metrics.counter("oversized_replies", text, "backend")(lane.name).inc()
        raise
    except NextrankError:
        raise
    except Exception as error:
        log_crash(f"{lane.name} crashed.", error)
        raise BackendError(f"{lane.name} failed with {type(error).__name__}.") from None
    return scores


def _check(lane: Lane, query: Query, scores: Scores) -> None:
    count = len(query.candidates)
    lengths = {len(entries) for entries in scores.per_candidate.values()}
    if scores.values.shape != (count,) or lengths - {count}:
        raise BackendError(f"{lane.name} did not give one score per candidate.", code="bad_scores")
    if np.count_nonzero(np.isfinite(scores.values)) < count:
        raise BackendError(f"{lane.name} gave scores that are not finite.", code="bad_scores")


def _bill(lane: Lane, usage: Usage | None, spent: Spent) -> None:
    if usage is not None:
        spent.add_usage(usage)
        lane.metrics.count_usage(lane.name, usage)
