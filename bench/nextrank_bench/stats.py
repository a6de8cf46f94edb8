"""Paired statistics, in which all of a user's cases are one cluster.

The resampling takes one column per method and draws once for all columns: a report makes hundreds
of comparisons, and a call to scipy for each would take minutes. The tests check them against it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nextrank_bench.metrics import Floats

DRAWS = 10_000
ALPHA = 0.05
CELLS_PER_BATCH = 250_000
FEWEST_USERS = 10
Ints = NDArray[np.int64]


def by_user(columns: Floats, users: Ints) -> Floats:
    """Each user's totals. `users` numbers the user of each case, from 0."""
    return np.column_stack([np.bincount(users, column) for column in columns.T])


def bootstrap_means(columns: Floats, users: Ints) -> Floats:
    """Draws by columns: the means over the cases of each resample of the users."""
    totals, cases = by_user(columns, users), np.bincount(users).astype(np.float64)
    size = len(totals)
    rng = np.random.default_rng(0)
    means = []
    for draws in _batches(size):
        picks = rng.integers(size, size=(draws, size)) + size * np.arange(draws)[:, None]
        counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(draws, size)
        weights = counts.astype(np.float64)
        means.append(weights @ totals / (weights @ cases)[:, None])
    return np.concatenate(means)


def mean_interval(values: Floats, users: Ints) -> dict[str, float | None]:
    """A 95% t interval with errors clustered by user, for where a bootstrap each is too slow."""
    from scipy.special import stdtrit  # slow to load, and `run` seldom needs it

    size = len(np.unique(users))
    if size < FEWEST_USERS:
        return {"low": None, "high": None}
    mean = float(values.mean())
    residuals = np.bincount(users, values - mean)
    error = np.sqrt(residuals @ residuals * size / (size - 1)) / len(values)
    half = float(stdtrit(size - 1, 1 - ALPHA / 2) * error)
    return {"low": mean - half, "high": mean + half}


def percentile_interval(values: Sequence[float], share: float) -> dict[str, float | None]:
    """The order statistics that hold a percentile with 95% confidence, or None past the ends."""
    from scipy.special import bdtr

    size, ordered = len(values), sorted(values)
    at_most = bdtr(np.arange(size), size, share)  # that so few values lie below the percentile
    low, high = np.searchsorted(at_most, [ALPHA / 2, 1 - ALPHA / 2])
    return {
        "low": ordered[low - 1] if low else None,
        "high": ordered[high] if high < size else None,
    }


def interval(draws: Floats) -> dict[str, float | None]:
    """The 95% percentile interval. An end is None where a ratio leaves it unbounded."""
    defined = draws[~np.isnan(draws)]
    if not defined.size:
        return {"low": None, "high": None}
    ends = np.quantile(defined, [ALPHA / 2, 1 - ALPHA / 2], method="nearest")
    low, high = (float(end) if np.isfinite(end) else None for end in ends)
    return {"low": low, "high": high}


def sign_flipped(columns: Floats, users: Ints) -> Floats:
    """Draws by columns: the sums when each user's sign is left to chance. Row 0 flips none."""
    totals = by_user(columns, users)
    rng = np.random.default_rng(0)
    sums = [totals.sum(axis=0, keepdims=True)]
    for draws in _batches(len(totals)):
        signs = rng.integers(2, size=(draws, len(totals)), dtype=np.bool_) * 2.0 - 1.0
        sums.append(signs @ totals)
    return np.concatenate(sums)


def sign_flip_p(flipped: Floats) -> float:
    """Two-sided, for a mean of zero, from a column of `sign_flipped` or a difference of two."""
    observed = abs(flipped[0]) - 1e-9  # rounding must not hide an equal sum
    return float((np.abs(flipped) >= observed).mean())


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values, dtype=np.float64)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]


def _batches(users: int) -> Iterator[int]:
    size = max(1, CELLS_PER_BATCH // users)
    return (min(size, DRAWS - start) for start in range(0, DRAWS, size))
