"""Finds the sequence model's best items by scanning the whole catalog."""

from heapq import heapreplace

import numpy as np
from numpy.typing import NDArray

from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Floats, Ints, highest
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import NOTHING, Search, SourceWeights

ROUNDED_AT_ONCE = 4096  # items, so that start-up needs no second copy of the vectors


class NextItems:
    """Scans an 8-bit copy of the item vectors, because memory bandwidth limits a scan."""

    weights = SourceWeights(1.0, 0.7)

    def __init__(self, model: SASRecModel) -> None:
        self._model = model
        self._steps = np.maximum(model.items.max(axis=0), -model.items.min(axis=0)) / 127 + 1e-12
        self._rounded = np.empty(model.items.shape, np.int8)
        for start in range(0, len(model.items), ROUNDED_AT_ONCE):
            some = slice(start, start + ROUNDED_AT_ONCE)
            self._rounded[some] = np.rint(model.items[some] / self._steps)

    def find(self, search: Search) -> Ints:
        if not len(history := search.history[search.history < len(self._rounded)]):
            return NOTHING
        user, items = self._model.user(history) * self._steps, len(self._rounded)
        slots, scores = np.empty(items, np.int64), np.empty(items, np.float32)
        found = _scan(slots, scores, self._rounded, user, search.allowed, search.size)
        return slots[highest(scores[:found], search.size)]


@compiled
def _scan(
    slots: Ints, scores: Floats, vectors: NDArray[np.int8], user: Floats, allowed: Bools, count: int
) -> int:
    """List each allowed item that is among the best `count` so far, and return their number."""
    leaders, found = [np.float32(-np.inf)] * count, 0  # a heap of scores
    bar = leaders[0]
    for item in range(len(vectors)):
        if allowed[item]:
            score = np.float32(0)
            for axis in range(len(user)):
                score += np.float32(vectors[item, axis]) * user[axis]
            if score > bar:
                heapreplace(leaders, score)
                slots[found], scores[found] = item, score
                bar, found = leaders[0], found + 1
    return found
