"""Turns a log's baskets and cases into the moments that serving would have been asked about."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from nextrank.features.layout import LONGEST_HISTORY
from nextrank.numeric.arrays import Ints, Times
from nextrank.schema.cases import Case
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries, Items
from nextrank.schema.events import Events
from nextrank.schema.items import NO_ROW
from nextrank.schema.moment import Moment
from nextrank.training.prepare.split import Stage
from nextrank.training.prepare.text import CatalogText


class Corpus:
    def __init__(
        self,
        catalog: Catalog,
        text: CatalogText,
        item_ids: Sequence[str],
        user_ids: Sequence[str],
        type_names: Sequence[str],
        target_types: Sequence[str],
    ) -> None:
        """`item_ids` lists the catalog's items, then those that only held-out events have."""
        self.catalog, self.text, self.item_ids = catalog, text, item_ids
        self.user_ids, self.type_names, self.target_types = user_ids, type_names, target_types
        self._ids = np.array(item_ids, dtype=object)
        self._types = np.array([*(name or None for name in type_names), None], dtype=object)
        self._has_text = np.append(catalog.stored.has_text, False)

    def items(self, rows: Ints) -> Items:
        stored = np.where(rows < len(self.catalog.rows), rows, NO_ROW)
        ids = self._ids[rows].tolist()
        return Items(ids, stored, self._has_text[stored], {}, {}, self.catalog.stored)

    def at_basket(self, stage: Stage, basket: int, candidates: Ints) -> Moment:
        time = stage.whole.times[stage.starts[basket]]
        history = self._history(stage.whole, stage.past(basket))
        return Moment(float(time), *history, self.items(candidates), {})

    def at_case(self, case: Case, events: Events) -> Moment:
        candidates = self.catalog.items(Entries.of(case.candidates()))
        time = np.nan if case.time is None else case.time
        told = case.subject.stand_in or case.history
        if told is None:
            history = self._history(events, past_of(case, events, self.user_ids, self.catalog))
            return Moment(time, *history, candidates, case.context)
        sent = Entries.of(told[-LONGEST_HISTORY:])
        times = np.full(len(sent), np.nan) if sent.times is None else sent.times
        moment = Moment(time, self.catalog.items(sent), times, sent.types, candidates, case.context)
        in_order = np.isnan(times).any() or (np.diff(times) >= 0).all()
        return moment if in_order else moment.with_history(times.argsort(kind="stable"))

    def _history(self, events: Events, past: slice) -> tuple[Items, Times, list[str | None] | None]:
        past = slice(max(past.start, past.stop - LONGEST_HISTORY), past.stop)
        types = self._types[events.types[past]].tolist() if self.type_names else None
        return self.items(events.items[past]), events.times[past], types


def past_of(case: Case, events: Events, user_ids: Sequence[str], catalog: Catalog) -> slice:
    """Return the user's events before the case's time or, without one, before its targets."""
    user = bisect_left(user_ids, case.user_id or "")
    if user == len(user_ids) or user_ids[user] != case.user_id:
        return slice(0, 0)
    start, stop = events.offsets[user : user + 2].tolist()
    if case.time is not None and events.timed:
        return slice(start, start + int(events.times[start:stop].searchsorted(case.time)))
    last_had = {row: start + at for at, row in enumerate(events.items[start:stop].tolist())}
    end = min((last_had.get(catalog.rows.get(name), stop) for name in case.targets), default=stop)
    bounds = events.basket_offsets
    return slice(start, int(bounds[bounds.searchsorted(end, "right") - 1]))
