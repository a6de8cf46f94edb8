"""Finds the sequence model's best items by scanning the whole catalog."""

import numpy as np
from numpy.typing import NDArray

from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import NOTHING, Search, SourceWeights, best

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
        return best(self.scores(history, search.allowed), search.allowed, search.size)

    def scores(self, history: Ints, allowed: Bools) -> Floats:
        """Return each trained item's score, or -inf if it is not allowed."""
        scores = np.empty(len(self._rounded), np.float32)
        _scan(scores, self._rounded, self._model.user(history) * self._steps, allowed)
        return scores


@compiled
def _scan(scores: Floats, vectors: NDArray[np.int8], user: Floats, allowed: Bools) -> None:
    for item in range(len(vectors)):
        total = np.float32(0)
        if allowed[item]:
            for axis in range(len(user)):
                total += np.float32(vectors[item, axis]) * user[axis]
        scores[item] = total if allowed[item] else -np.inf
