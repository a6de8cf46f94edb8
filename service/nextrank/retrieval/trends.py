"""Finds the candidates that are the same for everyone: what is trending, and what is new."""

import math
from time import monotonic

import numpy as np

from nextrank.numeric.arrays import Floats, Ints, highest
from nextrank.retrieval.search import Numbers, Search, SourceWeights
from nextrank.rules.index import CatalogIndex
from nextrank.schema.activity import DAY, FIRST, LAST, Activity
from nextrank.schema.items import NO_ROW

REFRESH_S_PER_ITEM = 2e-5  # a refresh then takes under 1% of a worker's time at any size
SMALL_CATALOG = 5000  # a refresh of more items would hold up the event loop
FEW_EVENTS, FEW_OF_AN_ITEM = 500, 3  # fewer in a period say little: it may be one basket
NEW_FOR_S = 7 * DAY
POPULAR_WEIGHT, TRENDING_WEIGHT, NEW_WEIGHT = 0.05, 0.6, 0.1  # popular: in a log without times
TURNOVER_WEIGHT = 1.5
ONLY_TO_FILL = 1e-3
TRIED_IN_TURN = (2000, 50_000, None)  # items from the top


class TopItems:
    """Serves fixed scores, in order. Only a narrow filter has to look past the first items."""

    def __init__(self, scores: Floats, weight: float) -> None:
        self.weights, self._slots = SourceWeights(weight, ONLY_TO_FILL * weight), len(scores)
        self._order = highest(scores, len(scores))

    def find(self, search: Search) -> Ints:
        allowed = search.allowed
        if self._slots > len(allowed):  # items were added since this search began
            allowed = np.pad(allowed, (0, self._slots - len(allowed)))
        for tried in TRIED_IN_TURN:
            first = self._order[:tried]
            found: Ints = first[allowed[first]]
            if len(found) >= search.size or len(first) == len(self._order):
                break
        return found[: search.size]


class Trends:
    """Counts trends as of the newest event, so a bundle without a live feed keeps its answers."""

    def __init__(self, event_counts: Floats) -> None:
        self._event_counts = event_counts
        self._sources: list[TopItems] = []
        self._counted: tuple[object, ...] = ()
        self._due = 0.0
        self._is_kept_up = False

    def sources(self, activity: Activity, index: CatalogIndex) -> list[TopItems]:
        if not self._is_kept_up:
            self._refresh(activity, index)
        return self._sources

    def keep_up(self, activity: Activity, index: CatalogIndex) -> None:
        """Refresh a large catalog's trends, which requests then leave to this caller."""
        if len(index.ids) > SMALL_CATALOG:
            self._refresh(activity, index)
            self._is_kept_up = True

    def _refresh(self, activity: Activity, index: CatalogIndex) -> None:
        if monotonic() >= self._due or activity not in self._counted:
            total = float(activity.events.table[:, FIRST - 1].sum())
            if (now := (activity, len(index.ids), total)) != self._counted:
                self._sources, self._counted = self._count(activity, index), now
            self._due = monotonic() + REFRESH_S_PER_ITEM * len(index.ids)

    def _count(self, activity: Activity, index: CatalogIndex) -> list[TopItems]:
        stored = len(index.catalog.stored.ids)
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
