"""Measures whether the users of an item come back to it, and after how long."""

from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.schema.sequences import distinct


class Again(NamedTuple):
    comebacks: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [Signal("again", ("share", "gap"), "How often its users come back to it.")]

    @classmethod
    def fit(cls, past: Past) -> "Again":
        events, size = past.events, past.items + 1
        pairs = events.users * size + events.items
        order = pairs.argsort(kind="stable")
        same, gaps = np.diff(pairs[order]) == 0, np.diff(events.times[order])
        returns = np.flatnonzero(same & (gaps != 0))
        items = events.items[order[returns]]
        users = past.counts - np.bincount(events.items[order[1:][same]], minlength=size)
        loyal = np.bincount(distinct(pairs[order[returns]]) % size, minlength=size)
        waits = np.bincount(items, np.log1p(np.nan_to_num(gaps[returns]) / 60), size)
        typical = waits.sum() / max(len(items), 1)
        gap = (waits + 3 * typical) / (np.bincount(items, minlength=size) + 3) - typical
        return cls(np.stack([loyal / (users + 5), gap * (loyal > 0)], axis=1).astype(np.float32))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        for c in range(len(lineup.rows)):
            row = lineup.rows[c]
            out[0, c], out[1, c] = self.comebacks[row, 0], self.comebacks[row, 1]
