"""What every source is asked, and the arithmetic they share. Items are `CatalogIndex` slots."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nextrank.arrays import Bools, Floats, Ints
from nextrank.compiled import compiled
from nextrank.text.terms import Terms

Numbers = NDArray[Any]
RANK_OFFSET = 15  # the larger, the more it counts that several sources agree
PLACE_MASK = 2**32 - 1
NOTHING = np.zeros(0, np.int64)


class Search(NamedTuple):
    history: Ints  # its known items, oldest first
    recent_words: Terms  # a row for each of the last few items, known or not
    allowed: Bools
    size: int


class Source(Protocol):
    weight: float

    def find(self, search: Search) -> Ints:
        """At most `search.size` allowed items, best first."""


def best(scores: Floats, allowed: Bools, count: int, among: Ints = NOTHING) -> Ints:
    """`scores` are by slot, and may stop short of the catalog. An item at -inf is left out."""
    heap = np.full(count, -(2**63))
    _fill_heap(heap, scores, scores.view(np.int32), among, allowed)
    heap.sort()
    places = PLACE_MASK - (heap[heap > -(2**63)][::-1] & PLACE_MASK)
    return among[places] if len(among) else places


def best_totals(slots: Ints, votes: Floats, allowed: Bools, count: int) -> Ints:
    """Adds up each item's positive votes, at a cost that follows their number. Uses up `slots`."""
    totals = np.zeros(len(allowed), np.float32)
    voted = _add_votes(totals, slots, votes)
    return best(totals, allowed, count, slots[:voted]) if voted else NOTHING


def joined(lists: Sequence[Ints], weights: Sequence[float], allowed: Bools, count: int) -> Ints:
    """Reciprocal rank fusion, which needs no common scale for the sources' scores."""
    by_rank = 1 / np.arange(RANK_OFFSET, RANK_OFFSET + count, dtype=np.float32)
    votes = [weight * by_rank[: len(found)] for found, weight in zip(lists, weights, strict=True)]
    return best_totals(np.concatenate(lists), np.concatenate(votes), allowed, count)


@compiled
def _add_votes(totals: Floats, slots: Ints, votes: Floats) -> int:
    """Moves each slot that has a vote to the front of `slots`, once, and returns their number."""
    voted = 0
    for at in range(len(slots)):
        slot = slots[voted] = slots[at]
        voted += (totals[slot] == 0) & (votes[at] > 0)
        totals[slot] += votes[at]
    return voted


@compiled
def _fill_heap(heap: Ints, scores: Floats, bits: Numbers, among: Ints, allowed: Bools) -> None:
    """Keeps the best of `among`, or of all slots if it is empty. The earlier wins a tie.

    An entry is one integer: the score's bits, made to sort as the score does, over its place.
    """
    bar, entered = np.float32(-np.inf), 0
    for place in range(len(among) or len(scores)):
        slot = among[place] if len(among) else place
        if scores[slot] > bar and allowed[slot]:
            ordered = np.int64(bits[slot]) ^ (0x7FFFFFFF if bits[slot] < 0 else 0)
            entry, at, child = ordered << 32 | (PLACE_MASK - place), 0, 1
            while child < len(heap):
                if child + 1 < len(heap):
                    child += heap[child + 1] < heap[child]
                if heap[child] >= entry:
                    break
                heap[at], at, child = heap[child], child, 2 * child + 1
            heap[at] = entry
            entered += 1
            if entered >= len(heap):
                least = PLACE_MASK - (heap[0] & PLACE_MASK)
                bar = scores[among[least] if len(among) else least]
