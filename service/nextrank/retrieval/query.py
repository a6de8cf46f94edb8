"""Finds the items whose text matches a query, and those that people chose after it."""

from collections.abc import Mapping
from copy import copy
from threading import Lock

import numpy as np
from cachetools import LRUCache

from nextrank.numeric.arrays import Floats, Ints, highest
from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.retrieval.search import Numbers, Search, SourceWeights, best, best_totals
from nextrank.retrieval.words import SharedWords
from nextrank.schema.choices import Choices
from nextrank.schema.spelling import plain_query
from nextrank.text.letters import Letters
from nextrank.text.matching import MATCHES, matches
from nextrank.text.queries import MEANING_WEIGHT, WEIGHTS, QueryMatcher, followed

CACHED_SCORES = 2**23  # of all cached queries together
POPULARITY_WEIGHT, OWN_WEIGHT = 0.4, 1.5  # these choose among many items that match alike
ALWAYS_SCANNED = 20_000  # items; a larger catalog's scan would take over 25 ms
SHORTLIST_TIMES = 4  # the size of the search


class MatchingItems:
    """Compares a query with the items' letters, and with the bundle's embeddings.

    In a large catalog, it reads only a shortlist of the items that have the query's words.
    Otherwise it scans every item, once for each query.
    """

    weights = SourceWeights(1.0, 1.0)

    def __init__(
        self, matcher: QueryMatcher, letters: Rows, words: SharedWords, event_counts: Floats
    ) -> None:
        """`letters` has a row for each slot."""
        self._matcher, self._letters, self._words = matcher, letters, words
        self._popularity = POPULARITY_WEIGHT * np.log1p(event_counts)
        self._scores, self._lock = _cache(), Lock()

    def with_letters(self, slots: Ints, letters: Letters, words: SharedWords) -> "MatchingItems":
        """Return a source in which these slots have these letters. `words` has their words."""
        table, others, places = self._letters
        places = np.pad(places, (0, max(slots.max() + 1 - len(places), 0)), constant_values=-1)
        # The last of `others` is the blank row. New rows go in front, so that old places hold.
        rowless = slots[places[slots] >= -1]
        places[rowless] = -len(others) - 1 - np.arange(len(rowless))
        others = np.pad(others, ((len(rowless), 0), (0, 0)))
        others[places[slots]] = letters
        later = copy(self)
        later._letters, later._scores = Rows(table, read_only(others), places), _cache()
        later._words = words
        return later

    def has_scanned(self, search: Search) -> bool:
        return _key(search) in self._scores

    def find(self, search: Search) -> Ints:
        if (slots := self._shortlist(search)) is None:
            return self._scan(search)
        scores = self._scored(search, slots)
        scores[np.isin(slots, search.history)] += OWN_WEIGHT
        return slots[highest(scores, search.size)]

    def _shortlist(self, search: Search) -> Ints | None:
        """Return ascending slots, or None if the query's exact words find too few."""
        if len(search.allowed) <= ALWAYS_SCANNED:
            return None
        size = SHORTLIST_TIMES * search.size
        slots, shares = self._words.holding(search.query or "", search.allowed, size)
        if len(slots) < search.size:
            return None  # a word may be mistyped or unfinished, which only a scan forgives
        rough = WEIGHTS[: len(MATCHES)].sum() * shares
        popularity = _at(self._popularity, slots)
        rough[: len(popularity)] += popularity
        rough[np.isin(slots, search.history)] += OWN_WEIGHT
        return np.sort(slots[highest(rough, size)])

    def _scan(self, search: Search) -> Ints:
        with self._lock:
            scores = self._scores.get(key := _key(search))
        if scores is None:
            scores = self._scored(search)
            with self._lock:
                self._scores[key] = scores
        if len(own := search.history[search.history < len(scores)]):
            scores = scores.copy()
            scores[own] += OWN_WEIGHT
        return best(scores, search.allowed, search.size)

    def _scored(self, search: Search, slots: Ints | None = None) -> Floats:
        """Score these ascending slots, or all."""
        letters = self._letters._replace(places=_at(self._letters.places, slots))
        found = matches(self._matcher.pattern(search.query or ""), letters)
        scores: Floats = WEIGHTS[: len(MATCHES)] @ found
        popularity = _at(self._popularity, slots)
        scores[: len(popularity)] += popularity
        if search.meanings is not None:
            vectors, embedding = _at(search.meanings[0], slots), search.meanings[1]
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


def _at(table: Numbers, slots: Ints | None) -> Numbers:
    """Return the rows of these slots, or all. A bundle's table lacks the slots added since."""
    return table if slots is None else table[slots[: slots.searchsorted(len(table))]]


def _key(search: Search) -> tuple[str, bool]:
    return search.query or "", search.meanings is None


def _cache() -> "LRUCache[tuple[str, bool], Floats]":
    return LRUCache(CACHED_SCORES, getsizeof=lambda scores: min(len(scores) + 100, CACHED_SCORES))
