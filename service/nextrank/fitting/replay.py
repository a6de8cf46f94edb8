"""Plays a log into the counters that live state keeps, up to one moment after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextrank.arrays import Ints, Times
from nextrank.fitting.corpus import Corpus
from nextrank.fitting.split import TargetTypes
from nextrank.schema.activity import Activity
from nextrank.schema.cases import Case
from nextrank.schema.events import Events
from nextrank.schema.items import NO_ROW


class Stream(NamedTuple):
    times: Times  # ascending
    rows: Ints


class Timeline(NamedTuple):
    """A stream for each of `Activity`'s counters."""

    events: Stream
    targets: Stream
    shown: Stream

    @classmethod
    def of(
        cls, corpus: Corpus, events: Events, target_types: TargetTypes, cases: Sequence[Case] = ()
    ) -> "Timeline":
        order = events.times.argsort(kind="stable") if events.timed else np.arange(0)
        wanted = order[target_types[events.types[order]]] if corpus.target_types else order[:0]
        timed = [case for case in cases if case.time is not None]
        lists = [case.ids() if case.shown is None else case.shown for case in timed]
        row = corpus.catalog.rows.get
        rows = np.array([row(name, NO_ROW) for names in lists for name in names], np.int64)
        times = np.array([case.time for case in timed], np.float64).repeat(list(map(len, lists)))
        return cls(
            Stream(events.times[order], events.items[order]),
            Stream(events.times[wanted], events.items[wanted]),
            Stream(times[rows != NO_ROW], rows[rows != NO_ROW]),
        )


class Feed:
    def __init__(self, corpus: Corpus, timeline: Timeline, with_shown: bool = True) -> None:
        self._activity = activity = Activity({}, corpus.catalog.stored.ids, corpus.target_types)
        counters = (activity.events, activity.targets, activity.shown)[: 2 + with_shown]
        self._streams = list(zip(counters, timeline, strict=False))
        self._played = [0] * len(counters)

    def before(self, time: float) -> Activity:
        """With all that came strictly before `time`, which must not go back."""
        for at, (counter, (times, rows)) in enumerate(self._streams):
            start, stop = self._played[at], int(times.searchsorted(time))
            if stop > start:
                counter.add(rows[start:stop], times[start:stop])
                self._played[at] = stop
        return self._activity
