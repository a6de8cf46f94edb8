"""Ranks by word overlap with the recent history."""

import numpy as np

from nextrank.backends.base import Query, Scores, Traits
from nextrank.backends.reasons import reasons
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.text_tables import term_table
from nextrank.backends.threaded import ThreadedBackend
from nextrank.numeric.arrays import Floats
from nextrank.schema.columns import Items
from nextrank.text import terms
from nextrank.text.recency import RECENT_ITEMS, recency_weights

LEGEND = {
    "words": "Words that it shares with the recent history; rare words and newer items count more.",
    "meaning": "How close its text is in meaning to the recent history; newer items count more.",
}


class Lexical(ThreadedBackend):
    traits = Traits("score", needs="text")
    model = "tf-idf"
    text_history = RECENT_ITEMS

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._terms = term_table(resources)
        self.slow_tables = [self._terms]

    def similarities(self, history: Items, query: Query) -> dict[str, Floats]:
        """Return each signal's similarities as [history, candidates]."""
        words = terms.words(self._terms.rows(history + query.candidates, query.cache))
        return {"words": terms.cosine(words, terms.idf_among(words), len(history))}

    def compute(self, query: Query) -> Scores:
        history = query.history[-RECENT_ITEMS:]
        weights = recency_weights(len(history))[:, None]
        lifts = {name: weights * sims for name, sims in self.similarities(history, query).items()}
        by_signal = {name: lift.sum(axis=0) for name, lift in lifts.items()}
        values = np.sum(list(by_signal.values()), axis=0)
        if not query.explain:
            return Scores(values)
        by_history = np.sum(list(lifts.values()), axis=0)
        found = reasons(history.ids, by_history, by_signal)
        legend = {name: LEGEND[name] for name in by_signal}
        return Scores(values, per_candidate=found, explanation={"legend": legend})
