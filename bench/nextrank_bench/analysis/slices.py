"""Quality within groups of users and of targets, beside the best that needs no model."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nextrank_bench import metrics, stats
from nextrank_bench.analysis.panels import Panel
from nextrank_bench.results import Row

Mask = NDArray[np.bool_]  # over the targets of all cases


def slice_rows(panel: Panel) -> list[Row]:
    """Within a slice only its own targets count, and so only the cases that have one."""
    if not panel.cases:
        return []
    counted = [len(spans) for spans in panel.outcomes["retriever"].spans]
    simple = ["retriever", *(entry.label for entry in panel.compared if entry.kind == "rule")]
    baseline = max(simple, key=lambda label: panel.ndcg(label).mean())
    rows = []
    for by, name, mask in _slices(panel, counted):
        flags = iter(mask.tolist())
        by_case = [[next(flags) for _ in range(count)] for count in counted]
        places = [place for place, kept in enumerate(by_case) if any(kept)]
        measured = {
            label: metrics.measure(tuple(compress(outcome.spans[p], by_case[p])) for p in places)
            for label, outcome in panel.outcomes.items()
        }
        users = panel.users[places]
        for label, values in measured.items():
            gain = values.ndcg_at_10 - measured[baseline].ndcg_at_10
            rows.append(
                {
                    **panel.key,
                    "by": by,
                    "slice": name,
                    "label": label,
                    "popularity_source": panel.first.cases.popularity_source,
                    "users": len(np.unique(users)),
                    "cases": len(places),
                    **values.means(),
                    "baseline": baseline,
                    "difference": metrics.mean(gain),
                    "difference_ci": stats.mean_interval(gain, users),
                }
            )
    return rows


def _slices(panel: Panel, counted: list[int]) -> Iterator[tuple[str, str, Mask]]:
    pairs = [(c, t) for c, n in zip(panel.cases, counted, strict=True) for t in c.targets[:n]]
    popularity = np.array([target.popularity for _, target in pairs])
    repeats = np.array([target.repeat for _, target in pairs])
    popular = popularity > np.quantile(popularity, 2 / 3, method="lower")
    groups = {
        "item": {"new": popularity == 0, "other": (popularity > 0) & ~popular, "popular": popular},
        "target": {"new": ~repeats, "repeat": repeats},
    }
    if all(case.history_length is not None for case in panel.cases):
        lengths = np.array([case.history_length for case, _ in pairs])
        groups = {"user": {"new": lengths == 0, "returning": lengths > 0}} | groups
        yield from (("history_length", *third) for third in _thirds(lengths))
    yield from (("target_popularity", *third) for third in _thirds(popularity))
    for by, masks in groups.items():
        yield from ((by, name, m) for name, m in masks.items() if m.any() and not m.all())


def _thirds(values: NDArray[np.int64]) -> Iterator[tuple[str, Mask]]:
    """As near to thirds as equal values allow, each named by its range."""
    thirds = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3], method="lower"), values)
    for third in np.unique(thirds):
        mask = thirds == third
        low, high = values[mask].min(), values[mask].max()
        yield (f"{low}" if low == high else f"{low} to {high}"), mask
