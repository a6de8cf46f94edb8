"""Gets a ranking by the deadline: from the backend asked for, or else from a fallback."""

import asyncio
import math
from collections.abc import Mapping
from time import perf_counter

from nextrank.backends.base import Notice
from nextrank.engine.lane import Lane
from nextrank.engine.ranking import Ranking
from nextrank.engine.request import Fallback
from nextrank.engine.scoring import Scoring
from nextrank.errors import (
    CircuitOpenError,
    DeadlineError,
    NextrankError,
    NoHistoryError,
    OverloadedError,
    RequestError,
)
from nextrank.logs import logger
from nextrank.schema.answers import Reason

# The last fallback may overrun the deadline by this much, as a late ranking beats an error.
GRACE_S = 2.0
REASONS: dict[type[NextrankError], Reason] = {
    DeadlineError: "deadline",
    OverloadedError: "overloaded",
    CircuitOpenError: "circuit_open",
    NoHistoryError: "no_history",
}


async def rank_or_fall_back(scoring: Scoring, asked: Lane) -> tuple[Lane, Ranking, Fallback | None]:
    """Also returns the lane that answered."""
    budget_s = (scoring.request.deadline_ms or asked.deadline_ms or math.inf) / 1000
    lane: Lane | None = asked
    errors: dict[Lane, NextrankError] = {}
    while lane is not None and lane not in errors:
        try:
            ranking = await _rank_in_time(scoring, lane, budget_s, GRACE_S if errors else 0)
        except NextrankError as error:
            errors[lane] = error
            scoring.spent.has_fallen_back = not isinstance(error, OverloadedError)
            lane = _successor(scoring, lane, error, budget_s)
            continue
        if not errors:
            return lane, ranking, None
        late = perf_counter() - scoring.spent.started > budget_s
        return lane, ranking, _label(ranking, asked, lane, errors[asked], late)
    # A caller without a history did nothing wrong, so they hear why the stand-in failed.
    raise errors.popitem()[1] if isinstance(errors[asked], NoHistoryError) else errors[asked]


def lane_with_room(
    lanes: Mapping[str, Lane], asked: Lane, deadline_ms: float | None, may_fall_back: bool
) -> Lane | None:
    """The first that could take a request arriving now, of the one asked and its fallbacks."""
    budget_s = left_s = (deadline_ms or asked.deadline_ms or math.inf) / 1000
    lane, beside_s = asked, 0.0
    if may_fall_back and asked.fallback:
        left_s -= _room_for(lanes[asked.fallback], budget_s)
    for _ in lanes:  # fallbacks can form a ring
        # Stricter than the queue itself, which can refuse only after parsing.
        if lane.admission.has_room(0.9 * left_s, len(lane.admission.expected), beside_s):
            return lane
        if not (may_fall_back and lane.fallback):
            break
        lane, left_s, beside_s = lanes[lane.fallback], budget_s, asked.admission.pace_s
    return None


def _successor(scoring: Scoring, lane: Lane, error: NextrankError, budget_s: float) -> Lane | None:
    if not scoring.request.fallback:
        return None
    if isinstance(error, NoHistoryError):
        # Retrieval's own order has what is trending and new, which all-time counts would bury.
        return scoring.lanes["passthrough" if scoring.request.retrieve else lane.without_history]
    if isinstance(error, RequestError) or lane.fallback is None:
        return None
    fallback, left_s = (
        scoring.lanes[lane.fallback],
        scoring.spent.started + budget_s - perf_counter(),
    )
    # In a flood, each late answer would make the next one later.
    is_flooded = isinstance(error, OverloadedError) and fallback.admission.pace_s
    return None if is_flooded and not fallback.admission.has_room(left_s) else fallback


async def _rank_in_time(scoring: Scoring, lane: Lane, budget_s: float, grace_s: float) -> Ranking:
    if budget_s == math.inf:
        return await scoring.rank(lane)
    if scoring.request.fallback and lane.fallback:
        allowed_s = budget_s - _room_for(scoring.lanes[lane.fallback], budget_s)
    else:
        allowed_s = budget_s + grace_s
    scoring.until = scoring.spent.started + allowed_s
    if (left_s := scoring.until - perf_counter()) > 0:
        try:
            async with asyncio.timeout(left_s):
                return await scoring.rank(lane)
        except TimeoutError:
            # One caller's short deadline must not shut a healthy backend for all the others.
            if scoring.interrupted is lane and budget_s >= (lane.deadline_ms or math.inf) / 1000:
                lane.breaker.failed()
    raise DeadlineError(f"{lane.name} could not answer within {budget_s * 1000:g} ms.")


def _room_for(fallback: Lane, budget_s: float) -> float:
    margin_s = min(max(budget_s / 10, 0.005), 0.25)
    return min(margin_s + 2 * fallback.answer_s.value, budget_s / 2)


def _label(ranking: Ranking, asked: Lane, lane: Lane, cause: NextrankError, late: bool) -> Fallback:
    reason = REASONS.get(type(cause), "error")
    ranking.warnings.append(Notice("fallback", f"{lane.name} answered instead: {cause}"))
    if late:
        ranking.warnings.append(Notice("late", "The fallback finished after the deadline."))
    asked.metrics.fallbacks(asked.name, reason).inc()
    if reason == "error":
        logger.warning("%s fell back to %s: %s", asked.name, lane.name, cause)
    return Fallback(asked.name, reason)
