"""Plays a log into the counters that live state keeps, up to one moment after another."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Arrays, Ints, Times
from nextrank.schema.activity import Activity
from nextrank.schema.cases import Case
from nextrank.schema.choices import NO_CHOICES, Choices
from nextrank.schema.items import NO_ROW
from nextrank.schema.sequences import Events
from nextrank.training.prepare.choices import ChoiceStream
from nextrank.training.prepare.corpus import Corpus
from nextrank.training.prepare.split import Stage, TargetTypes


class Stream(NamedTuple):
    times: Times  # ascending
    rows: Ints


class Timeline(NamedTuple):
    """A timeline holds one stream for each of the counters that `fusion` learns from."""

    events: Stream
    targets: Stream
    shown: Stream
    choices: ChoiceStream | None = None
    counted: Choices = (
        NO_CHOICES  # the choices before `counted_until`, which every feed starts with
    )
    counted_until: float = np.inf

    @classmethod
    def of(
        cls, corpus: Corpus, events: Events, target_types: TargetTypes, cases: Sequence[Case] = ()
    ) -> "Timeline":
        events = events.positive
        # Live counters get each of an order's lines at its own time.
        sent = events.times if events.own_times is None else events.own_times
        order = sent.argsort(kind="stable") if events.timed else np.arange(0)
        wanted = order[target_types[events.types[order]]] if corpus.target_types else order[:0]
        timed = sorted((c for c in cases if c.time is not None), key=lambda case: case.time or 0)
        lists = [case.ids() if case.shown is None else case.shown for case in timed]
        row = corpus.catalog.rows.get
        rows = np.array([row(name, NO_ROW) for names in lists for name in names], np.int64)
        times = np.array([case.time for case in timed], np.float64).repeat(list(map(len, lists)))
        return cls(
            Stream(sent[order], events.items[order]),
            Stream(sent[wanted], events.items[wanted]),
            Stream(times[rows != NO_ROW], rows[rows != NO_ROW]),
        )

    def with_choices(self, corpus: Corpus, stage: Stage, cases: Sequence[Case]) -> "Timeline":
        """Add what followed queries. Only a stage that is cut by time plays its hidden ones."""
        if stage.cut is None:
            return self._replace(counted=Choices(ChoiceStream.of(corpus, stage.visible).counted()))
        choices = ChoiceStream.of(corpus, stage.whole, cases)
        counted = Choices(choices.counted(stage.cut))
        return self._replace(choices=choices, counted=counted, counted_until=stage.cut)


class Feed:
    """A feed plays a timeline into a set of counters, as a service does with live events."""

    def __init__(self, corpus: Corpus, timeline: Timeline, with_shown: bool = True) -> None:
        self._corpus, self._timeline = corpus, timeline
        self._streams = (timeline.events, timeline.targets, timeline.shown)[: 2 + with_shown]
        self._chosen = 0
        self._start({}, -np.inf)

    def resumed_at(self, time: float) -> "Feed":
        """Return a feed that has this one's counts, misses what follows, and goes on at `time`."""
        resumed = copy(self)
        resumed._start({name: each.copy() for name, each in self._activity.arrays().items()}, time)
        return resumed

    def before(self, time: float) -> Activity:
        """Return the counters with all that came strictly before `time`. It must not go back."""
        if np.isnan(time):  # nothing is known to precede a case without a time
            return self._activity
        counters = self._activity.events, self._activity.targets, self._activity.shown
        for at, (times, rows) in enumerate(self._streams):
            start, stop = self._played[at], int(times.searchsorted(time))
            if stop > start:
                counters[at].add(rows[start:stop], times[start:stop])
                self._played[at] = stop
        if self._timeline.choices:
            queries, codes, rows, times = self._timeline.choices
            for at in range(self._chosen, stop := int(times.searchsorted(time))):
                self._activity.choices.add(queries[codes[at]], rows.item(at), times.item(at))
            self._chosen = max(self._chosen, stop)
        return self._activity

    def _start(self, counts: Arrays, time: float) -> None:
        self._activity = self._corpus.activity(counts)
        self._played = [int(times.searchsorted(time)) for times, _ in self._streams]
        choices, counted, until = self._timeline[3:]
        self._activity.choices = counted.with_live({})
        self._chosen = int(choices.times.searchsorted(max(until, time))) if choices else 0
