"""Defines a search, and the arithmetic that sources share. Items are `CatalogIndex` slots."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Floats, Ints, highest
from nextrank.numeric.compiled import compiled
from nextrank.schema.items import NO_ATTRIBUTES, Attributes
from nextrank.text.terms import Terms

Numbers = NDArray[Any]
RANK_OFFSET = 15  # the larger, the more it counts that several sources agree
SAMPLE_STEP = 32
NOTHING = np.zeros(0, np.int64)


class Search(NamedTuple):
    history: Ints  # its known items, oldest first
    recent_words: Terms  # a row for each of the last few items, known or not
    allowed: Bools
    size: int  # of each source's list
    attributes: Attributes = NO_ATTRIBUTES  # of the user
    cart: Ints = NOTHING
    query: str | None = None
    meanings: tuple[Floats, Floats] | None = None  # the bundle's embeddings, and the query's


class SourceWeights(NamedTuple):
    for_user: float
    for_item: float  # in "more like this"


class Source(Protocol):
    weights: SourceWeights

    def find(self, search: Search) -> Ints:
        """Return at most `search.size` allowed items, best first."""


def best(scores: Floats, allowed: Bools, count: int) -> Ints:
    """Return the best allowed slots, without any at -inf. `scores` may omit the last slots."""
    allowed = allowed[: len(scores)]
    # An item below a sample's best `count` cannot be among the best, and most items are below.
    sample = scores[::SAMPLE_STEP][allowed[::SAMPLE_STEP]]
    if len(sample) > count:
        allowed = allowed & (scores >= np.partition(sample, -count)[-count])
    slots = allowed.nonzero()[0]
    return slots[highest(scores[slots], count)]


def best_totals(slots: Ints, votes: Floats, allowed: Bools, count: int) -> Ints:
    """Return the allowed slots with the highest sums of positive votes. Overwrites both arrays."""
    voted = _add_up(slots, votes, allowed, np.zeros(len(allowed), np.float32))
    return slots[highest(votes[:voted], count)]


def joined(lists: Sequence[Ints], weights: Sequence[float], allowed: Bools, count: int) -> Ints:
    """Join lists by reciprocal rank fusion, which needs no common scale for their scores."""
    by_rank = 1 / np.arange(RANK_OFFSET, RANK_OFFSET + max(map(len, lists)), dtype=np.float32)
    votes = [weight * by_rank[: len(found)] for found, weight in zip(lists, weights, strict=True)]
    return best_totals(np.concatenate(lists), np.concatenate(votes), allowed, count)


@compiled
def _add_up(slots: Ints, votes: Floats, allowed: Bools, totals: Floats) -> int:
    """Move each allowed slot to the front, once and with its total, and return their number."""
    voted = 0
    for at in range(len(slots)):
        slot = slots[voted] = slots[at]
        voted += (totals[slot] == 0) & (votes[at] > 0) & allowed[slot]
        totals[slot] += votes[at]
    for at in range(voted):
        votes[at] = totals[slots[at]]
    return voted
