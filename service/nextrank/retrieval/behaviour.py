"""Finds candidates among the user's own items, and among other users' items."""

import numpy as np

from nextrank.features.audiences import Ranges, audiences_of
from nextrank.features.groups.audience import ALL_ITEMS, ROW_BITS
from nextrank.models.related import Related
from nextrank.numeric.arrays import Arrays, Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import NOTHING, Numbers, Search, SourceWeights, best_totals
from nextrank.text.recency import recency_weights

OWN_HALF_LIFE = 300  # events
NEIGHBOURS_OF = 8  # history items
KIND_WEIGHTS = np.array([1.0, 0.5, 0.2], np.float32)  # follows, precedes, together
# Counts are stored in 16 bits, which compiled code can read only through a table.
HALF_FLOATS = np.arange(2**15, dtype=np.uint16).view(np.float16)


class OwnItems:
    """Finds the user's most frequent items, for logs in which people come back to them."""

    weights = SourceWeights(1.5, 0.0)

    def find(self, search: Search) -> Ints:
        ages = np.arange(len(search.history), dtype=np.float32)
        votes = np.exp2(ages / -OWN_HALF_LIFE)
        return best_totals(search.history[::-1].copy(), votes, search.allowed, search.size)


class CoOccurrence:
    """Finds items that stood near the user's last ones in other users' histories."""

    weights = SourceWeights(0.2, 1.0)

    def __init__(self, signals: Arrays, event_counts: Floats) -> None:
        self._table = signals["offsets"], signals["columns"], signals["counts"].view(np.uint16)
        self._floats = HALF_FLOATS[np.isfinite(HALF_FLOATS)].astype(np.float32)
        self._damping = (event_counts + 2) ** -0.25  # or the best sellers would fill every list

    def find(self, search: Search) -> Ints:
        rows = search.history[search.history < len(self._damping)][-NEIGHBOURS_OF:]
        weights = recency_weights(len(rows)) * self._damping[rows] ** 2
        size = (self._table[0][rows + 1] - self._table[0][rows]).sum()
        slots, votes = np.empty(size, np.int64), np.empty(size, np.float32)
        _vote(slots, votes, *self._table, self._floats, self._damping, rows, weights)
        return best_totals(slots, votes, search.allowed, search.size)


class SameOrders:
    """Finds the items that share orders with the cart."""

    weights = SourceWeights(2.5, 0.0)

    def __init__(self, signals: Arrays) -> None:
        self._related = Related(*(signals[f"cart_{name}"] for name in Related._fields))

    def find(self, search: Search) -> Ints:
        if not len(rows := search.cart[search.cart < len(self._related.offsets) - 1]):
            return NOTHING
        return best_totals(*self._related.votes(rows), search.allowed, 2 * search.size)


class AudienceItems:
    """Finds the items that users with the same attributes have most."""

    weights = SourceWeights(0.7, 0.0)

    def __init__(self, signals: Arrays, ranges: Ranges) -> None:
        self._keys, self._counts = signals["audience_keys"], signals["audience_counts"]
        self._ranges = ranges

    def find(self, search: Search) -> Ints:
        lowest = audiences_of(self._ranges, search.attributes).ravel() << ROW_BITS
        edges = self._keys.searchsorted([lowest[lowest > 0], lowest[lowest > 0] | ALL_ITEMS])
        if not (spans := [slice(start, stop) for start, stop in edges.T.tolist() if stop > start]):
            return NOTHING
        slots = np.concatenate([self._keys[span] for span in spans]) & ALL_ITEMS
        votes = np.concatenate([self._counts[span] / self._counts[span.stop] for span in spans])
        return best_totals(slots, votes, search.allowed, search.size)


@compiled
def _vote(
    slots: Ints,
    votes: Floats,
    offsets: Ints,
    columns: Numbers,
    counts: Numbers,
    floats: Floats,
    damping: Floats,
    rows: Ints,
    weights: Floats,
) -> None:
    done = 0
    for at in range(len(rows)):
        for entry in range(offsets[rows[at]], offsets[rows[at] + 1]):
            vote = np.float32(0)
            for kind in range(len(KIND_WEIGHTS)):
                vote += KIND_WEIGHTS[kind] * floats[counts[entry, kind]]
            slots[done], votes[done] = columns[entry], vote * weights[at] * damping[columns[entry]]
            done += 1
