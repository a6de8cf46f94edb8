"""Decides what `fusion` reads from a given log, and fits the feature groups to it."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from nextrank.features import encoding
from nextrank.features.group import Past
from nextrank.features.layout import Columns, Layout
from nextrank.features.signals import Signals, fit_groups
from nextrank.fitting.job import Job
from nextrank.models.fusion.learning import untrained
from nextrank.models.fusion.model import FusionModel
from nextrank.models.sasrec.model import SASRecModel
from nextrank.schema.cases import Case
from nextrank.schema.columns import Entries
from nextrank.schema.events import Events
from nextrank.schema.items import Attributes, Mention

T = TypeVar("T")
MOST_TYPES = 12
SAMPLED_CASES, SAMPLED_ITEMS = 1000, 50_000
# From this share of new items among the targets, the log itself teaches what they are worth.
NEW_ITEMS_COMMON_FROM = 0.02


class Inputs:
    def __init__(self, job: Job, text_window: int) -> None:
        self._job, corpus, stage = job, job.corpus, job.validation
        cases = _spread(job.cases, SAMPLED_CASES)
        inline = {name for case in job.cases for name in _inline_names(case)}
        names = {*job.options.attributes, *inline}
        catalog = [self._catalog_attributes(row, names) for row in range(len(corpus.catalog.rows))]
        listed = [
            {**catalog[row], **own} if row >= 0 else own
            for items in (corpus.catalog.items(Entries.of(case.retrieved)) for case in cases)
            for at, row in enumerate(items.rows.tolist() if names else ())
            for own in [items.own_attributes.get(at, {})]
        ]
        examples = _spread(listed or catalog, SAMPLED_ITEMS)
        contexts = [case.context for case in _spread(job.cases, SAMPLED_ITEMS)]
        by_clock = stage.cut is not None
        self.new_item_share = _new_item_share(job)
        self.layout = Layout(
            text_window=text_window,
            reads_text=bool(corpus.text.terms.any()) or any(map(_has_inline_text, cases)),
            reads_times=by_clock or (stage.whole.by_clock and not job.cases),
            reads_counters=by_clock,
            reads_shown=by_clock and bool(job.cases),
            reads_order=bool(job.cases),
            ordered_ties=job.options.ordered_ties,
            ranks_unknown_ids=bool(job.cases)
            or (by_clock and self.new_item_share >= NEW_ITEMS_COMMON_FROM),
            event_types=_commonest_types(job),
            target_types=list(corpus.target_types),
            attributes=encoding.choose_columns(examples),
            context=encoding.choose_columns(contexts),
        )
        columns = self.layout.attributes
        self.missing = {
            name: sum(name not in each for each in examples) / len(examples)
            for name in columns.names
        }
        self._attributes = _encoded(columns, [*catalog, {}])
        self._samples = _encoded(columns, examples), _encoded(self.layout.context, contexts)

    def fitted_to(self, events: Events, sasrec: SASRecModel) -> FusionModel:
        """With the network that learning starts from."""
        job, text = self._job, self._job.corpus.text
        tables = (text.embeddings, text.terms, self._attributes, *self._samples)
        windows, arrays = fit_groups(Past(self.layout, events, job.items, *tables, sasrec))
        layout = self.layout.model_copy(update={"groups": windows})
        layout.features, weights = untrained(Signals(layout, arrays, sasrec).names).export()
        return FusionModel(layout, arrays, sasrec, weights)

    def _catalog_attributes(self, row: int, names: set[str]) -> Attributes:
        if not names:
            return {}
        stored = self._job.corpus.catalog.stored
        found = chain(
            encoding.text_attributes(stored.text(row)).items(), stored.attributes(row).items()
        )
        return {name: value for name, value in found if name in names}


def _inline_names(case: Case) -> set[str]:
    return {
        name for item in case.retrieved if isinstance(item, Mention) for name in item.attributes
    }


def _has_inline_text(case: Case) -> bool:
    return any(isinstance(item, Mention) and not item.text.is_blank for item in case.retrieved)


def _new_item_share(job: Job) -> float:
    stage = job.validation
    counts = np.bincount(stage.visible.items, minlength=job.items)
    return float((counts[stage.targets] == 0).mean()) if len(stage) else 0.0


def _commonest_types(job: Job) -> list[str]:
    names, types = job.corpus.type_names, job.validation.whole.types
    counts = np.bincount(types[types >= 0], minlength=len(names))
    kept = {names[at] for at in (-counts).argsort(kind="stable")[:MOST_TYPES] if counts[at]}
    return sorted((kept | set(job.corpus.target_types)) - {""})


def _encoded(columns: Columns, records: Sequence[Attributes]) -> encoding.Encoded:
    return encoding.overwrite(
        encoding.blank(columns, len(records)), columns, dict(enumerate(records))
    )


def _spread(values: Sequence[T], most: int) -> Sequence[T]:
    return values[:: max(-(-len(values) // most), 1)]
