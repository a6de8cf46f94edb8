"""Finds the items whose text matches a query, and those that people chose after it."""

from collections.abc import Mapping
from copy import copy
from threading import Lock

import numpy as np
from cachetools import LRUCache

from nextrank.numeric.arrays import Floats, Ints
from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.retrieval.search import Search, SourceWeights, best, best_totals
from nextrank.schema.choices import Choices
from nextrank.schema.spelling import plain_query
from nextrank.text.letters import Letters
from nextrank.text.matching import MATCHES, matches
from nextrank.text.queries import MEANING_WEIGHT, WEIGHTS, QueryMatcher, followed

CACHED_SCORES = 2**23  # of all cached queries together
POPULARITY_WEIGHT, OWN_WEIGHT = 0.4, 1.5  # these choose among many items that match alike


class MatchingItems:
    """Scans every item's letters, and the bundle's embeddings, once for each query."""

    weights = SourceWeights(1.0, 1.0)

    def __init__(self, matcher: QueryMatcher, letters: Rows, event_counts: Floats) -> None:
        """`letters` has a row for each slot."""
        self._matcher, self._letters = matcher, letters
        self._popularity = POPULARITY_WEIGHT * np.log1p(event_counts)
        self._scores, self._lock = _cache(), Lock()

    def with_letters(self, slots: Ints, letters: Letters) -> "MatchingItems":
        """Return a source in which these slots have these letters."""
        table, others, places = self._letters
        places = np.pad(places, (0, max(slots.max() + 1 - len(places), 0)), constant_values=-1)
        # The last of `others` is the blank row. New rows go in front, so that old places hold.
        rowless = slots[places[slots] >= -1]
        places[rowless] = -len(others) - 1 - np.arange(len(rowless))
        others = np.pad(others, ((len(rowless), 0), (0, 0)))
        others[places[slots]] = letters
        later = copy(self)
        later._letters, later._scores = Rows(table, read_only(others), places), _cache()
        return later

    def has_scanned(self, search: Search) -> bool:
        return _key(search) in self._scores

    def find(self, search: Search) -> Ints:
        with self._lock:
            scores = self._scores.get(key := _key(search))
        if scores is None:
            scores = self._scanned(key[0], search)
            with self._lock:
                self._scores[key] = scores
        if len(own := search.history[search.history < len(scores)]):
            scores = scores.copy()
            scores[own] += OWN_WEIGHT
        return best(scores, search.allowed, search.size)

    def _scanned(self, query: str, search: Search) -> Floats:
        found = matches(self._matcher.pattern(query), self._letters)
        scores: Floats = WEIGHTS[: len(MATCHES)] @ found
        scores[: len(self._popularity)] += self._popularity
        if search.meanings is not None:
            vectors, embedding = search.meanings
            scores[: len(vectors)] += MEANING_WEIGHT * (vectors @ embedding)
        return scores


class ChosenItems:
    weights = SourceWeights(1.0, 1.0)

    def __init__(self, choices: Choices, slots_by_key: Mapping[int, int]) -> None:
        self._choices, self._slots_by_key = choices, slots_by_key

    def find(self, search: Search) -> Ints:
        keys, counts, totals = followed(self._choices, plain_query(search.query or ""))
        votes = (np.array([2, 2, 1, 1], np.float32) / (totals[:4] + 2)) @ counts
        slots = np.array([self._slots_by_key.get(key, key) for key in keys.tolist()], np.int64)
        has_a_slot = slots < len(search.allowed)
        return best_totals(slots[has_a_slot], votes[has_a_slot], search.allowed, search.size)


def _key(search: Search) -> tuple[str, bool]:
    return search.query or "", search.meanings is None


def _cache() -> "LRUCache[tuple[str, bool], Floats]":
    return LRUCache(CACHED_SCORES, getsizeof=lambda scores: min(len(scores) + 100, CACHED_SCORES))
