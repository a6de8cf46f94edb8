"""Encodes where the retriever put the candidate."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats

PARTS = ("log", "share", "inverse")
# A retriever that takes turns between two, three or four sources gives each its own places.
TURNS = tuple(f"turn_{turn}_of_{sources}" for sources in (3, 4) for turn in range(sources))


class Order(NamedTuple):
    first_places: int = 3

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        parts = (*PARTS, *TURNS, "first", "second", "third")
        signals = [
            Signal("retriever", parts, "Its place in the order sent."),
            Signal("user", ("candidates",)),
        ]
        return signals if layout.reads_order else []

    @classmethod
    def fit(cls, past: Past) -> "Order":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        count = len(lineup.places)
        for c in range(count):
            place = lineup.places[c]
            out[0, c] = math.log(np.float32(1 + place))
            out[1, c], out[2, c] = place / count, 1 / (1 + place)
            out[len(PARTS) + place % 3, c] = out[len(PARTS) + 3 + place % 4, c] = 1
            if place < self.first_places:
                out[len(PARTS) + len(TURNS) + place, c] = 1
        fill(out[-1], math.log(count))
