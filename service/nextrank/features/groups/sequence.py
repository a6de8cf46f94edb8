"""Compares SASRec's score for a candidate with its scores for a fixed sample of popular items."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import Past, Signal, fill
from nextrank.features.layout import Layout
from nextrank.features.lineup import UNKNOWN, Lineup
from nextrank.models.sasrec import Weights, user_state
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import kernel
from nextrank.numeric.vectors import Rows, dot, products, row_at

REFERENCE_ITEMS = 512


class Sequence(NamedTuple):
    reference: Floats
    sasrec: Weights

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "The sequence model expects it after this user's items."
        return [
            Signal("sequence", ("odds", "standardised", "text"), meaning),
            Signal("user", ("confidence",)),
        ]

    @classmethod
    def fit(cls, past: Past) -> "Sequence":
        sampled = np.random.default_rng(0).choice(past.events.items, REFERENCE_ITEMS)
        return cls(past.sasrec.items[sampled], past.sasrec.network)

    def compute(self, lineup: Lineup, out: Floats) -> None:
        model, window = self.sasrec, lineup.window
        if not window:
            return
        recent = lineup.history.rows[len(lineup.history.rows) - window :]
        user = user_state(model, _history_vectors(model, recent, lineup.embeddings))
        mean, spread, level = _levels(self.reference, user)
        probe, axes = user.reshape(1, -1), np.arange(len(model.text_weight))
        from_text = products(probe, Rows(model.text_weight, model.text_weight, axes), 0)
        by_texts, bias = products(from_text, lineup.embeddings, window), dot(model.text_bias, user)
        by_ids = products(probe, Rows(model.items, model.items, lineup.rows), 0)
        for c in range(len(lineup.rows)):
            by_text = by_texts[0, c] + bias
            score = by_text if lineup.rows[c] == UNKNOWN else by_ids[0, c]
            out[0, c], out[1, c], out[2, c] = (
                score - level,
                (score - mean) / spread,
                by_text - level,
            )
        fill(out[3], spread)


@kernel
def _history_vectors(model: Weights, rows: Ints, embeddings: Rows) -> Floats:
    """Return the history's item vectors. An item without events gets one from its text."""
    vectors = np.empty((len(rows), model.items.shape[1]), np.float32)
    for item in range(len(rows)):
        vector = vectors[item]
        source = model.text_bias if rows[item] == UNKNOWN else model.items[rows[item]]
        for d in range(len(vector)):
            vector[d] = source[d]
        if rows[item] == UNKNOWN:
            embedding = row_at(embeddings, item)
            for axis in range(len(model.text_weight)):
                value, weights = embedding[axis], model.text_weight[axis]
                for d in range(len(vector)):
                    vector[d] += value * weights[d]
    return vectors


@kernel
def _levels(reference: Floats, user: Floats) -> tuple[float, float, float]:
    """Return the mean, the spread and the log of the mean odds of the reference items' scores."""
    count = len(reference)
    scores, mean, peak = np.empty(count, np.float32), 0.0, np.float32(-np.inf)
    for at in range(count):
        scores[at] = dot(reference[at], user)
        mean, peak = mean + scores[at] / count, max(peak, scores[at])
    squares = odds = 0.0
    for at in range(count):
        squares += (scores[at] - mean) ** 2
        odds += math.exp(scores[at] - peak)
    return mean, math.sqrt(squares / count) + 0.1, float(peak + math.log(odds / count))
