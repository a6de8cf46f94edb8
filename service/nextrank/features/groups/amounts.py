"""Measures how much of the candidate people buy and pay, and how much this user does."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats

OWN = ("total", "last", "above_usual")
USUAL = ("usual", "apart")
USER = ("present", "usual")
PER_AMOUNT = len(OWN) + len(USUAL) + len(USER)
LINES_OF_DOUBT = 3  # an item's usual line starts as this many of everyone's


class Amounts(NamedTuple):
    """All amounts are logarithms, as one wholesale line can be a thousand times the usual."""

    usual_lines: Floats = np.zeros((1, 2), np.float32)  # [items, 2]: the quantity and the value

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meanings = {"quantity": "How many of it are bought", "value": "How much is spent on it"}
        signals = [
            signal
            for name, meaning in meanings.items()
            for signal in (
                Signal(name, (*OWN, *USUAL), f"{meaning} at a time, by this user and by others."),
                Signal("user", tuple(f"{name}.{part}" for part in USER)),
            )
        ]
        return signals if layout.reads_amounts else []

    @classmethod
    def fit(cls, past: Past) -> "Amounts":
        events, usual = past.events, np.zeros((past.items + 1, 2), np.float32)
        if events.amounts is not None and past.layout.reads_amounts:
            for column, amounts in enumerate(events.amounts.T):
                lines = np.flatnonzero(past.is_target & ~np.isnan(amounts))
                sizes, items = np.log1p(amounts[lines]), events.items[lines]
                doubt = LINES_OF_DOUBT * sizes.sum() / max(len(sizes), 1)
                sums, counts = (np.bincount(items, each, len(usual)) for each in (sizes, None))
                usual[:, column] = (sums + doubt) / (counts + LINES_OF_DOUBT)
        return cls(usual)

    def compute(self, lineup: Lineup, out: Floats) -> None:
        history = lineup.history
        for column in range(2):
            parts, lines, mean = out[column * PER_AMOUNT :], 0, 0.0
            for event in range(len(history.amounts)):
                amount, c = history.amounts[event, column], history.matches[event]
                if history.is_target[event] and not math.isnan(amount):
                    size = math.log(np.float32(1) + amount)
                    lines, mean = lines + 1, mean + size
                    if c >= 0:
                        parts[0, c], parts[1, c] = parts[0, c] + amount, size
            mean /= max(lines, 1)
            for c in range(len(lineup.rows)):
                parts[3, c] = usual = self.usual_lines[lineup.rows[c], column]
                if lines:
                    parts[4, c] = usual - mean
                if parts[0, c]:
                    parts[0, c], parts[2, c] = math.log1p(parts[0, c]), parts[1, c] - mean
            if lines:
                fill(parts[5], 1.0)
                fill(parts[6], mean)
