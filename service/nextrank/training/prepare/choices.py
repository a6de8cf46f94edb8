"""Gathers what people chose after each query, from a log's events and from its cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Arrays, Ints, Times
from nextrank.schema.cases import Case
from nextrank.schema.choices import count_choices
from nextrank.schema.sequences import Events
from nextrank.schema.spelling import plain_query
from nextrank.training.prepare.corpus import Corpus

# A case's choice counts only from this much later, or the click's own list would see its answer.
CHOSEN_WITHIN_S = 1800


class ChoiceStream(NamedTuple):
    queries: Sequence[str]  # plain
    codes: Ints
    rows: Ints
    times: Times  # ascending, or NaN

    @classmethod
    def of(cls, corpus: Corpus, events: Events, cases: Sequence[Case] = ()) -> "ChoiceStream":
        events, known = events.positive, corpus.catalog.rows
        codes = corpus.query_codes(events)
        places = np.arange(0) if codes is None else np.flatnonzero(codes >= 0)
        places = places[events.items[places] < len(known)]
        told = [
            (case.subject.query, known[item_id], case.time + CHOSEN_WITHIN_S)
            for case in cases
            if case.subject.query and case.time is not None and events.timed
            for item_id in sorted(case.chosen())
            if item_id in known
        ]
        numbers: dict[str, int] = {}
        typed = [*corpus.queries_at(events, places), *(query for query, _, _ in told)]
        found = [numbers.setdefault(plain_query(query), len(numbers)) for query in typed]
        rows = np.append(events.items[places], np.array([row for _, row, _ in told], np.int64))
        times = np.append(events.times[places], [time for _, _, time in told])
        order = times.argsort(kind="stable")
        return cls(list(numbers), np.array(found, np.int64)[order], rows[order], times[order])

    def counted(self, before: float | None = None) -> Arrays:
        stop = len(self.times) if before is None else int(self.times.searchsorted(before))
        return count_choices(self.queries, self.codes[:stop], self.rows[:stop], self.times[:stop])
