"""Encodes numeric and boolean attributes, alone and against those of the user's items."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, quantile_rank, quantiles, signed_log
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats

PARTS = ("present", "rank", "log", "above_own", "apart", "same")


class Numbers(NamedTuple):
    knots: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [
            Signal(f"attribute:{name}", PARTS, f"Its {name!r}, also against this user's items.")
            for name in layout.attributes.numbers
        ]

    @classmethod
    def fit(cls, past: Past) -> "Numbers":
        return cls(quantiles(past.examples.numbers))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        history = lineup.history.attributes.numbers
        own = np.empty(len(history), np.float32)
        for column in range(len(self.knots)):
            parts, count, mean, square = out[column * len(PARTS) :], 0, 0.0, 0.0
            for event in range(len(history)):
                if not math.isnan(history[event, column]):
                    own[count], size = history[event, column], signed_log(history[event, column])
                    count, mean, square = count + 1, mean + size, square + size * size
            mean, square = mean / max(count, 1), square / max(count, 1)
            spread = math.sqrt(max(square - mean * mean, 0.0)) + 0.1
            for c in range(len(lineup.rows)):
                value = lineup.attributes.numbers[c, column]
                if math.isnan(value):
                    continue
                size = signed_log(value)
                parts[0, c], parts[1, c] = 1, quantile_rank(self.knots[column], value)
                parts[2, c] = size
                if count:
                    same = 0
                    for event in range(count):
                        same += own[event] == value
                    parts[3, c], parts[4, c] = size - mean, math.log1p(abs(size - mean) / spread)
                    parts[5, c] = same / count
