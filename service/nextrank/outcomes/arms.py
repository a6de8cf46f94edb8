"""Reads a test's sums as the samples that are compared, and as each arm's row of figures."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from nextrank.outcomes.decision import Samples, SplitDecision
from nextrank.outcomes.figures import Row
from nextrank.outcomes.sequential import ArmSample
from nextrank.outcomes.served import Measure
from nextrank.outcomes.sums import MILLION, Sheet, quantile

FEWEST_FOR_P99 = 1000


def samples_in(
    sheet: Sheet, arms: Collection[str], measures: Iterable[Measure]
) -> dict[Measure, Samples]:
    return {goal: {arm: _sample(sheet, goal, arm) for arm in arms} for goal in measures}


def arm_rows(sheet: Sheet, shares: Mapping[str, float], decision: SplitDecision) -> list[Row]:
    everyone = sum(sheet["users"][arm] for arm in shares)
    return [
        {
            "arm": arm,
            "share_set": share,
            "share_seen": sheet["users"][arm] / (everyone or 1),
            "users": sheet["users"][arm],
            **{goal: _goal(sheet, goal, arm, decision) for goal in decision.lifts},
            **_service(sheet, arm),
        }
        for arm, share in shares.items()
    ]


def _sample(sheet: Sheet, goal: Measure, arm: str) -> ArmSample:
    users, sums = sheet[f"users {goal} {arm}"], sheet[f"sum {goal} {arm}"]
    bins = [(sums[name] / n, n) for name, n in sorted(users.items()) if n > 0 and sums[name] > 0]
    values, counts = np.array(bins, np.float64).reshape(-1, 2).T
    return ArmSample(sheet["users"][arm], values / (MILLION if goal == "revenue" else 1), counts)


def _goal(sheet: Sheet, goal: Measure, arm: str, decision: SplitDecision) -> Row:
    """`per_user` is capped as the lift is, so that the two agree. `total` is not."""
    total = sheet[f"sum {goal} {arm}"].total()
    capped, lift = decision.capped[goal][arm], decision.lifts[goal].get(arm)
    return {
        "total": total / MILLION if goal == "revenue" else total,
        "per_user": capped.total / capped.users if capped.users else None,
        "lift": lift and lift.value,
        "low": lift and lift.low,
        "high": lift and lift.high,
    }


def _service(sheet: Sheet, arm: str) -> Row:
    count, cost = sheet["rankings"][arm], sheet["cost"][arm] / MILLION
    latency, fallbacks = sheet[f"latency {arm}"], sheet["fallbacks"][arm]
    return {
        "rankings": count,
        "p50_ms": quantile(latency, 0.5),
        "p99_ms": quantile(latency, 0.99) if count >= FEWEST_FOR_P99 else None,
        "fallback_share": fallbacks / count if count else None,
        # A visitor without a history gets a stand-in by design, which is no failure.
        "failure_share": (fallbacks - sheet["without_history"][arm]) / count if count else None,
        "cost_usd": cost,
        "cost_usd_per_1000": 1000 * cost / count if count else None,
        "models": list(sheet[f"models {arm}"]),
    }
