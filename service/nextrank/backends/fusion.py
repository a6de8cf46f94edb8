"""A learned ranker over sequence, co-occurrence, text and popularity signals."""

import numpy as np
from pydantic import FiniteFloat

from nextrank.arrays import Floats, softmax
from nextrank.backends.base import Query, Scores, Traits
from nextrank.backends.reasons import reasons
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.text_tables import term_table, trained_embedding_table
from nextrank.backends.threaded import ThreadedBackend
from nextrank.backends.trained import bundle_with
from nextrank.models.fusion.model import FusionRanker
from nextrank.models.sasrec.model import MAX_LENGTH, SASRecModel
from nextrank.models.signals import REMEMBERED_ITEMS, UNKNOWN, Lineup, Signals
from nextrank.schema.columns import Items
from nextrank.text.recency import RECENT_ITEMS
from nextrank.text.terms import blank_terms


class FusionSettings(BackendSettings):
    new_item_lift: FiniteFloat | None = None


class Fusion(ThreadedBackend):
    Settings = FusionSettings

    def __init__(self, settings: FusionSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        bundle = bundle_with("fusion", resources)
        self.model = bundle.version
        sasrec = SASRecModel(bundle.arrays("sasrec"))
        self.trained_items = len(sasrec.items)
        self._signals = Signals(bundle.arrays("signals"), sasrec)
        self._ranker = FusionRanker(bundle.arrays("fusion"), settings.new_item_lift)
        self._embeddings = trained_embedding_table(resources) if bundle.manifest.encoder else None
        self.slow_tables = [self._embeddings] if self._embeddings else []
        self.text_history = MAX_LENGTH
        reads_text = bundle.items.has_text.any()
        self._terms = term_table(resources) if reads_text else None
        self.traits = Traits("choice_probability", needs="id_or_text" if reads_text else "id")

    def compute(self, query: Query) -> Scores:
        # Sorted by id, since a matrix product rounds a row by its position.
        ids = query.candidates.ids
        order = sorted(range(len(ids)), key=ids.__getitem__)
        lineup = self._lineup(query, query.candidates.take(order))
        features = self._signals.features(lineup)
        logits, back = self._ranker.logits(features), np.argsort(order)
        values = softmax(logits)[back]
        if not query.explain:
            return Scores(values)
        by_signal = {name: lift[back] for name, lift in self._ranker.lifts(features).items()}
        by_history = self._history_lifts(lineup, logits)[:, back]
        recent = query.history.ids[-RECENT_ITEMS:]
        return Scores(values, per_candidate=reasons(recent, by_history, by_signal))

    def _lineup(self, query: Query, candidates: Items) -> Lineup:
        items = query.history[-MAX_LENGTH:] + candidates
        rows = np.where(items.rows < self.trained_items, items.rows, UNKNOWN)
        if self._embeddings:
            embeddings = self._embeddings.rows(items, query.cache, query.abandoned)
        else:
            embeddings = np.empty((len(items), 0), np.float32)
        return Lineup(
            len(items) - len(candidates),
            rows,
            embeddings,
            self._terms.rows(items, query.cache) if self._terms else blank_terms(len(items)),
            query.history.ids[-REMEMBERED_ITEMS:],
            candidates.ids,
        )

    def _history_lifts(self, lineup: Lineup, logits: Floats) -> Floats:
        """What each candidate would lose, against the others, without each recent item."""
        size = lineup.history_size
        lifts = np.tile(logits, (min(size, RECENT_ITEMS), 1))
        if size > 1:
            for place in range(-len(lifts), 0):
                lifts[place] -= self._ranker.logits(self._signals.features(lineup.without(place)))
        centred: Floats = lifts - lifts.mean(axis=1, keepdims=True)
        return centred
