"""Sources that are the same for everyone: what is trending, and what is new."""

import math
from time import monotonic

import numpy as np

from nextrank.arrays import Floats, Ints
from nextrank.retrieval.search import Numbers, Search, best
from nextrank.rules.index import CatalogIndex
from nextrank.schema.activity import DAY, FIRST, LAST, Activity
from nextrank.schema.items import NO_ROW

REFRESH_S_PER_ITEM = 2e-5  # a refresh then takes under 1% of a worker's time at any size
FEW_EVENTS = 50.0  # a period with fewer says little
NEW_FOR_S = 7 * DAY
TRENDING_WEIGHT, NEW_WEIGHT = 0.15, 0.1
TURNOVER_WEIGHT = 1.5
FILLING_WEIGHT = 1e-3


class Ranked:
    def __init__(self, scores: Floats, weight: float) -> None:
        self.scores, self.weight = scores, weight

    def find(self, search: Search) -> Ints:
        return best(self.scores, search.allowed, search.size)


class Trends:
    """Counted as of the newest event, so that a bundle without a live feed keeps its answers."""

    def __init__(self, activity: Activity, event_counts: Floats) -> None:
        self._activity, self._event_counts = activity, event_counts
        self._sources: list[Ranked] = []
        self._counted = (-1, -1.0)
        self._due = 0.0

    def sources(self, index: CatalogIndex, only_to_fill: bool) -> list[Ranked]:
        if monotonic() >= self._due:
            all_time = self._activity.events.table[:, FIRST - 1]
            if (now := (len(index.ids), float(all_time.sum()))) != self._counted:
                self._sources, self._counted = self._count(index), now
            self._due = monotonic() + REFRESH_S_PER_ITEM * len(index.ids)
        if only_to_fill:
            return [Ranked(self._sources[0].scores, FILLING_WEIGHT)]
        return self._sources

    def _count(self, index: CatalogIndex) -> list[Ranked]:
        activity, stored = self._activity, len(index.catalog.stored.ids)
        counter = activity.targets if len(activity.targets.table) else activity.events
        counted = counter.table
        added = np.array([activity.row(key) for key in index.added], np.int64)
        rows = np.concatenate([np.arange(stored), added])
        slots = np.flatnonzero((rows != NO_ROW) & (rows < len(counted)))
        table = counted[rows[slots]]
        slots, table = slots[table[:, FIRST - 1] > 0], table[table[:, FIRST - 1] > 0]

        # An item's share of the events, summed over every period from minutes to all time.
        shares = np.zeros(len(rows))
        shares[: len(self._event_counts)] = _shares(self._event_counts)
        for column, half_life in enumerate(counter.half_lives):
            decay = np.exp2((table[:, LAST] - counter.until) / half_life)
            shares[slots] += _shares(table[:, column] * decay)

        ages = np.full(len(rows), math.inf)
        ages[index.first_live_slot :] = -np.arange(len(rows) - index.first_live_slot)
        ages[slots] = counter.until - table[:, FIRST]
        if not activity.trained_until:  # their first events were in a log without times
            ages[: len(self._event_counts)] = math.inf
        ages[ages > NEW_FOR_S] = math.inf
        # Near 1 on a news site, where last week's favourites are no use, and near 0 in a shop.
        turnover = float(shares[ages < math.inf].sum() / max(shares.sum(), 1e-9))
        shares[shares == 0] = -math.inf
        return [
            Ranked(shares.astype(np.float32), TRENDING_WEIGHT + TURNOVER_WEIGHT * turnover),
            Ranked(-ages.astype(np.float32), NEW_WEIGHT + turnover / 2),
        ]


def _shares(counts: Numbers) -> Numbers:
    shares: Numbers = counts / (counts.sum() + FEW_EVENTS)
    return shares
