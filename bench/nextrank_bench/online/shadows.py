"""How each shadow compares with the rankings that were served in its place."""

import polars as pl

from nextrank.outcomes.arms import FEWEST_FOR_P99
from nextrank_bench.results import Row


def compare_shadows(rankings: pl.DataFrame) -> list[Row]:
    served = rankings.select(
        shadow_of="ranking_id", served="shown", served_ms="latency_ms", served_by="backend"
    )
    pairs = rankings.join(served, on="shadow_of").sort("scenario", "backend")
    rows = []
    for (scenario, backend), group in pairs.group_by("scenario", "backend", maintain_order=True):
        answered = group.filter(pl.col("error").is_null())
        ours, theirs = pl.col("shown"), pl.col("served")
        agreement = answered.filter(theirs.list.len() > 0).select(
            same_first=(ours.list.first() == theirs.list.first()).mean(),
            same_top=(ours.list.set_intersection(theirs).list.len() / theirs.list.len()).mean(),
        )
        count, latency = len(answered), answered["latency_ms"]
        rows.append(
            {
                "scenario": scenario,
                "shadow": backend,
                "beside": ", ".join(group["served_by"].unique().sort()),
                "rankings": count,
                "p50_ms": latency.median(),
                "p99_ms": latency.quantile(0.99) if count >= FEWEST_FOR_P99 else None,
                "cost_usd_per_1000": 1000 * answered["cost_usd"].sum() / count if count else None,
                "models": answered["bundle"].drop_nulls().unique(maintain_order=True).to_list(),
                "failed": len(group) - len(answered),
                "cost_usd": float(group["cost_usd"].sum()),  # a failure may be billed too
                "served_p50_ms": answered["served_ms"].median(),
                **agreement.row(0, named=True),
            }
        )
    return rows
