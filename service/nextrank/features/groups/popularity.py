"""Measures how many training events an item has, and how late in users' histories they come."""

from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats


class Popularity(NamedTuple):
    statistics: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [
            Signal("popularity", ("all", "late", "position"), "How many users had it in training."),
            Signal("new", ("flag",), "It had no events in training."),
            Signal("user", ("last_popularity",)),
        ]

    @classmethod
    def fit(cls, past: Past) -> "Popularity":
        """Count events and how late they come, which shows recency even in a log without times."""
        events, counts = past.events, past.counts
        baskets, users = events.baskets, events.users
        first, last = baskets[events.offsets[users]], baskets[events.offsets[users + 1] - 1]
        late = np.bincount(events.items, 0.5 ** (last - baskets), len(counts))
        places = np.bincount(
            events.items, (baskets - first + 0.5) / (last - first + 1), len(counts)
        )
        columns = [np.log1p(counts), np.log1p(late), (places + 1) / (counts + 2), counts == 0]
        return cls(np.stack(columns, axis=1).astype(np.float32))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        for c in range(len(lineup.rows)):
            for column in range(4):
                out[column, c] = self.statistics[lineup.rows[c], column]
        if len(lineup.history.rows):
            fill(out[4], self.statistics[lineup.history.rows[-1], 0])
