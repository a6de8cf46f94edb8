"""Ranks by word overlap with the recent history."""

import numpy as np

from nextrank.backends.base import NO_MATCH, Query, Scores, Traits
from nextrank.backends.reasons import reasons
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.text_tables import query_matcher, term_table
from nextrank.backends.threaded import ThreadedBackend
from nextrank.numeric.arrays import Floats
from nextrank.schema.columns import Items
from nextrank.text import terms
from nextrank.text.queries import MEANING_WEIGHT, WEIGHTS, has_a_match
from nextrank.text.recency import RECENT_ITEMS, recency_weights

LEGEND = {
    "query": "How well its text or its id matches the query, and its place among the hits.",
    "words": "Words that it shares with the recent history; rare words and newer items count more.",
    "meaning": "How close its text is in meaning to the recent history; newer items count more.",
}


class Lexical(ThreadedBackend):
    traits = Traits("score", needs="text")
    model = "tf-idf"
    text_history = RECENT_ITEMS
    reads_search = True

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._terms, self._matcher = term_table(resources), query_matcher(resources)
        self.slow_tables = [self._terms]

    def similarities(self, history: Items, query: Query) -> dict[str, Floats]:
        """Return each signal's similarities as [history, candidates]."""
        words = terms.words(self._terms.rows(history + query.candidates, query.cache))
        return {"words": terms.cosine(words, terms.idf_among(words), len(history))}

    def compute(self, query: Query) -> Scores:
        history = query.history[-RECENT_ITEMS:]
        lifts = {"words": np.zeros((0, len(query.candidates)), np.float32)}
        if history:  # a search needs none
            weights = recency_weights(len(history))[:, None]
            lifts = {name: weights * s for name, s in self.similarities(history, query).items()}
        by_signal = {name: lift.sum(axis=0) for name, lift in lifts.items()}
        warnings = []
        if query.search:
            asked = query.search, query.candidates, None, query.kind == "hits"
            measures = self._matcher.matched(*asked).measures
            by_signal["query"] = self._relevance(measures, query)
            warnings = [] if has_a_match(measures) else [NO_MATCH]
        values = np.sum(list(by_signal.values()), axis=0)
        if not query.explain:
            return Scores(values, warnings)
        by_history = np.sum(list(lifts.values()), axis=0)
        found = reasons(history.ids, by_history, by_signal)
        legend = {name: LEGEND[name] for name in by_signal}
        return Scores(values, warnings, per_candidate=found, explanation={"legend": legend})

    def _relevance(self, measures: Floats, query: Query) -> Floats:
        relevance: Floats = np.vecdot(measures.T, WEIGHTS)
        if self.embeddings and query.search_embedding is not None:
            vectors = self.embeddings.rows(query.candidates, query.cache, query.abandoned)
            relevance += MEANING_WEIGHT * np.vecdot(vectors, query.search_embedding)
        return relevance
