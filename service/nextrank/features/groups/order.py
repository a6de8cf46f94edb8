"""Encodes where the retriever put the candidate, and where beside the user's latest item."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill, signed_log
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import leaf

PARTS = ("log", "share", "inverse")
# A retriever that takes turns between two, three or four sources gives each its own places.
TURNS = tuple(f"turn_{turn}_of_{sources}" for sources in (3, 4) for turn in range(sources))
BESIDE = ("recency", "offset", "after", "before")


class Order(NamedTuple):
    first_places: int = 3

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        parts = (*PARTS, *TURNS, "first", "second", "third")
        signals = [
            Signal("retriever", parts, "Its place in the order sent."),
            Signal("beside", BESIDE, "How near it stands to the user's latest item in the list."),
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
        _beside_latest(lineup.history.matches, lineup.places, out[len(out) - 1 - len(BESIDE) :])
        fill(out[-1], math.log(count))


@leaf
def _beside_latest(matches: Ints, places: Ints, out: Floats) -> None:
    """Measure from the listed item that the user touched last, since people go on from there."""
    latest = len(matches) - 1
    while latest >= 0 and matches[latest] < 0:
        latest -= 1
    if latest < 0:
        return
    fill(out[0], 1 / (len(matches) - latest))
    for c in range(len(places)):
        offset = places[c] - places[matches[latest]]
        if offset:
            out[1, c] = signed_log(offset)
            out[2 if offset > 0 else 3, c] = 1 / abs(offset)
