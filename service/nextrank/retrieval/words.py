"""Finds items that share rare title words and categories with the user's last ones."""

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import Search, SourceWeights, best_totals
from nextrank.text.recency import recency_weights
from nextrank.text.terms import Terms

WORDS_OF = 3  # history items
COMMON_WORD = 0.03  # a word in more of the catalog than this says little, and is slow to follow
FEWEST_FOLLOWED, MOST_FOLLOWED = 500, 5000
Postings = NDArray[np.uint64]  # sorted; the high bits are a word's hash, the low an item's slot
SLOT_BITS = 32
SLOT_MASK = 2**SLOT_BITS - 1


class SharedWords:
    """This inverted index needs no training, so a new item is found as soon as it is added."""

    weights = SourceWeights(0.25, 1.0)

    def __init__(self, words: Terms) -> None:
        """Index `words`, which has a row for each slot."""
        self._first = _postings(np.arange(len(words)), words)
        self._later: Postings = np.zeros(0, np.uint64)  # small, so that a change is cheap
        self._scales = _scales(words)

    def update(self, slots: Ints, words: Terms) -> None:
        """Index new words for these slots. An item also keeps the words it had at start-up."""
        scales = np.pad(self._scales, (0, max(int(slots.max()) + 1 - len(self._scales), 0)))
        scales[slots] = _scales(words)
        self._scales = scales
        others = self._later[~np.isin((self._later & SLOT_MASK).astype(np.int64), slots)]
        self._later = np.sort(np.append(others, _postings(slots, words)), kind="stable")

    def find(self, search: Search) -> Ints:
        size, recent = len(search.allowed), search.recent_words
        items, columns = recent.nonzero()
        lowest = recent[items, columns].astype(np.uint64) << SLOT_BITS
        edges = np.array([lowest, lowest | SLOT_MASK])
        parts = [
            (postings, postings.searchsorted(edges)) for postings in (self._first, self._later)
        ]
        starts, stops = parts[0][1] + parts[1][1]
        holders = stops - starts
        weights = (recency_weights(len(recent)) * _scales(recent))[items]
        weights *= np.log1p(size / (holders + 1)) ** 2
        weights[holders > min(max(size * COMMON_WORD, FEWEST_FOLLOWED), MOST_FOLLOWED)] = 0
        total, done = holders @ (weights > 0), 0
        slots, votes = np.empty(total, np.int64), np.empty(total, np.float32)
        for postings, spans in parts:
            done = _vote(slots, votes, done, postings, spans, weights, self._scales[:size])
        return best_totals(slots[:done], votes[:done], search.allowed, search.size)


def _postings(slots: Ints, words: Terms) -> Postings:
    rows, columns = words.nonzero()
    postings: Postings = words[rows, columns].astype(np.uint64) << np.uint64(SLOT_BITS)
    postings |= slots[rows].astype(np.uint64)
    postings.sort()
    return postings


def _scales(words: Terms) -> Floats:
    scales: Floats = ((words > 0).sum(axis=1, dtype=np.float32) + 1) ** -0.5
    return scales


@compiled
def _vote(
    slots: Ints,
    votes: Floats,
    done: int,
    postings: Postings,
    spans: Ints,
    weights: Floats,
    scales: Floats,
) -> int:
    for word in range(len(weights)):
        if weights[word] > 0:
            for at in range(spans[0, word], spans[1, word]):
                slot = np.int64(postings[at]) & SLOT_MASK
                if slot < len(scales):  # an item may have been added since this search began
                    slots[done], votes[done] = slot, weights[word] * scales[slot]
                    done += 1
    return done
