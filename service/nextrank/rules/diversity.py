"""`diversity`: maximal marginal relevance, on places so that it suits every backend's scores."""

import zlib

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Ints
from nextrank.numeric.compiled import compiled_brief, kernel, leaf
from nextrank.schema.columns import Items
from nextrank.text.table import TextTable
from nextrank.text.terms import MAX_WORDS, Terms, words

MAX_REORDERED = 500  # the work grows with its square
# At a diversity of 0.3, the twin of an item above counts as 8.5 times further down.
LIKENESS_WEIGHT = 5.0
WORD_BUCKETS = 2**16
LANES = 8  # rows are padded to whole 64-bit words
LOG_PLACES = np.log(np.arange(1, MAX_REORDERED + 1, dtype=np.float32))


def traits_of(items: Items, terms: TextTable) -> Terms:
    """Hashed categories and title words, or the strings among the attributes where it has none."""
    traits = words(terms.rows(items))
    for place in (~items.has_text).nonzero()[0].tolist():
        named = [
            f"{name}={entry}"
            for name, value in items.attributes(place).items()
            if isinstance(value, str | tuple)
            for entry in ((value,) if isinstance(value, str) else value[:MAX_WORDS])
        ][:MAX_WORDS]
        traits[place, : len(named)] = [zlib.crc32(entry.encode()) for entry in named]
    return traits


@compiled_brief
def diversified(traits: Terms, order: Ints, diversity: float) -> Ints:
    """`order` holds rows of `traits`, best first. Likeness is the cosine between sets of traits.

    The next item is the one with the least (1 - diversity) * ln(place) + diversity *
    LIKENESS_WEIGHT * its greatest likeness to an item above.
    """
    numbers, lengths, distinct = _numbered(traits, order)
    padded = -(-len(order) // LANES) * LANES
    by_place, cost = np.empty(padded, np.float32), np.empty(padded, np.float32)
    scales = np.zeros(padded, np.float32)
    cost[:] = by_place[:] = np.inf
    # Each trait has a row with a byte for each item, which is 1 if the item has it. Row 0 counts
    # the traits that are shared with the last item chosen.
    holders = np.zeros((distinct + 1, padded), np.uint8)
    for item in range(len(order)):
        cost[item] = by_place[item] = LOG_PLACES[item] * np.float32(1 - diversity)
        scales[item] = np.sqrt(np.float32(diversity * LIKENESS_WEIGHT / max(lengths[item], 1)))
        for at in range(lengths[item]):
            holders[numbers[item, at], item] = 1

    # Bounds checks keep a loop over bytes from vectorising, so eight are added at once.
    shared, by_eights, result = holders[0], holders.view(np.uint64), np.empty_like(order)
    for place in range(len(order)):
        best = _first_least(cost.view(np.int32))
        result[place], cost[best], scale = order[best], np.inf, scales[best]
        for at in range(lengths[best]):
            trait = numbers[best, at]
            for eight in range(by_eights.shape[1]):
                by_eights[0, eight] += by_eights[trait, eight]
        for item in range(padded):
            raised = by_place[item] + np.float32(shared[item]) * scales[item] * scale
            cost[item], shared[item] = raised if raised > cost[item] else cost[item], 0
    return result


@kernel
def _numbered(traits: Terms, order: Ints) -> tuple[NDArray[np.uint16], Ints, int]:
    """Return each item's traits as numbers from 1, how many it has, and the last number."""
    numbers = np.empty((len(order), traits.shape[1]), np.uint16)
    lengths, number_of = np.zeros(len(order), np.int64), np.zeros(WORD_BUCKETS, np.uint16)
    distinct = 0
    for item in range(len(order)):
        for at in range(traits.shape[1]):
            if traits[order[item], at] == 0:
                break
            bucket = traits[order[item], at] % WORD_BUCKETS
            if number_of[bucket] == 0:
                distinct += 1
                number_of[bucket] = distinct
            numbers[item, at], lengths[item] = number_of[bucket], at + 1
    return numbers, lengths, distinct


@leaf
def _first_least(bits: NDArray[np.int32]) -> int:
    """Costs are never negative, so their bits sort as they do, and integers' minima vectorise."""
    least, first = bits[0], 0
    for at in range(len(bits)):
        least = min(least, bits[at])
    while bits[first] != least:
        first += 1
    return first
