"""Scores by the simple rules that every model has to beat. Ties keep the retriever's order."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from nextrank.schema.activity import HOUR, LAST, Activity
from nextrank.schema.moment import Moment

Values = NDArray[np.float64]


def buy_again(moment: Moment, target_types: Collection[str]) -> Values:
    """Return how often the user had each candidate, counting only target and untyped events."""
    had = moment.history.ids
    if target_types and moment.history_types:
        typed = zip(had, moment.history_types, strict=True)
        had = [name for name, kind in typed if kind is None or kind in target_types]
    counts = Counter(had)
    return np.array([counts.get(name, 0) for name in moment.candidates.ids], np.float64)


def recent(moment: Moment) -> Values:
    """Score the items of the last basket 1, of the one before 1/2, and so on, and others 0."""
    times = moment.history_times
    baskets = np.append(0, (times[1:] != times[:-1]).cumsum())[: len(times)].tolist()
    last = dict(zip(moment.history.ids, baskets, strict=True))
    ids = moment.candidates.ids
    return np.array([1 / (1 + baskets[-1] - last[name]) if name in last else 0.0 for name in ids])


def trending(moment: Moment, activity: Activity, half_life_s: float = HOUR) -> Values:
    """Count all users' events with each candidate, decayed by the half-life up to the newest."""
    counter, values = activity.as_of(moment.time).events, np.zeros(len(moment.candidates))
    rows = activity.rows(moment.candidates)
    counted = counter.has(rows)
    found = counter.table[rows[counted]]
    idle = np.maximum(min(counter.until, moment.time) - found[:, LAST], 0)
    column = counter.half_lives.tolist().index(half_life_s)
    values[counted] = found[:, column] * np.exp2(-idle / half_life_s)
    return values
