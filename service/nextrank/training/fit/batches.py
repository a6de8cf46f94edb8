"""Cuts sequences into the padded batches that a sequence model reads."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextrank.numeric.arrays import Bools, Ints
from nextrank.schema.sequences import Events, Sequences


@dataclass(frozen=True)
class Windows:
    """Each window is a stretch of one user's events, given by its start in the log."""

    starts: Ints
    lengths: Ints

    @classmethod
    def before(cls, sequences: Sequences, users: Ints, ends: Ints, length: int) -> "Windows":
        lengths = np.minimum(ends - sequences.offsets[users], length)
        return cls(ends - lengths, lengths)

    @classmethod
    def covering(cls, sequences: Sequences, length: int) -> "Windows":
        """Return windows that overlap by one item, to predict all but a user's first once."""
        positions = sequences.positions
        ends = np.flatnonzero((sequences.remaining % (length - 1) == 0) & (positions > 0))
        lengths = np.minimum(positions[ends] + 1, length)
        return cls(ends + 1 - lengths, lengths)

    def padded(self, chosen: Ints) -> tuple[Ints, Bools]:
        """Return the windows' places in the log, right-padded with the last, and the real ones."""
        lengths = self.lengths[chosen, None]
        steps = np.arange(lengths.max())
        return self.starts[chosen, None] + np.minimum(steps, lengths - 1), steps < lengths

    def by_length(self, tokens: int, rng: np.random.Generator) -> Iterator[Ints]:
        """Yield shuffled batches of windows of similar length, which need little padding."""
        order = np.argsort(self.lengths + rng.random(len(self.lengths)))
        cuts = np.flatnonzero(np.diff(np.cumsum(self.lengths[order]) // tokens)) + 1
        batches = np.split(order, cuts) if len(order) else []
        for index in rng.permutation(len(batches)):
            yield batches[index]


def next_items(events: Events, rng: np.random.Generator) -> tuple[Ints, Bools]:
    """Return for each event an item drawn from the user's next basket, and whether there is one.

    No item is predicted from its own basket, so the order inside one teaches nothing.
    """
    bounds, following = events.basket_offsets, events.baskets + 1
    starts = bounds[following]
    exists = starts < np.repeat(events.offsets[1:], events.lengths)
    sizes = bounds.take(following + 1, mode="clip") - starts
    drawn = starts + (rng.random(len(starts)) * sizes).astype(np.int64)
    return np.where(exists, events.items.take(drawn, mode="clip"), events.items), exists


def shuffled(count: int, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    order = rng.permutation(count)
    for start in range(0, count, size):
        yield order[start : start + size]
