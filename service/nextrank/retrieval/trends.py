"""Finds the candidates that are the same for everyone: what is trending, and what is new."""

import math
from time import monotonic

import numpy as np

from nextrank.numeric.arrays import Floats, Ints
from nextrank.retrieval.search import Numbers, Search, SourceWeights, best
from nextrank.rules.index import CatalogIndex
from nextrank.schema.activity import DAY, FIRST, LAST, Activity
from nextrank.schema.items import NO_ROW

REFRESH_S_PER_ITEM = 2e-5  # a refresh then takes under 1% of a worker's time at any size
FEW_EVENTS, FEW_OF_AN_ITEM = 500, 3  # fewer in a period say little: it may be one basket
NEW_FOR_S = 7 * DAY
POPULAR_WEIGHT, TRENDING_WEIGHT, NEW_WEIGHT = 0.05, 0.6, 0.1  # popular: in a log without times
TURNOVER_WEIGHT = 1.5
ONLY_TO_FILL = 1e-3
KEPT_IN_ORDER = 2000


class TopItems:
    """Serves fixed scores. The best items are presorted, so only a narrow filter needs a search."""

    def __init__(self, scores: Floats, weight: float) -> None:
        self.weights, self._scores = SourceWeights(weight, ONLY_TO_FILL * weight), scores
        self._first = best(scores, np.ones(len(scores), np.bool_), KEPT_IN_ORDER)

    def find(self, search: Search) -> Ints:
        found: Ints = self._first[search.allowed[self._first]][: search.size]
        if len(found) < search.size and len(self._first) == KEPT_IN_ORDER:
            return best(self._scores, search.allowed, search.size)
        return found


class Trends:
    """Counts trends as of the newest event, so a bundle without a live feed keeps its answers."""

    def __init__(self, activity: Activity, event_counts: Floats) -> None:
        self._activity, self._event_counts = activity, event_counts
        self._sources: list[TopItems] = []
        self._counted = (-1, -1.0)
        self._due = 0.0

    def sources(self, index: CatalogIndex) -> list[TopItems]:
        if monotonic() >= self._due:
            all_time = self._activity.events.table[:, FIRST - 1]
            if (now := (len(index.ids), float(all_time.sum()))) != self._counted:
                self._sources, self._counted = self._count(index), now
            self._due = monotonic() + REFRESH_S_PER_ITEM * len(index.ids)
        return self._sources

    def _count(self, index: CatalogIndex) -> list[TopItems]:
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
            decay = np.exp2(np.minimum(table[:, LAST] - counter.clock, 0) / half_life)
            shares[slots] += _shares(table[:, column] * decay)

        ages = np.full(len(rows), math.inf)
        ages[index.first_live_slot :] = -np.arange(len(rows) - index.first_live_slot)
        ages[slots] = counter.clock - table[:, FIRST]
        if not activity.trained_until:  # their first events were in a log without times
            ages[: len(self._event_counts)] = math.inf
        ages[ages > NEW_FOR_S] = math.inf
        # New items' share is near 1 on a news site, where old hits are no use, and near 0 in shops.
        turnover = float(shares[ages < math.inf].sum() / max(shares.sum(), 1e-9))
        shares[shares == 0] = -math.inf
        weight = TRENDING_WEIGHT if activity.trained_until else POPULAR_WEIGHT
        return [
            TopItems(shares.astype(np.float32), weight + TURNOVER_WEIGHT * turnover),
            TopItems(-ages.astype(np.float32), NEW_WEIGHT + TURNOVER_WEIGHT * turnover),
        ]


def _shares(counts: Numbers) -> Numbers:
    shares: Numbers = counts**2 / (counts + FEW_OF_AN_ITEM) / (counts.sum() + FEW_EVENTS)
    return shares
