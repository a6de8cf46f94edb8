"""Looks up a request's history and candidates in the catalog, once, and drops repeat candidates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import time as now

import numpy as np

from nextrank.backends.base import Notice, Traits
from nextrank.engine.request import Request
from nextrank.numeric.arrays import Ints, Times
from nextrank.rules.model import Rules
from nextrank.schema.catalog import Catalog
from nextrank.schema.columns import Entries, Items
from nextrank.text.messages import some_names


@dataclass(slots=True)
class Resolved:
    time: float  # the moment to rank for
    user_id: str | None
    events: Entries  # the history, with its times and types
    history: Items
    sent: Entries  # the candidates
    candidates: Items  # those that have not been removed
    indices: Ints  # the place of each in `sent`
    is_oldest_first: bool  # the history's times ascend, or it has none

    def keep(self, places: Ints) -> None:
        if len(places) < len(self.indices):
            self.candidates, self.indices = self.candidates.take(places), self.indices[places]

    def against(self, catalog: Catalog) -> "Resolved":
        """Return the same lists looked up in `catalog`, for a backend with another bundle."""
        if catalog.stored is self.history.stored:
            return self
        candidates = catalog.items(self.sent).take(self.indices)
        return replace(self, history=catalog.items(self.events), candidates=candidates)


def resolve(
    request: Request, events: Entries, catalog: Catalog, warnings: list[Notice]
) -> Resolved:
    sent, ids = request.candidates, request.candidates.ids
    time = now() if request.time is None else request.time
    user_id = request.user_id
    if stand_in := request.subject.stand_in:
        user_id, events = None, Entries(stand_in)
    history, candidates = catalog.items(events), catalog.items(sent)
    times, indices = events.times, np.arange(len(ids))
    ascend = times is None or not np.count_nonzero(times < np.fmax.accumulate(times))
    resolved = Resolved(time, user_id, events, history, sent, candidates, indices, ascend)
    if len(set(ids)) < len(ids):
        first = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
        resolved.keep(np.sort(list(first.values())))
        repeated = (item_id for item_id, count in Counter(ids).items() if count > 1)
        message = f"Repeated candidates count once, at their first index: {some_names(repeated)}."
        warnings.append(Notice("duplicate_candidates", message))
    if not ascend:
        message = (
            "The history's times are out of order. Send it oldest first: only a backend that "
            "`reads_times` sorts it."
        )
        warnings.append(Notice("history_order", message))
    return resolved


def ignored_keys(request: Request, rules: Rules, traits: Sequence[Traits]) -> list[Notice]:
    """Warn of keys on the items that neither a rule nor a backend with these traits has read."""
    has_types = request.history is not None and request.history.types
    read = rules.attributes.union(*(each.attributes for each in traits))
    ignored = [key for key, readable in request.item_keys.items() if not (readable and key in read)]
    reads_types = isinstance(rules.exclude_seen, frozenset) or any(t.event_types for t in traits)
    if has_types and not reads_types:
        ignored.append("type")
    message = f"These item keys were ignored: {some_names(ignored)}."
    return [Notice("ignored_keys", message)] if ignored else []


def by_time(times: Times) -> Ints:
    """Return the places that sort events oldest first. An event without a time stays put."""
    places, timed = np.arange(len(times)), (~np.isnan(times)).nonzero()[0]
    places[timed] = timed[times[timed].argsort(kind="stable")]
    return places
