"""Compares a query with items, and with the queries that people have typed before."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nextrank.numeric.arrays import Floats, Ints, highest
from nextrank.numeric.compiled import read_only
from nextrank.numeric.vectors import Rows
from nextrank.schema.choices import HALF_LIVES, Choices
from nextrank.schema.columns import Items
from nextrank.schema.items import ItemText
from nextrank.schema.moment import Matched
from nextrank.schema.spelling import QUERY_LETTERS, plain_query
from nextrank.schema.values import read_number
from nextrank.text.letters import Letters, spelt
from nextrank.text.matching import LETTERS, MATCHES, MOST_WORDS, WHOLE, WORDS, matches, pattern_of
from nextrank.text.table import TextTable

# Beside the matches: whether the query is the item's id, and its place and score among the hits.
MEASURES = (*MATCHES, "id", "place", "score")
# The log odds that each measure is worth until logged queries say otherwise. They were chosen on
# best-buy's earlier clicks, and then raised so that no taste outweighs a missing word.
WEIGHTS = np.array([10, 1, 2, 1, 1, 0.5, 60, -0.25, 1.5], np.float32)
MEANING_WEIGHT = 4.0
CACHED_QUERIES = 4096
COMPARED_QUERIES, NEAREST_QUERIES, LEAST_LIKENESS = 5000, 12, 0.3
LEAST_LETTERS = 0.25  # of a query's runs of three, that a similar one must have
EVEN = np.ones(1, np.float32)
Nearest = list[tuple[float, str]]  # other queries, each after its likeness


class QueryMatcher:
    def __init__(self, letters: TextTable, idf: Floats) -> None:
        self.letters = letters
        self.pattern = lru_cache(CACHED_QUERIES)(partial(pattern_of, idf=idf))

    def matched(
        self, query: str, items: Items, embedding: Floats | None, are_hits: bool
    ) -> Matched:
        """Measure each item. With `are_hits`, their order and `score` are a search engine's."""
        plain, measures = plain_query(query), np.zeros((len(MEASURES), len(items)), np.float32)
        measures[: len(MATCHES)] = matches(self.pattern(plain), self.letters.view(items))
        for key in filter(items.ids.__contains__, ids_meant(query)):
            measures[MEASURES.index("id"), items.ids.index(key)] = 1 if key == query else 0.7
        if are_hits:
            measures[MEASURES.index("place")] = np.log1p(np.arange(len(items)))
            if items.own_attributes:
                measures[MEASURES.index("score")] = _scaled_scores(items)
        return Matched(plain, measures, embedding)


def has_a_match(measures: Floats) -> bool:
    return bool(measures[WORDS].any() or measures[MEASURES.index("id")].any())


def as_texts(query: str) -> list[ItemText]:
    """Return a query's words, each to be embedded and cached alone.

    Most new queries then need no encoder, which takes twice as long as a whole ranking.
    """
    return list(map(ItemText, dict.fromkeys(query.casefold().split()[:MOST_WORDS])))


def mean_direction(embeddings: Sequence[Floats]) -> Floats:
    total: Floats = np.add.reduce(embeddings)
    return total / np.float32(np.sqrt(total @ total) + 1e-9)


def ids_meant(query: str) -> Sequence[str]:
    """Forgive the case of a code, but let no plain word, such as `dot`, pass for the id `DOT`."""
    is_a_code = any(map(str.isdigit, query))
    return list(dict.fromkeys([query, query.upper(), query.lower()])) if is_a_code else [query]


def _scaled_scores(items: Items) -> Floats:
    scores = np.full(len(items), np.nan)
    sent = (read_number(each.get("score")) for each in items.own_attributes.values())
    scores[list(items.own_attributes)] = np.array(list(sent), np.float64)
    low, high = np.fmin.reduce(scores) / 2, np.fmax.reduce(scores) / 2  # halves cannot overflow
    scaled: Floats = np.nan_to_num((scores / 2 - low) / (high - low if high > low else 1))
    return scaled


class Followed(NamedTuple):
    """Holds what people chose after a query, and after those like it."""

    keys: Ints  # ascending
    counts: Floats  # [4, keys]: this query's at both half-lives, then the similar ones'
    totals: Floats  # of each row of `counts`, and then the likeness of the nearest other query


class Neighbourhood:
    """Finds similar queries among the commonest trained ones and the first live ones."""

    def __init__(self, choices: Choices) -> None:
        self._added = _spelt([])
        self._among_trained: Callable[[str], Nearest]
        if choices.origin:  # a recount then costs no query its comparison
            self._among_trained = _neighbourhood(choices.origin)._among_trained
        else:
            trained = choices.trained[:COMPARED_QUERIES]
            nearest = partial(_nearest, others=trained, letters=_spelt(trained))
            self._among_trained = lru_cache(CACHED_QUERIES)(nearest)
        self._followed: dict[str, tuple[int, Followed]] = {}
        self._nearest: dict[str, tuple[int, Nearest]] = {}

    def followed(self, choices: Choices, query: str) -> Followed:
        changes, found = self._followed.get(query, (-1, None))
        if found is None or changes != choices.changes:
            if len(self._followed) >= CACHED_QUERIES:
                self._followed, self._nearest = {}, {}
            changes, found = choices.changes, _followed(choices, query, self._like(choices, query))
            self._followed[query] = changes, found
        return found

    def _like(self, choices: Choices, query: str) -> Nearest:
        compared, nearest = self._nearest.get(query) or (0, self._among_trained(query))
        if compared < (count := min(len(choices.added), COMPARED_QUERIES)):
            if len(letters := self._added) < count:
                new = _spelt(choices.added[len(letters) : count])
                letters = self._added = read_only(np.concatenate([letters, new]))
            more = _nearest(query, choices.added[compared:count], letters[compared:count])
            nearest = sorted(nearest + more, key=lambda pair: -pair[0])[:NEAREST_QUERIES]
        self._nearest[query] = count, nearest
        return nearest


_NEIGHBOURHOODS: WeakKeyDictionary[Choices, Neighbourhood] = WeakKeyDictionary()


def followed(choices: Choices, query: str) -> Followed:
    """Return what followed this plain query and those like it."""
    return _neighbourhood(choices).followed(choices, query)


def _neighbourhood(choices: Choices) -> Neighbourhood:
    if (neighbourhood := _NEIGHBOURHOODS.get(choices)) is None:
        neighbourhood = _NEIGHBOURHOODS[choices] = Neighbourhood(choices)
    return neighbourhood


def _spelt(queries: Sequence[str]) -> Letters:
    return read_only(spelt(queries, QUERY_LETTERS))


def _nearest(query: str, others: Sequence[str], letters: Letters) -> Nearest:
    pattern = pattern_of(query, EVEN)._replace(least_letters=LEAST_LETTERS)
    found = matches(pattern, Rows(letters, letters, np.arange(len(letters))))
    likeness = (0.7 * found[WORDS] + 0.3 * found[LETTERS]) * (0.5 + 0.5 * found[WHOLE])
    best = highest(np.where(likeness >= LEAST_LIKENESS, likeness, -np.inf), NEAREST_QUERIES + 1)
    pairs = zip(likeness[best].tolist(), map(others.__getitem__, best.tolist()), strict=True)
    return [pair for pair in pairs if pair[1] != query][:NEAREST_QUERIES]


def _followed(choices: Choices, query: str, nearest: Nearest) -> Followed:
    chosen = [choices.of(query), *(choices.of(other) for _, other in nearest)]
    keys, counts, clocks = zip(*chosen, strict=True)
    sizes, ages = list(map(len, keys)), max(clocks) - np.array(clocks)
    weights = np.array([1, *(likeness**4 for likeness, _ in nearest)]).repeat(sizes)
    counted = np.concatenate(counts) * np.exp2(-ages[:, None] / HALF_LIVES).repeat(sizes, axis=0)
    distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
    found, own = np.zeros((4, len(distinct)), np.float32), sizes[0]
    found[:2, places[:own]] = counted[:own].T
    # The root keeps one common query from drowning the nearer ones.
    for row, column in enumerate(np.sqrt(counted[own:]).T, 2):
        found[row] = np.bincount(places[own:], column * weights[own:], len(distinct))
    totals = np.append(found.sum(axis=1), nearest[0][0] if nearest else 0).astype(np.float32)
    return Followed(distinct, found, totals)
