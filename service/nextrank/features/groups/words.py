"""Measures the words a candidate shares with the history, and titles that open or close alike."""

import math
from typing import NamedTuple

import numpy as np

from nextrank.features.group import SUMMARIES, Past, Signal, summarise
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.numeric.arrays import Floats
from nextrank.numeric.compiled import kernel, leaf
from nextrank.numeric.vectors import gathered
from nextrank.text import terms

EDGES = len(terms.EDGES)


class Words(NamedTuple):
    idf: Floats

    @staticmethod
    def signals(layout: Layout) -> list[Signal]:
        parts = tuple(f"{kind}.{each}" for kind in ("all", *terms.EDGES) for each in SUMMARIES)
        return [Signal("words", parts, "It shares words with this user's recent items.")]

    @classmethod
    def fit(cls, past: Past) -> "Words":
        return cls(terms.fit_idf(terms.words(past.terms)))

    def compute(self, lineup: Lineup, out: Floats) -> None:
        history = gathered(lineup.terms, lineup.window - lineup.compared, lineup.window)
        candidates = gathered(lineup.terms, lineup.window, len(lineup.terms.places))
        summarise(lineup.summary_weights, _cosines(self.idf, history, candidates), out)
        # A title tends to open with a brand and close with a format.
        same = np.empty((len(history), len(candidates)), np.float32)
        edges = np.empty(len(candidates), np.uint32)
        for edge in range(EDGES):
            for c in range(len(candidates)):
                edges[c] = candidates[c, edge]
            for item in range(len(history)):
                own = history[item, edge]
                for c in range(len(candidates)):
                    same[item, c] = (own != 0) & (own == edges[c])
            summarise(lineup.summary_weights, same, out[(1 + edge) * len(SUMMARIES) :])


@kernel
def _cosines(idf: Floats, history: terms.Terms, candidates: terms.Terms) -> Floats:
    """Return [history, candidates] TF-IDF cosines, via a chained hash table of history words."""
    heads, links = np.zeros(2048, np.int32), np.zeros(history.size + 1, np.int32)
    words, items = np.empty(len(links), np.uint32), np.empty(len(links), np.int32)
    weights, count = np.empty(len(links), np.float32), 1
    for item in range(len(history)):
        norm = _norm(idf, history[item])
        for at in range(EDGES, history.shape[1]):
            word = history[item, at]
            if word != 0:
                words[count], items[count] = word, item
                weights[count] = idf[word & (len(idf) - 1)] ** 2 / norm
                links[count], heads[word & 2047] = heads[word & 2047], count
                count += 1
    cosines = np.zeros((len(history), len(candidates)), np.float32)
    for c in range(len(candidates)):
        norm = 0.0  # computed at the first match
        for at in range(EDGES, candidates.shape[1]):
            word = candidates[c, at]
            if word == 0:
                break
            link = heads[word & 2047]
            while link != 0:
                if words[link] == word:
                    norm = norm or _norm(idf, candidates[c])
                    cosines[items[link], c] += weights[link] / norm
                link = links[link]
    return cosines


@leaf
def _norm(idf: Floats, row: terms.Terms) -> float:
    total = 0.0
    for at in range(EDGES, len(row)):
        if not row[at]:
            break
        total += idf[row[at] & (len(idf) - 1)] ** 2
    return math.sqrt(total) + 1e-9
