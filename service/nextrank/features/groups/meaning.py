"""Measures how close a candidate's sentence embedding is to those of the history."""

from typing import NamedTuple

import numpy as np

from nextrank.features.group import SUMMARIES, Past, Signal, summarise
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.vectors import products, row_at


class Meaning(NamedTuple):
    mean_embedding: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        meaning = "Its text means something like that of this user's recent items."
        return [Signal("meaning", (*SUMMARIES, "typical", "profile"), meaning)]

    @classmethod
    def fit(cls, past: Past) -> "Meaning":
        return cls(past.embeddings[: past.items].mean(axis=0))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        embeddings, window, size = lineup.embeddings, lineup.window, lineup.compared
        width = embeddings.table.shape[1]
        if not width:
            return
        # One product serves the compared items, the typical item and the whole window.
        probes = np.zeros((size + 2, width), np.float32)
        profile, typical = probes[size + 1], self.mean_embedding
        for item in range(window):
            embedding, probe = row_at(embeddings, item), probes[max(item - window + size, 0)]
            for d in range(width):
                probe[d] = embedding[d]
                profile[d] += (embedding[d] - typical[d]) / np.float32(window)
        for d in range(width):
            probes[size, d] = typical[d]
        found = products(probes, embeddings, window)
        summarise(lineup.summary_weights, found[:size], out)
        for c in range(len(lineup.rows)):
            out[-2, c], out[-1, c] = found[size, c], found[size + 1, c]
