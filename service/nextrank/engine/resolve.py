"""Looks up a request's lists, once, with each candidate once."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nextrank.arrays import Ints, Times
from nextrank.backends.base import Notice
from nextrank.catalog import Catalog
from nextrank.engine.request import Request, some_names
from nextrank.schema.columns import Items


@dataclass(slots=True)
class Resolved:
    catalog: Catalog
    history: Items
    candidates: Items
    indices: Ints  # each candidate's place in the request

    def keep(self, places: Ints) -> None:
        self.candidates, self.indices = self.candidates.take(places), self.indices[places]

    def against(self, catalog: Catalog, request: Request) -> "Resolved":
        """The same lists, for a backend with another bundle."""
        if catalog.stored is self.catalog.stored:
            return self
        candidates = catalog.items(request.candidates).take(self.indices)
        return Resolved(catalog, catalog.items(request.history), candidates, self.indices)


def resolve(request: Request, catalog: Catalog, warnings: list[Notice]) -> Resolved:
    ids = request.candidates.ids
    history, candidates = catalog.items(request.history), catalog.items(request.candidates)
    resolved = Resolved(catalog, history, candidates, np.arange(len(ids)))
    if len(set(ids)) < len(ids):
        first = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
        resolved.keep(np.sort(list(first.values())))
        repeated = (item_id for item_id, count in Counter(ids).items() if count > 1)
        message = f"Repeated candidates count once, at their first index: {some_names(repeated)}."
        warnings.append(Notice("duplicate_candidates", message))
    if (times := request.history.times) is not None and not is_oldest_first(times):
        message = (
            "The history's times are out of order. Send it oldest first: only a backend that "
            "`reads_times` sorts it."
        )
        warnings.append(Notice("history_order", message))
    return resolved


def is_oldest_first(times: Times) -> bool:
    return not (times < np.fmax.accumulate(times)).any()


def by_time(times: Times) -> Ints:
    """Places, oldest first. An event without a time stays where it is."""
    places, timed = np.arange(len(times)), (~np.isnan(times)).nonzero()[0]
    places[timed] = timed[times[timed].argsort(kind="stable")]
    return places
