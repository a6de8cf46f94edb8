"""Finds items that share rare title words and categories with the user's last ones, or a query."""

from copy import copy

import numpy as np
from numpy.typing import NDArray

from nextrank.numeric.arrays import Bools, Floats, Ints
from nextrank.numeric.compiled import compiled
from nextrank.retrieval.search import NOTHING, Search, SourceWeights, best_totals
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

    def holding(self, query: str, allowed: Bools, enough: int) -> tuple[Ints, Floats]:
        """Return ascending slots that have the query's words, and the share that each has.

        Rare words weigh more, and commoner ones bring no slots once there are `enough`. If any word
        is in no item, nothing is returned.
        """
        by_word = sorted(map(self._holders, split_words(query)[:MOST_WORDS]), key=len)
        if not by_word or not len(by_word[0]):
            return NOTHING, np.zeros(0, np.float32)
        slots = NOTHING
        for holders in by_word:
            if len(slots) < enough:
                slots = _merged([slots, holders[allowed[holders]]])
        weights = np.log(len(allowed) / np.array(list(map(len, by_word)), np.float32)) + 1
        has = [each.take(each.searchsorted(slots), mode="clip") == slots for each in by_word]
        return slots, weights / weights.sum() @ np.array(has, np.float32)

    def _holders(self, word: str) -> Ints:
        """Return the ascending slots that have the word, in the singular or the plural."""
        forms = np.array([hashed(form) for form in {word, f"{word}s", word.removesuffix("s")}])
        found = [self._postings[start:stop] for start, stop in self._spans(forms).T.tolist()]
        return _merged([(each & SLOT_MASK).view(np.int64) for each in found])

    def _spans(self, hashes: Terms) -> Ints:
        """Return where each word's postings start and stop, as two rows."""
        lowest = hashes.astype(np.uint64) << SLOT_BITS
        return self._postings.searchsorted(np.array([lowest, lowest | SLOT_MASK]))


def _merged(lists: list[Ints]) -> Ints:
    """Return the union of ascending lists. This is several times faster than `np.union1d`."""
    if len(lists := [each for each in lists if len(each)]) < 2:
        return lists[0] if lists else NOTHING
    merged = np.sort(np.concatenate(lists), kind="stable")
    distinct: Ints = merged[np.diff(merged, prepend=-1) > 0]
    return distinct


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
