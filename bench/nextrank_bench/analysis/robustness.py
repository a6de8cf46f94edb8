"""How much the order in which candidates are sent changes each case's outcome."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nextrank_bench import stats
from nextrank_bench.analysis.grouping import block_of
from nextrank_bench.analysis.merging import panels_of
from nextrank_bench.analysis.outcomes import outcome_of
from nextrank_bench.analysis.panels import Panel
from nextrank_bench.analysis.significance import corrected
from nextrank_bench.metrics import Floats, Metrics, mean
from nextrank_bench.results import Record, Row, Run

SAME = 1e-12
WAYS = {"as returned": attrgetter("returned"), "tie-aware": attrgetter("tie_aware")}


class Trial(NamedTuple):
    """One backend's answers under one `order`, for the same cases throughout."""

    key: Row
    permutations: list[list[Record]]  # the original first
    rerun: list[Record]
    users: stats.Ints


def trials_of(runs: Sequence[Run]) -> list[Trial]:
    return [trial for panel in panels_of(runs, shuffled_only=True) for trial in _trials(panel)]


def robustness_rows(trials: Sequence[Trial]) -> list[Row]:
    rows = []
    for key, permutations, rerun, _ in trials:
        outcomes = [outcome_of(records) for records in permutations]
        again = outcome_of(rerun)
        moved = np.array([a != b for a, b in zip(outcomes[0].ranks, again.ranks, strict=True)])
        for ties, way in WAYS.items():
            rerun_change = np.abs(way(again).ndcg_at_10 - way(outcomes[0]).ndcg_at_10)
            rows.append(
                {
                    **key,
                    "ties": ties,
                    "permutations": len(permutations),
                    **_stability([way(outcome) for outcome in outcomes]),
                    "rerun_mean_abs_delta_ndcg": mean(rerun_change),
                    "rerun_rank_changed_rate": mean(moved),
                }
            )
    return rows


def order_test_rows(trials: Sequence[Trial]) -> list[Row]:
    """Whether mean NDCG@10 differs between two permutations, for every pair."""
    rows = []
    for key, permutations, _, users in trials:
        ndcg = [outcome_of(records).returned.ndcg_at_10 for records in permutations]
        flipped = stats.sign_flipped(np.column_stack(ndcg), users).T
        for first, second in combinations(range(len(ndcg)), 2):
            test = {
                "pair": f"{second} vs {first}",
                "difference": float((ndcg[second] - ndcg[first]).mean()),
                "p": stats.sign_flip_p(flipped[second] - flipped[first]),
            }
            rows.append(key | test)
    return corrected(rows, family=lambda row: (block_of(row), row["order"]))


def _trials(panel: Panel) -> Iterator[Trial]:
    answers = {}
    for entry in panel.compared:
        asked = entry.run.summary.settings
        for order in asked.orders:
            cells = [entry.cell._replace(order=order, shuffle=n) for n in range(asked.shuffles + 1)]
            cells.append(cells[0]._replace(rerun=True))
            answers[entry.label, order] = [entry.run.answers(cell) for cell in cells]
    cases = [
        case
        for case in panel.cases
        if all(case.key in by_case for cells in answers.values() for by_case in cells)
    ]
    names, users = np.unique([case.cluster for case in cases], return_inverse=True)
    for (label, order), by_cell in answers.items() if cases else ():
        *permutations, rerun = ([by_case[case.key] for case in cases] for by_case in by_cell)
        key = {**panel.key, "label": label, "order": order, "users": len(names)}
        key["cases"] = len(cases)
        yield Trial(key, permutations, rerun, users)


def _stability(permutations: Sequence[Metrics]) -> Row:
    ndcg = np.array([metrics.ndcg_at_10 for metrics in permutations])
    hits = np.array([metrics.hr_at_10 for metrics in permutations])
    change = _mean_change(ndcg)
    informative = ndcg.max(axis=0) > SAME
    return {
        "mean_ndcg_at_10": mean(ndcg),
        "mean_abs_delta_ndcg": mean(change),
        "hit_flip_rate": mean(_mean_change(hits)),
        "informative_mean_abs_delta_ndcg": mean(change[informative]),
        "informative_unchanged_rate": mean(change[informative] < SAME),
        "informative_users": int(informative.sum()),  # counts cases, under its released name
    }


def _mean_change(by_permutation: Floats) -> Floats:
    """Return each case's mean change over all pairs of permutations."""
    changes = [np.abs(one - other) for one, other in combinations(by_permutation, 2)]
    per_case: Floats = np.mean(changes, axis=0)
    return per_case
