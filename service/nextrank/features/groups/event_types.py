"""Counts the user's events with the candidate by type, since a view is not a purchase."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.schema.sequences import NO_TYPE

PARTS = ("count", "lately", "last")


class EventTypes(NamedTuple):
    decay: float = 0.9

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        names = layout.event_types
        own = [
            Signal(f"event:{name}", PARTS, f"This user's {name!r} events with it.")
            for name in names
        ]
        user = Signal("user", tuple(f"last_event:{name}" for name in names))
        return [*own, user] if len(names) > 1 else []

    @classmethod
    def fit(cls, past: Past) -> "EventTypes":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        types, matches = lineup.history.types, lineup.history.matches
        kinds, weight = len(out) // (len(PARTS) + 1), 1.0
        met = np.zeros(len(lineup.rows), np.bool_)
        for event in range(len(types) - 1, -1, -1):
            c, first = matches[event], types[event] * len(PARTS)
            if c >= 0 and types[event] != NO_TYPE:
                out[first, c] += 1
                out[first + 1, c] += weight
                out[first + 2, c] += not met[c]
                met[c] = True
            weight = max(weight * self.decay, 1e-20)
        for c in range(len(met)):
            if met[c]:
                for kind in range(kinds):
                    out[kind * len(PARTS), c] = math.log1p(out[kind * len(PARTS), c])
        if len(types) and types[-1] != NO_TYPE:
            fill(out[kinds * len(PARTS) + types[-1]], 1.0)
