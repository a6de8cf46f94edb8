"""Divides a log into training, validation and held-out events."""

from dataclasses import dataclass

import numpy as np

from nextrank.arrays import Ints
from nextrank.data.options import Holdout
from nextrank.errors import DataError
from nextrank.schema.events import EventLog, Sequences

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Stage:
    """The events that a model may learn from, and later events for it to predict."""

    visible: Sequences
    whole: Sequences
    users: Ints  # one per target
    places: Ints  # of the targets, in `whole.items`

    def __len__(self) -> int:
        return len(self.users)

    @property
    def targets(self) -> Ints:
        return self.whole.items[self.places]

    def histories(self) -> list[Ints]:
        starts = self.whole.offsets[self.users]
        return [self.whole.items[a:b] for a, b in zip(starts, self.places, strict=True)]

    def select(self, chosen: Ints | slice) -> "Stage":
        return Stage(self.visible, self.whole, self.users[chosen], self.places[chosen])

    def sample(self, size: int, seed: int) -> "Stage":
        return self.select(np.random.default_rng(seed).permutation(len(self))[:size])


def hold_out(log: EventLog, holdout: Holdout) -> Stage:
    """The targets are each user's first held-out event."""
    sequences, counts = log.sequences, _visible_counts(log, holdout)
    users = np.flatnonzero((counts > 0) & (counts < sequences.lengths))
    return Stage(
        sequences.first(counts), sequences, users, sequences.offsets[users] + counts[users]
    )


def validation_stage(sequences: Sequences, wanted_targets: int = 0) -> Stage:
    """Each user's last event; where that gives too few, up to a tenth of each user's events."""
    depth = -(-wanted_targets // len(sequences))
    extra = np.maximum(np.minimum(depth, sequences.lengths // 10) - 1, 0)
    counts = _all_but_last(sequences) - extra
    places = np.flatnonzero(sequences.positions >= np.repeat(counts, sequences.lengths))
    return Stage(sequences.first(counts), sequences, sequences.users[places], places)


def _visible_counts(log: EventLog, holdout: Holdout) -> Ints:
    if holdout == "none":
        return log.sequences.lengths
    if holdout == "last":
        return _all_but_last(log.sequences)
    if log.times is None:
        raise DataError("--holdout time needs a time column. Name one with --time-column.")
    # Events that share the cut's time stay together, on the training side.
    cut = np.quantile(log.times, 1 - HELD_OUT_SHARE, method="lower")
    return np.bincount(log.sequences.users[log.times <= cut], minlength=len(log.sequences))


def _all_but_last(sequences: Sequences) -> Ints:
    """A user's only event stays: there would be no history to predict it from."""
    return sequences.lengths - (sequences.lengths > 1)
