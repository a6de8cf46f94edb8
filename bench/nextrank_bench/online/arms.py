"""One scenario's experiment: who was in which arm, what they did, and what it took."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from nextrank_bench import formats
from nextrank_bench.online.decision import GOALS, Decision, Goal, decide
from nextrank_bench.online.reading import read_split
from nextrank_bench.results import Row

DAY_S = 86_400
FEWEST_FOR_P99 = 1000
FALLBACKS_WORTH_A_WARNING = 0.05


@dataclass(frozen=True)
class Question:
    goal: Goal
    gain: float
    conversion_types: Sequence[str]
    control: str | None  # None: the split's first arm


@dataclass(frozen=True)
class Experiment:
    summary: Row
    arms: list[Row]  # the control first


def judge(
    scenario: str, rankings: pl.DataFrame, events: pl.DataFrame, question: Question
) -> Experiment | None:
    """`rankings` are the scenario's served ones. None where they hold no two arms."""
    rows = rankings.drop_nulls(["arm", "split", "user_id"])
    splits = {text: read_split(text) for text in rows["split"].unique()}
    rows = rows.filter(pl.col("split").is_in([text for text in splits if len(splits[text]) > 1]))
    if rows.is_empty():
        return None
    shares: dict[str, float] = splits[rows["split"][-1]]
    # Pooling two splits would credit the arm that grew with whatever else changed over time.
    changed = rows["split"].is_in([text for text in splits if splits[text] != shares])
    current = rows.filter(changed.cum_sum(reverse=True) == 0)
    if question.control in shares:
        shares = {question.control: shares[question.control], **shares}
    users = _users(current, events, question.conversion_types)
    members = {arm: users.filter(arm=arm) for arm in shares}
    counts = {
        goal: {arm: each[goal].cast(pl.Float64).to_numpy() for arm, each in members.items()}
        for goal in GOALS
    }
    decision = decide(counts, shares, question.goal, question.gain)
    arms = [
        {"scenario": scenario, "arm": arm, "share_set": share}
        | _outcomes(arm, members[arm], len(users), decision)
        | service_figures(current.filter(arm=arm))
        for arm, share in shares.items()
    ]
    summary = {
        "scenario": scenario,
        "goal": question.goal,
        "gain": question.gain,
        "control": next(iter(shares)),
        "outcome": decision.outcome,
        "best": decision.best,
        "from": _moment(current["time"][0]),
        "to": _moment(current["time"][-1]),
        **_traffic(users, current["time"][0], current["time"][-1], decision.users_needed),
        "cautions": _cautions(users, arms, len(rows) - len(current), rankings["arm"].null_count()),
    }
    return Experiment(summary, arms)


def service_figures(rankings: pl.DataFrame) -> Row:
    count, latency = len(rankings), rankings["latency_ms"]
    cost = float(rankings["cost_usd"].sum())
    return {
        "rankings": count,
        "p50_ms": latency.median(),
        "p99_ms": latency.quantile(0.99) if count >= FEWEST_FOR_P99 else None,
        "fallback_share": rankings["fallback"].count() / count if count else None,
        "cost_usd": cost,
        "cost_usd_per_1000": 1000 * cost / count if count else None,
        "models": rankings["bundle"].drop_nulls().unique(maintain_order=True).to_list(),
    }


def _users(rankings: pl.DataFrame, events: pl.DataFrame, types: Sequence[str]) -> pl.DataFrame:
    """A conversion counts wherever it happened, so that merely moving a sale earns nothing."""
    users = rankings.group_by("user_id").agg(
        pl.col("arm").first(),
        pl.col("clicks").sum(),
        entered=pl.col("time").first(),
        arms_seen=pl.col("arm").n_unique(),
    )
    conversions = (
        events.filter(pl.col("type").str.to_lowercase().is_in([name.lower() for name in types]))
        .join(users.select("user_id", "entered"), on="user_id")
        .filter(pl.col("time") >= pl.col("entered"))
        .group_by("user_id")
        .len("conversions")
    )
    return users.join(conversions, on="user_id", how="left").fill_null(0)


def _outcomes(arm: str, members: pl.DataFrame, everyone: int, decision: Decision) -> Row:
    row: Row = {"users": len(members), "share_seen": len(members) / everyone}
    for goal in GOALS:
        lift = decision.lifts[goal].get(arm)
        row[goal] = {
            "total": members[goal].sum(),
            "per_user": members[goal].mean(),
            "lift": lift and lift.value,
            "low": lift and lift.low,
            "high": lift and lift.high,
        }
    return row


def _traffic(users: pl.DataFrame, start: float, end: float, needed: int | None) -> Row:
    """Regulars all enter in the first days, so only the later half tells the pace."""
    days = (end - start) / DAY_S
    lately = int((users["entered"] > (start + end) / 2).sum())
    more = needed and max(needed - len(users), 0)
    return {
        "users": len(users),
        "users_needed": needed,
        "days_needed": math.ceil(more * days / 2 / lately) if more and lately else None,
    }


def _cautions(users: pl.DataFrame, arms: list[Row], earlier: int, outside: int) -> list[str]:
    cautions = []
    if earlier:
        cautions.append(
            f"The split was changed. This leaves out {formats.count(earlier, 'ranking')} made "
            "before then."
        )
    if mixed := int((users["arms_seen"] > 1).sum()):
        cautions.append(f"{formats.count(mixed, 'user')} met several arms, and count in the first.")
    if outside:
        cautions.append(
            f"This leaves out {formats.count(outside, 'ranking')} with no arm: the request had no "
            "user_id or named its own backend, or no split was set."
        )
    cautions += [
        f"A fallback answered {row['fallback_share']:.0%} of the requests of {row['arm']}. They "
        "stay in that arm, so its figures are partly the fallback's."
        for row in arms
        if (row["fallback_share"] or 0) >= FALLBACKS_WORTH_A_WARNING
    ]
    return cautions


def _moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
