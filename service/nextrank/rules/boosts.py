"""`boost`: divides places by factors."""

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Ints
from nextrank.numeric.compiled import compiled_brief

Factors = NDArray[np.float64]


@compiled_brief
def multiply(factors: Factors, met: Bools, by: float) -> None:
    for item in range(len(factors)):
        factors[item] *= by if met[item] else 1.0


@compiled_brief
def boosted(order: Ints, factors: Factors) -> Ints:
    """An insertion sort, since most items stay in order.

    The larger factor wins a tie, so that an item lands on the very place that it was given.
    """
    result, old_places = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    for old in range(len(order)):
        new, by = old, factors[order[old]]
        while new:
            other = factors[result[new - 1]]
            mine, theirs = (old + 1) * other, (old_places[new - 1] + 1) * by
            if mine > theirs or (mine == theirs and by <= other):
                break
            result[new], old_places[new] = result[new - 1], old_places[new - 1]
            new -= 1
        result[new], old_places[new] = order[old], old
    return result
