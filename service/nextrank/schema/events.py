"""Users' item sequences in two flat arrays, which stays small for millions of events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextrank.arrays import Ints, Times


@dataclass(frozen=True)
class Sequences:
    offsets: NDArray[np.int64]  # user u has items[offsets[u]:offsets[u + 1]], oldest first
    items: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, user: int) -> NDArray[np.int64]:
        return self.items[self.offsets[user] : self.offsets[user + 1]]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def users(self) -> NDArray[np.int64]:
        """Each event's user."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def positions(self) -> NDArray[np.int64]:
        """Each event's place in its user's sequence."""
        return np.arange(len(self.items)) - np.repeat(self.offsets[:-1], self.lengths)

    def first(self, counts: NDArray[np.int64]) -> "Sequences":
        """Each user's first `counts[user]` items."""
        kept = self.positions < np.repeat(counts, self.lengths)
        return Sequences(np.concatenate([[0], np.cumsum(counts)]), self.items[kept])


@dataclass(frozen=True)
class EventLog:
    """No user has the same item, type and time twice."""

    user_ids: list[str]  # sorted, so that the order of a file's rows does not matter
    item_ids: list[str]  # sorted
    sequences: Sequences  # of indices into `item_ids`
    times: Times | None  # one per event in `sequences.items`
    types: Ints | None = None  # likewise, as indices into `type_names`
    type_names: tuple[str, ...] = ()  # sorted
