"""Measures whether the same kind of user has the candidate and the history's items."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import SUMMARIES, Past, Signal, summarise
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.models.taste import taste_vectors
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import leaf
from nextrank.numeric.vectors import Rows, dot, products


class Taste(NamedTuple):
    taste: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "The same kind of user has it and this user's items."
        return [Signal("taste", (*SUMMARIES, "whole"), meaning)]

    @classmethod
    def fit(cls, past: Past) -> "Taste":
        return cls(taste_vectors(past.events, past.items + 1))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        rows, size, table = lineup.history.rows, lineup.compared, self.taste
        if not size:
            return
        probes = np.zeros((size + 1, table.shape[1]), np.float32)
        whole = probes[size]
        taken = np.full(len(rows) + 3, UNKNOWN)  # whose vector is zero
        for event in range(len(rows)):
            if lineup.history.is_target[event]:
                taken[event] = rows[event]
        _add_rows(table, taken, whole)
        for item in range(size):
            vector = table[rows[item - size]]
            for d in range(len(whole)):
                probes[item, d] = vector[d]
        found = products(probes, Rows(table, table, lineup.rows), 0)
        summarise(lineup.summary_weights, found[:size], out)
        norm = math.sqrt(dot(whole, whole)) + 1e-6
        for c in range(len(lineup.rows)):
            out[-1, c] = found[size, c] / norm


@leaf
def _add_rows(table: Floats, rows: Ints, total: Floats) -> None:
    """Add up whole fours of rows, so that their loads from memory overlap."""
    for at in range(0, len(rows) - 3, 4):
        a, b, c, d = table[rows[at]], table[rows[at + 1]], table[rows[at + 2]], table[rows[at + 3]]
        for axis in range(len(total)):
            total[axis] += a[axis] + b[axis] + c[axis] + d[axis]
