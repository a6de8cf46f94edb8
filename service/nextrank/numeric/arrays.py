"""The array types that pass between modules, and arithmetic that several of them share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Times = NDArray[np.float64]  # seconds since 1970, NaN where unknown
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]
LOWEST = np.finfo(np.float32).min


def dot_products(vectors: Floats, split: int) -> Floats:
    """Return the dot product of each of the first `split` rows with each of the other rows.

    A matrix product would round a row by its position, so that equal items would not tie.
    """
    products: Floats = np.vecdot(vectors[:split, None], vectors[split:])
    return products


def highest(scores: Floats, count: int) -> Ints:
    """Return the places of the top `count` scores, best first. Earlier wins a tie; -inf is out."""
    bar = np.partition(scores, -count)[-count] if len(scores) > count else LOWEST
    places = (scores >= max(bar, LOWEST)).nonzero()[0]
    best: Ints = places[(-scores[places]).argsort(kind="stable")[:count]]
    return best
