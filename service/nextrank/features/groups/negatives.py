"""Measures whether this user returned or disliked the candidate, and how often others do."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, log_minutes
from nextrank.features.groups.trend import is_counted
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.schema.activity import FIRST
from nextrank.schema.event_types import NEGATIVE_KINDS

PARTS = ("count", "last", "share", "whole", "idle")


class Negatives(NamedTuple):
    """It runs only for a log with enough of them. `engine/event_types.py` applies to any."""

    all_from: float = 0.999  # of the quantity bought

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        signals = [Signal(kind, PARTS, f"This user's {kind}s of it.") for kind in NEGATIVE_KINDS]
        return signals if layout.learned_negatives else []

    @classmethod
    def fit(cls, past: Past) -> "Negatives":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        history, negatives, count = lineup.history, lineup.negatives, len(lineup.rows)
        if not len(negatives.matches) or negatives.matches.max() < 0:
            return
        # Each candidate's quantity bought, that of its last line, and that line's place.
        bought, last_line, last_place = np.zeros(count), np.ones(count), np.full(count, -1)
        for event in range(len(history.matches)):
            c = history.matches[event]
            if c >= 0 and history.is_purchase[event]:
                quantity = history.amounts[event, 0] if len(history.amounts) else np.nan
                last_line[c] = 1 if math.isnan(quantity) else quantity
                bought[c], last_place[c] = bought[c] + last_line[c], history.places[event]
        for event in range(len(negatives.matches)):
            c, quantity = negatives.matches[event], negatives.quantities[event]
            if c >= 0:
                parts = out[negatives.kinds[event] * len(PARTS) :]
                undone = last_line[c] if math.isnan(quantity) else quantity
                parts[0, c] = math.log(math.exp(parts[0, c]) + 1)
                parts[1, c] = negatives.places[event] > last_place[c]
                parts[2, c] = min(parts[2, c] + undone / max(bought[c], 1e-6), 1)
                parts[3, c] = parts[2, c] >= self.all_from
                idle = lineup.now - negatives.times[event]
                parts[4, c] = 0 if math.isnan(idle) else log_minutes(idle)


class ReturnRate(NamedTuple):
    """Its weight is fixed at 1, so a score is the chance that the item is taken and kept."""

    purchases_of_doubt: float = 20.0

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        return [Signal("return_rate", ("kept",), "How often all users return or dislike it.")]

    @classmethod
    def fit(cls, past: Past) -> "ReturnRate":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        counters = lineup.counters
        taken = counters.purchases if len(counters.purchases) else counters.events
        for c in range(len(lineup.rows)):
            row = counters.rows[c]
            if is_counted(counters.negatives, row):
                undone = chances = counters.negatives[row, FIRST - 1]
                if is_counted(taken, row):
                    chances = max(taken[row, FIRST - 1], undone)
                out[0, c] = math.log(1 - undone / (chances + self.purchases_of_doubt))
