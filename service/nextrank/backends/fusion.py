"""Ranks with a network over sequence, co-occurrence, text, time and attribute signals."""

from functools import partial

from pydantic import FiniteFloat

from nextrank.backends.base import NO_MATCH, Needs, Query, Scores, Traits
from nextrank.backends.reasons import reasons
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.simple import moment_of
from nextrank.backends.text_tables import query_matcher, term_table, trained_embedding_table
from nextrank.backends.threaded import ThreadedBackend
from nextrank.backends.trained import bundle_with
from nextrank.features.layout import Layout
from nextrank.features.lineup import Lineup
from nextrank.fusion.explaining import history_lifts, signal_lifts
from nextrank.fusion.model import FusionModel, shares_as_sent
from nextrank.models.sasrec import SASRecModel
from nextrank.numeric.arrays import Bools, Ints
from nextrank.numeric.vectors import Rows
from nextrank.schema.columns import Items
from nextrank.schema.items import ItemText
from nextrank.text.queries import has_a_match
from nextrank.text.table import NO_EMBEDDINGS, NO_TERMS, blank_rows


class FusionSettings(BackendSettings):
    new_item_lift: FiniteFloat | None = None


class Fusion(ThreadedBackend):
    Settings = FusionSettings
    reads_repeats = reads_cart = reads_search = True

    def __init__(self, settings: FusionSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        bundle = bundle_with("fusion", resources)
        with bundle.blamed():
            layout = Layout.model_validate(bundle.manifest.fusion)
            sasrec = SASRecModel(bundle.arrays("sasrec"))
            arrays = bundle.arrays("signals"), sasrec, bundle.arrays("fusion")
            self.fusion = FusionModel(layout, *arrays, settings.new_item_lift)
        self.model, self.trained_items = bundle.version, len(sasrec.items)
        self.traits = _traits(layout, tuple(bundle.manifest.event_types))
        kinds = {kind: name for name, kind in layout.negative_types.items()}
        self.learned_negatives = {kind: kinds[kind] for kind in layout.learned_negatives}
        self.forgiven_negatives = layout.forgiven_negatives
        self.user_attributes = layout.user_attributes.keys()
        self._resources, self._matcher = resources, query_matcher(resources)
        self.embeddings = trained_embedding_table(resources) if bundle.manifest.encoder else None
        self._terms = term_table(resources) if layout.reads_text else None
        self.slow_tables = [table for table in (self.embeddings, self._terms) if table]
        self.text_history = layout.text_window

    def usable(self, items: Items) -> Bools:
        usable = super().usable(items)
        if self.fusion.layout.reads_counters and not usable.all():
            activity = self._resources.activity
            return usable | activity.events.has(activity.rows(items))
        return usable

    def lineup(self, query: Query) -> Lineup:
        moment = moment_of(query)
        if query.search:
            asked = query.search, query.candidates, query.search_embedding, query.kind == "hits"
            moment.query = self._matcher.matched(*asked)
        return self.fusion.lineup(moment, self._resources.activity, partial(self._text, query))

    def compute(self, query: Query) -> Scores:
        lineup, fusion = self.lineup(query), self.fusion.for_kind(query.kind)
        features, logits = fusion.rank(lineup)
        values = shares_as_sent(logits, lineup.places)
        is_lost = query.search and not (
            has_a_match(lineup.query.measures) or lineup.query.chosen.any()
        )
        warnings = [NO_MATCH] if is_lost else ()
        if not query.explain:
            return Scores(values, warnings)
        back = lineup.places.argsort()
        lifts = signal_lifts(fusion, lineup, features, logits)
        places, by_history = history_lifts(fusion, lineup, logits)
        history = moment_of(query).with_cart_as_history().history
        recent = [history.ids[place] for place in places]
        found = reasons(recent, by_history[:, back], {name: lifts[name][back] for name in lifts})
        legend = {name: self.fusion.signals.meanings[name] for name in lifts}
        return Scores(values, warnings, per_candidate=found, explanation={"legend": legend})

    def _text(self, query: Query, rows: Ints, texts: dict[int, ItemText]) -> tuple[Rows, Rows]:
        asked = rows, texts, query.candidates.computed, query.cache, query.abandoned
        embeddings, terms = self.embeddings, self._terms
        return (
            embeddings.locate(*asked) if embeddings else blank_rows(NO_EMBEDDINGS, len(rows)),
            terms.locate(*asked) if terms else blank_rows(NO_TERMS, len(rows)),
        )


def _traits(layout: Layout, event_types: tuple[str, ...]) -> Traits:
    needs: Needs = "id_or_text" if layout.reads_text else "id"
    return Traits(
        "choice_probability",
        "nothing" if layout.ranks_unknown_ids or layout.attributes.names else needs,
        needs_history=not layout.reads_order,
        reads_order=layout.reads_order,
        reads_times=layout.reads_times,
        attributes=tuple(layout.attributes.names),
        event_types=event_types,
    )
