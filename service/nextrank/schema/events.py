"""Holds users' events in flat arrays, which stay small for millions of events."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextrank.numeric.arrays import Bools, Ints, Times

NO_TYPE = -1
EARLIEST_DATE = 3e8  # 1979


@dataclass(frozen=True)
class Sequences:
    offsets: Ints  # user u has items[offsets[u]:offsets[u + 1]], oldest first
    items: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def users(self) -> Ints:
        """Return the user of each event."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def positions(self) -> Ints:
        """Return each event's place in its user's sequence."""
        return np.arange(len(self.items)) - np.repeat(self.offsets[:-1], self.lengths)


@dataclass(frozen=True)
class Events(Sequences):
    """Adds times and types to sequences. One user's events at one time form a basket."""

    times: Times
    types: Ints  # NO_TYPE where the log has none

    @property
    def timed(self) -> bool:
        return len(self.times) > 0 and not np.isnan(self.times[0])

    @property
    def by_clock(self) -> bool:
        """Say whether the times are dates, and not steps counted from each user's start."""
        return self.timed and bool(np.median(self.times) > EARLIEST_DATE)

    @cached_property
    def repeat_rate(self) -> float:
        """Return the share of events, after each user's first, with an earlier basket's item."""
        pairs = self.users << 32 | self.items
        order = pairs.argsort(kind="stable")
        repeats = (np.diff(pairs[order]) == 0) & (np.diff(self.times[order]) != 0)
        later_events = len(pairs) - int(np.count_nonzero(self.lengths))
        return float(np.count_nonzero(repeats) / max(later_events, 1))

    @cached_property
    def basket_offsets(self) -> Ints:
        """Return the baskets' bounds: basket b is events[bounds[b]:bounds[b + 1]]."""
        opens = np.ones(len(self.items) + 1, np.bool_)
        opens[1:-1] = self.times[1:] != self.times[:-1]  # NaN != NaN, so untimed events stand alone
        opens[self.offsets] = True
        return np.flatnonzero(opens)

    @property
    def baskets(self) -> Ints:
        """Return the basket of each event."""
        sizes = np.diff(self.basket_offsets)
        return np.repeat(np.arange(len(sizes)), sizes)

    def where(self, kept: Bools) -> "Events":
        offsets = np.append(0, kept.cumsum())[self.offsets]
        return Events(offsets, self.items[kept], self.times[kept], self.types[kept])

    def in_order(self) -> "Events":
        """Return the events without times, so that there are no baskets and each is a step."""
        return replace(self, times=np.broadcast_to(np.nan, self.times.shape))


@dataclass(frozen=True)
class EventLog:
    """A log holds events with their ids. No user has the same item, type and time twice."""

    user_ids: list[str]  # sorted, so that the order of a file's rows does not matter
    item_ids: list[str]  # sorted
    sequences: Sequences  # of indices into `item_ids`
    times: Times | None  # one per event in `sequences.items`
    types: Ints | None = None  # likewise, as indices into `type_names`
    type_names: tuple[str, ...] = ()  # sorted

    @property
    def events(self) -> Events:
        offsets, items = self.sequences.offsets, self.sequences.items
        times = np.full(len(items), np.nan) if self.times is None else self.times
        types = np.full(len(items), NO_TYPE) if self.types is None else self.types
        return Events(offsets, items, times, types)
