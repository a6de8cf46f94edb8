"""Builds the tables behind `fusion`'s signals, and reads them for items given by row."""

import numpy as np

from nextrank.arrays import Arrays, Bools, Floats, Ints
from nextrank.fitting.job import Job
from nextrank.models.sasrec.model import MAX_LENGTH, SASRecModel
from nextrank.models.signals import REMEMBERED_ITEMS, UNKNOWN, Lineup, Signals
from nextrank.schema.events import Sequences
from nextrank.text import terms
from nextrank.training.neighbours import count_neighbours
from nextrank.training.taste import taste_vectors

REFERENCE_ITEMS = 512


class RowSignals:
    def __init__(self, job: Job, events: Sequences, sasrec: SASRecModel) -> None:
        self.job, self.sasrec = job, sasrec
        self.counts = np.bincount(events.items, minlength=len(job.terms))
        sampled = np.random.default_rng(0).choice(events.items, REFERENCE_ITEMS)
        self.arrays: Arrays = {
            **count_neighbours(events, job.items),
            "statistics": _item_statistics(events, job.items),
            "taste": taste_vectors(events, job.items + 1),
            "idf": terms.fit_idf(terms.words(job.terms)),
            "mean_embedding": job.embeddings[: job.items].mean(axis=0),
            "reference": sasrec.items[sampled],
        }
        self._signals = Signals(self.arrays, sasrec)

    def features(self, history: Ints, candidates: Ints, as_new: Bools | None = None) -> Floats:
        """`as_new` says, for each row of the catalog, whether to hide that item's events."""
        rows = np.concatenate([history[-MAX_LENGTH:], candidates])
        unknown = self.counts[rows] == 0
        if as_new is not None:
            unknown |= as_new[rows]
        lineup = Lineup(
            len(rows) - len(candidates),
            np.where(unknown, UNKNOWN, rows),
            self.job.embeddings.take(rows, axis=0),
            self.job.terms.take(rows, axis=0),
            history[-REMEMBERED_ITEMS:].tolist(),
            candidates.tolist(),
        )
        return self._signals.features(lineup)


def _item_statistics(events: Sequences, items: int) -> Floats:
    """ITEM_STATISTICS, with one more row for a new item.

    An item that comes late in users' sequences is a recent one, which holds without any clock.
    """
    lengths, positions = np.repeat(events.lengths, events.lengths), events.positions
    counts = np.bincount(events.items, minlength=items + 1)
    late = np.bincount(events.items, 0.5 ** (lengths - 1 - positions), items + 1)
    places = np.bincount(events.items, (positions + 0.5) / lengths, items + 1)
    columns = [np.log1p(counts), np.log1p(late), (places + 1) / (counts + 2), counts == 0]
    return np.stack(columns, axis=1).astype(np.float32)
