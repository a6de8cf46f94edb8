"""Measures how often, and how lately, the user had the candidate itself. It needs no times."""

import math
from typing import NamedTuple

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats


class Repeats(NamedTuple):
    remembered_items: int = 1_000_000
    decay: float = 0.98

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "How often and how lately this user had it."
        return [
            Signal("repeat", ("count", "recency", "lately", "any"), meaning),
            Signal("user", ("events",)),
        ]

    @classmethod
    def fit(cls, past: Past) -> "Repeats":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        matches = lineup.history.matches
        size, weight = min(len(matches), self.remembered_items), 1.0
        for back in range(size):
            c = matches[len(matches) - 1 - back]
            if c >= 0:
                if not out[0, c]:
                    out[1, c], out[3, c] = 1 / (1 + back), 1
                out[0, c] += 1
                out[2, c] += weight
            weight = max(weight * self.decay, 1e-20)
        for c in range(len(lineup.rows)):
            if out[0, c]:
                out[0, c], out[2, c] = math.log1p(out[0, c]), math.log1p(out[2, c])
        fill(out[4], math.log(max(size, 1)))
