"""Finds items that share rare title words and categories with the user's last ones, or a query."""

import math
from copy import copy

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import Search, SourceWeights, best_totals
from nextrank.text.matching import MOST_WORDS
from nextrank.text.recency import recency_weights
from nextrank.text.terms import Terms, hashed, split_words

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
        self._postings = _postings(np.arange(len(words)), words)
        self._scales = _scales(words)

    def with_words(self, slots: Ints, words: Terms) -> "SharedWords":
        """Return an index in which these slots have these words, and no others."""
        later, size = copy(self), max(int(slots.max()) + 1, len(self._scales))
        later._scales = np.pad(self._scales, (0, size - len(self._scales)))
        later._scales[slots] = _scales(words)
        stays = np.ones(size, np.bool_)
        stays[slots] = False
        others, new = self._postings[stays[self._postings & SLOT_MASK]], _postings(slots, words)
        later._postings = np.insert(others, others.searchsorted(new), new)
        return later

    def find(self, search: Search) -> Ints:
        size, recent = len(search.allowed), search.recent_words
        items, columns = recent.nonzero()
        spans = self._spans(recent[items, columns])
        holders = spans[1] - spans[0]
        weights = (recency_weights(len(recent)) * _scales(recent))[items]
        weights *= np.log1p(size / (holders + 1)) ** 2
        weights[holders > min(max(size * COMMON_WORD, FEWEST_FOLLOWED), MOST_FOLLOWED)] = 0
        total = holders @ (weights > 0)
        slots, votes = np.empty(total, np.int64), np.empty(total, np.float32)
        _vote(slots, votes, self._postings, spans, weights, self._scales)
        return best_totals(slots, votes, search.allowed, search.size)

    def shares_of(self, query: str) -> Floats | None:
        """Return the share of the query's words that each slot has, or None if a word is in none.

        Rare words weigh more, and a word's plural counts as the word.
        """
        shares, total = np.zeros(len(self._scales), np.float32), 1e-9
        for word in dict.fromkeys(split_words(query)[:MOST_WORDS]):
            forms = np.array([hashed(form) for form in {word, f"{word}s", word.removesuffix("s")}])
            found = np.concatenate([self._postings[a:b] for a, b in self._spans(forms).T.tolist()])
            if not len(found):
                return None
            shares[found & SLOT_MASK] += (weight := math.log(len(shares) / len(found)) + 1)
            total += weight
        shares /= total
        return shares

    def _spans(self, hashes: Terms) -> Ints:
        """Return where each word's postings start and stop, as two rows."""
        lowest = hashes.astype(np.uint64) << SLOT_BITS
        return self._postings.searchsorted(np.array([lowest, lowest | SLOT_MASK]))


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
    slots: Ints, votes: Floats, postings: Postings, spans: Ints, weights: Floats, scales: Floats
) -> None:
    done = 0
    for word in range(len(weights)):
        if weights[word] > 0:
            for at in range(spans[0, word], spans[1, word]):
                slot = np.int64(postings[at]) & SLOT_MASK
                slots[done], votes[done] = slot, weights[word] * scales[slot]
                done += 1
