"""Measures how often the candidate was lately shown, and how often that led to an event."""

from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill, log_minutes
from nextrank.features.groups.trend import HALF_LIVES, is_counted, log_counts
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.schema.activity import DAY, FIRST, HOUR, LAST

RECENT = HALF_LIVES[:5]


class Shown(NamedTuple):
    """Gives zeros if rankings have gone unrecorded for too long, as old counts would mislead."""

    longest_silence_s: float = DAY
    longest_lag_s: float = HOUR  # how far the showings may trail the events
    smallest_count: float = 0.1
    prior_events: float = 0.3
    prior_shown: float = 3.0

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        signals = [
            Signal("feed", ("shown",)),
            Signal(
                "shown", ("first", "last", *RECENT), "How often and how long it has been shown."
            ),
            Signal("response", RECENT, "Its events, against how often it was shown."),
        ]
        return signals if layout.reads_shown else []

    @classmethod
    def fit(cls, past: Past) -> "Shown":
        return cls()

    def compute(self, lineup: Lineup, out: Floats) -> None:
        counters, now, size = lineup.counters, lineup.now, len(RECENT)
        clock = min(now, counters.shown_until)
        lag = min(now, counters.events_until) - clock
        if not clock or now - clock > self.longest_silence_s or lag > self.longest_lag_s:
            return
        fill(out[0], 1.0)
        shown, rates = out[3 : 3 + size], out[3 + size :]
        log_counts(counters, counters.shown, clock, self.smallest_count, shown)
        log_counts(counters, counters.shown, clock, self.prior_shown, rates)
        answers = np.zeros(rates.shape, np.float32)
        table = counters.targets if len(counters.targets) else counters.events
        log_counts(counters, table, clock, self.prior_events, answers)
        for c in range(len(lineup.rows)):
            row = counters.rows[c]
            if is_counted(counters.shown, row):
                out[1, c] = log_minutes(now - counters.shown[row, FIRST])
                out[2, c] = log_minutes(now - counters.shown[row, LAST])
                for column in range(size):
                    rates[column, c] = answers[column, c] - rates[column, c]
