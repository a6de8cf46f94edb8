"""Measures all users' events with the candidate over several half-lives, and its age.

Counts decay only up to the newest event, and the network is told how long ago that was. So a feed
that is late, stopped or absent leaves the last known trends in place of zeros.
"""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill, log_minutes
from nextrank.features.layout import Layout
from nextrank.features.lineup import Counters, Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.compiled import leaf
from nextrank.schema.activity import FIRST, LAST, Table

HALF_LIVES = ("ten_minutes", "hour", "six_hours", "day", "week", "month", "ever")


class Trend(NamedTuple):
    smallest_count: float = 0.1

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        signals = [
            Signal("feed", ("present", "lag")),
            Signal("age", ("first", "last"), "How long ago its first and latest events were."),
            Signal("trend", HALF_LIVES, "How many events it had lately, from all users."),
        ]
        if layout.target_types:
            signals.append(Signal("trend", tuple(f"targets.{name}" for name in HALF_LIVES)))
        return signals if layout.reads_counters else []

    @classmethod
    def fit(cls, past: Past) -> "Trend":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        counters = lineup.counters
        if not counters.events_until:
            return
        clock, size = min(lineup.now, counters.events_until), len(HALF_LIVES)
        fill(out[0], 1.0)
        fill(out[1], log_minutes(lineup.now - clock))
        for c in range(len(lineup.rows)):
            row = counters.rows[c]
            if is_counted(counters.events, row):
                out[2, c] = log_minutes(lineup.now - counters.events[row, FIRST])
                out[3, c] = log_minutes(clock - counters.events[row, LAST])
        log_counts(counters, counters.events, clock, self.smallest_count, out[4 : 4 + size])
        log_counts(counters, counters.targets, clock, self.smallest_count, out[4 + size :])


@leaf
def is_counted(table: Table, row: int) -> bool:
    return bool(0 <= row < len(table) and table[row, FIRST - 1] > 0)


@leaf
def log_counts(
    counters: Counters, table: Table, clock: float, smallest: float, out: Floats
) -> None:
    """Write log counts as of `clock`, at as many of the shortest half-lives as `out` has rows."""
    for c in range(len(counters.rows)):
        row = counters.rows[c]
        if is_counted(table, row):
            idle = max(clock - table[row, LAST], 0.0)
            for column in range(len(out)):
                halvings = np.float32(idle / counters.half_lives[column])
                if halvings < 30:
                    count = table[row, column] * math.exp2(-halvings)
                    out[column, c] = math.log(np.float32(1 + count / smallest))
