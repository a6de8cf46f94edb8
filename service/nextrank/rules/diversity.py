"""`diversity`: maximal marginal relevance, on places so that it suits every backend's scores."""

import zlib

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import compiled_brief
from nextrank.schema.columns import Items
from nextrank.text.table import TextTable
from nextrank.text.terms import MAX_WORDS, Terms, words

MAX_REORDERED = 500  # the work grows with its square
# At a diversity of 0.3, the twin of an item above counts as 8.5 times further down.
LIKENESS_WEIGHT = 5.0
WORD_BUCKETS = 2**16
LANES = 128  # rows are padded to whole vectors, so that their loops have no slow tail
LOG_PLACES = np.log(np.arange(1, MAX_REORDERED + LANES, dtype=np.float32))


def traits_of(items: Items, terms: TextTable) -> Terms:
    """Hashed categories and title words, or the strings among the attributes where it has none."""
    traits = words(terms.rows(items))
    for place in np.flatnonzero(~items.has_text).tolist():
        named = [
            f"{name}={entry}"
            for name, value in items.attributes(place).items()
            if isinstance(value, str | tuple)
            for entry in ((value,) if isinstance(value, str) else value[:MAX_WORDS])
        ][:MAX_WORDS]
        traits[place, : len(named)] = [zlib.crc32(entry.encode()) for entry in named]
    return traits


def diversified(traits: Terms, order: Ints, diversity: float) -> Ints:
    """`order` holds rows of `traits`, best first. Likeness is the cosine between sets of traits.

    The next item is the one with the least (1 - diversity) * ln(place) + diversity *
    LIKENESS_WEIGHT * its greatest likeness to an item above.
    """
    padded = -(-len(order) // LANES) * LANES
    numbers, lengths = traits.take(order, axis=0), np.zeros(padded, np.int64)
    distinct = _number(numbers, lengths, np.zeros(WORD_BUCKETS, np.uint16))
    scales = np.sqrt(diversity * LIKENESS_WEIGHT / np.maximum(lengths, 1), dtype=np.float32)
    by_place = LOG_PLACES[:padded] * np.float32(1 - diversity)
    holders, chosen = np.zeros((distinct + 1, padded), np.uint8), np.empty(len(order), np.int64)
    _choose(chosen, numbers, lengths, holders, scales, by_place, by_place.copy())
    return order[chosen]


@compiled_brief
def _number(traits: Terms, lengths: Ints, number_of: NDArray[np.uint16]) -> int:
    """Replaces each trait by a number from 1, counts each item's, and returns the last number."""
    distinct = 0
    for item in range(len(traits)):
        for at in range(traits.shape[1]):
            if traits[item, at] == 0:
                break
            bucket = traits[item, at] % WORD_BUCKETS
            if number_of[bucket] == 0:
                distinct += 1
                number_of[bucket] = distinct
            traits[item, at], lengths[item] = number_of[bucket], at + 1
    return distinct


@compiled_brief
def _choose(
    chosen: Ints,
    numbers: Terms,
    lengths: Ints,
    holders: NDArray[np.uint8],
    scales: Floats,
    by_place: Floats,
    cost: Floats,
) -> None:
    """`holders` gets a row of flags for each trait. Its row 0 counts the traits shared."""
    for item in range(len(chosen)):
        for at in range(lengths[item]):
            holders[numbers[item, at], item] = 1
    shared, first = holders[0], 0
    for place in range(len(chosen)):
        while cost[first] == np.inf:
            first += 1
        best, least = first, cost[first]
        for item in range(first + 1, len(chosen)):
            if by_place[item] >= least:
                break
            if cost[item] < least:
                best, least = item, cost[item]
        chosen[place], cost[best], scale = best, np.inf, scales[best]
        for at in range(lengths[best]):
            flags = holders[numbers[best, at]]
            for item in range(len(shared)):
                shared[item] += flags[item]
        for item in range(len(shared)):
            raised = by_place[item] + np.float32(shared[item]) * scales[item] * scale
            cost[item], shared[item] = raised if raised > cost[item] else cost[item], 0
