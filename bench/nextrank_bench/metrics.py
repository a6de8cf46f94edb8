"""NDCG@10, HR@10, MRR and AUC of one list, with any number of targets."""

from collections.abc import Iterable
from functools import lru_cache
from math import log2, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CUTOFF = 10
GAINS = [1 / log2(rank + 1) for rank in range(1, CUTOFF + 1)]
Floats = NDArray[np.float64]
Span = tuple[int, int]  # the first and last rank that share a target's score, counted from 1


class Metrics(NamedTuple):
    """One value per case."""

    ndcg_at_10: Floats
    hr_at_10: Floats
    mrr: Floats

    def of(self, cases: NDArray[np.bool_] | list[int]) -> "Metrics":
        return Metrics(*(values[cases] for values in self))

    def means(self) -> dict[str, float | None]:
        return {name: mean(values) for name, values in self._asdict().items()}


def mean(values: NDArray[np.float64] | NDArray[np.bool_]) -> float | None:
    return float(values.mean()) if values.size else None


def measure(lists: Iterable[tuple[Span | None, ...]]) -> Metrics:
    """Each list has a span for each of its targets, or None for one that was not returned."""
    return Metrics(*np.array([_expected(spans) for spans in lists]).reshape(-1, 3).T)


def ideal_gain(targets: int) -> float:
    return sum(GAINS[:targets])


def auc(ranks: tuple[int | None, ...], size: int, returned: int) -> float:
    """The share of pairs of a target and another candidate that have the target first.

    Candidates that were not returned tie for the last places.
    """
    targets = len(ranks)
    if targets >= size:
        return nan
    total = sum(rank or (returned + 1 + size) / 2 for rank in ranks)
    return 1 - (total - targets * (targets + 1) / 2) / (targets * (size - targets))


@lru_cache(maxsize=2**16)
def _expected(targets: tuple[Span | None, ...]) -> tuple[float, float, float]:
    """The expectation when the candidates of each span come in a random order."""
    spans = [span for span in targets if span]
    if not spans:
        return 0.0, 0.0, 0.0
    gain = sum(sum(GAINS[first - 1 : last]) / (last - first + 1) for first, last in spans)
    first, last = best = min(spans)
    tied, hit, reciprocal, none_yet = spans.count(best), 0.0, 0.0, 1.0
    for rank in range(first, last - tied + 2):
        chance = none_yet * tied / (last - rank + 1)  # that the first target is here
        hit += chance * (rank <= CUTOFF)
        reciprocal += chance / rank
        none_yet -= chance
    return gain / ideal_gain(len(targets)), hit, reciprocal
