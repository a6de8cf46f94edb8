"""Quality, latency and cost: a row per method and panel."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nextrank_bench import metrics, stats
from nextrank_bench.analysis.decision import is_unreliable
from nextrank_bench.analysis.outcomes import outcome_of
from nextrank_bench.analysis.panels import Entry, Panel
from nextrank_bench.client import UNAUTHORIZED, UNREACHABLE
from nextrank_bench.results import Record, Row
from nextrank_bench.settings import CONTROLS

PERCENTILES = (25, 50, 75, 99)


def quality_rows(panel: Panel) -> list[Row]:
    rows = [_row(panel, name, None) for name in CONTROLS if name in panel.outcomes]
    rows += [_row(panel, entry.label, entry) for entry in panel.entries]
    best = frontier(rows, "p50")
    return [row | {"pareto": row in best} for row in rows]


def frontier(rows: Sequence[Row], percentile: str) -> list[Row]:
    """Return the reliable backends that no other beats on both quality and latency."""
    backends = [row for row in rows if row["kind"] != "control" and not is_unreliable(row)]
    timed = [row for row in backends if row["latency_ms"][percentile] is not None]
    return [row for row in timed if not any(_dominates(other, row, percentile) for other in timed)]


def _row(panel: Panel, label: str, entry: Entry | None) -> Row:
    outcome = panel.outcomes.get(label) or outcome_of([])
    coverage = panel.first.cases.coverage[panel.key["k"]]
    return {
        **panel.key,
        "backend": entry.cell.backend if entry else label,
        "model": entry.run.model(entry.cell.backend) if entry else None,
        "scenario": entry.cell.scenario if entry else None,
        "kind": entry.kind if entry else "control",
        "label": label,
        "order": (entry or panel.first).cell.order,
        "whole_lists": panel.first.run.summary.settings.whole_lists,
        "list_source": panel.first.cases.list_source,
        "bundle_retriever": panel.first.cases.bundle_retriever,
        **(panel.size if label in panel.outcomes else {"users": 0, "cases": 0}),
        "coverage": coverage,
        **outcome.returned.means(),
        "auc": metrics.mean(outcome.auc[~np.isnan(outcome.auc)]),
        "tie_aware": outcome.tie_aware.means(),
        "all_users": _over_all_users(panel, label, coverage),
        **_uncertainty(panel, label),
        "repeat_targets": sum(case.repeat for case in panel.cases),
        "new_to_user": _new_to_user(panel, label, entry),
        **_failures(panel, entry),
        **_serving(panel.records(entry) if entry else []),
        "possibly_leaked": bool(entry and entry.run.summary.possibly_leaked),
    }


def _over_all_users(panel: Panel, label: str, coverage: float) -> Row:
    """Here the ideal counts every target, and a case with none retrieved scores zero."""
    if label not in panel.outcomes or not _stands_for_all(panel):
        return dict.fromkeys(metrics.Metrics._fields)
    cases = zip(panel.cases, panel.outcomes[label].spans, strict=True)
    padded = (spans + (None,) * (len(case.targets) - len(spans)) for case, spans in cases)
    means = metrics.measure(padded).means()
    return {name: None if value is None else value * coverage for name, value in means.items()}


def _stands_for_all(panel: Panel) -> bool:
    """Only real top-K lists of a fair sample say what all users would get."""
    return panel.key["protocol"] == "natural" and not panel.first.peers


def _uncertainty(panel: Panel, label: str) -> Row:
    draws = panel.resampled.get(label, np.empty(0))
    lift, ratios = None, np.empty(0)
    if label in panel.outcomes and panel.ndcg("retriever").any():
        lift = float(panel.ndcg(label).mean() / panel.ndcg("retriever").mean())
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = draws / panel.resampled["retriever"]
    return {
        "ndcg_at_10_ci": stats.interval(draws),
        "lift": lift,
        "lift_ci": stats.interval(ratios),
    }


def _new_to_user(panel: Panel, label: str, entry: Entry | None) -> float | None:
    """Return the mean share of a list's top 10 that is not in the user's history."""
    shares = [record.new_to_user for record in panel.records(entry)] if entry else []
    if label == "retriever" and panel.key["protocol"] != "paper":
        k = panel.key["k"]
        shares = [c.new_to_user for c in panel.cases if k >= min(metrics.CUTOFF, c.retrieved)]
    return metrics.mean(np.array([share for share in shares if share is not None]))


def _failures(panel: Panel, entry: Entry | None) -> Row:
    if entry is None:
        counts = dict.fromkeys(("requests", "failed", "retried", "unsent"), 0)
        return {**counts, "failed_share": None, "errors": {}}
    records = entry.run.records.get(entry.cell, {})
    sent = [records[key] for key in panel.first.chosen if key in records]
    errors = Counter(record.error for record in sent if record.error)
    earlier = entry.run.errors.get(entry.cell, {})
    retried = [earlier[r.key] for r in sent if r.key in earlier and not r.error]
    return {
        "requests": len(sent),
        "failed": errors.total(),
        # A service that was down, or a wrong key, says nothing about the backend.
        "retried": sum(code not in (UNREACHABLE, UNAUTHORIZED) for code in retried),
        "unsent": len(panel.first.chosen) - len(sent),
        "failed_share": errors.total() / len(sent) if sent else None,
        "errors": dict(errors),
    }


def _serving(records: Sequence[Record]) -> Row:
    timed = [record for record in records if not record.warmup] or records
    costs = [record.cost_usd for record in records if record.cost_usd is not None]
    return {
        "latency_ms": _percentiles([record.ms for record in timed]),
        "timed_requests": len(timed),
        "p99_ms_ci": stats.percentile_interval([record.ms for record in timed], 0.99),
        "backend_latency_ms": _percentiles(
            [record.backend_ms for record in timed if record.backend_ms is not None]
        ),
        "cost_per_1000_usd": 1000 * sum(costs) / len(records) if costs else None,
        "warnings": dict(Counter(code for record in records for code in record.warnings)),
    }


def _percentiles(values: Sequence[float]) -> Row:
    return {
        f"p{p}": round(float(np.percentile(values, p)), 3) if values else None for p in PERCENTILES
    }


def _dominates(one: Row, other: Row, percentile: str) -> bool:
    gains = (
        one["ndcg_at_10"] - other["ndcg_at_10"],
        other["latency_ms"][percentile] - one["latency_ms"][percentile],
    )
    return bool(min(gains) >= 0 and max(gains) > 0)
