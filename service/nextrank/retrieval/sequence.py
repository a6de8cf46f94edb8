"""Finds the sequence model's best items by scanning the whole catalog."""

import numpy as np
from numpy.typing import NDArray

from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import NOTHING, Search, SourceWeights, best

BLOCK = 512  # items whose running sums stay in the fastest cache
AT_ONCE = 4  # dimensions


class NextItems:
    """Scans an 8-bit copy of the item vectors, because memory bandwidth limits a scan."""

    weights = SourceWeights(1.0, 0.7)

    def __init__(self, model: SASRecModel) -> None:
        self._model = model
        items, width = model.items.shape
        self._steps = np.maximum(model.items.max(axis=0), -model.items.min(axis=0)) / 127 + 1e-12
        self._blocks = np.zeros((-(-items // BLOCK), width + -width % AT_ONCE, BLOCK), np.int8)
        for start, block in zip(range(0, items, BLOCK), self._blocks, strict=True):
            rounded = np.rint(model.items[start : start + BLOCK] / self._steps)
            block[:width, : len(rounded)] = rounded.T

    def find(self, search: Search) -> Ints:
        if not len(history := search.history[search.history < len(self._model.items)]):
            return NOTHING
        return best(self.scores(history), search.allowed, search.size)

    def scores(self, history: Ints) -> Floats:
        user = np.zeros(self._blocks.shape[1], np.float32)
        user[: len(self._steps)] = self._model.user(history) * self._steps
        scores = np.zeros((len(self._blocks), BLOCK), np.float32)
        _scan(scores, self._blocks, user)
        return scores.ravel()[: len(self._model.items)]


@compiled
def _scan(scores: Floats, blocks: NDArray[np.int8], user: Floats) -> None:
    for number in range(len(blocks)):
        sums, block = scores[number], blocks[number]
        for at in range(0, len(user), AT_ONCE):
            a, b, c, d = user[at], user[at + 1], user[at + 2], user[at + 3]
            for item in range(BLOCK):
                sums[item] += (
                    a * np.float32(block[at, item])
                    + b * np.float32(block[at + 1, item])
                    + c * np.float32(block[at + 2, item])
                    + d * np.float32(block[at + 3, item])
                )
