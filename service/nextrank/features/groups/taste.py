"""Whether the same kind of user has the candidate and the history's items."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.arrays import Floats, Ints
from nextrank.compiled import kernel
from nextrank.features.group import (
    SUMMARIES,
    Past,
    Signal,
    summarise,
)
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.models.sasrec.model import dot
from nextrank.models.taste import taste_vectors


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
        history, size = lineup.history, lineup.compared
        if not size:
            return
        recent = _gathered(self.taste, history.rows[len(history.rows) - size :])
        candidates = _gathered(self.taste, lineup.rows)
        summarise(lineup.summary_weights, np.dot(recent, candidates.T), out)
        whole = np.zeros(self.taste.shape[1], np.float32)
        for event in range(len(history.rows)):
            if history.is_target[event]:
                vector = self.taste[history.rows[event]]
                for d in range(len(whole)):
                    whole[d] += vector[d]
        norm = math.sqrt(dot(whole, whole)) + 1e-6
        for c in range(len(candidates)):
            out[-1, c] = dot(whole, candidates[c]) / norm


@kernel
def _gathered(table: Floats, rows: Ints) -> Floats:
    result = np.empty((len(rows), table.shape[1]), np.float32)
    for at in range(len(rows)):
        source, copy = table[rows[at]], result[at]
        for d in range(len(copy)):
            copy[d] = source[d]
    return result
