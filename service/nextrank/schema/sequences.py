"""Holds users' events in flat arrays, which stay small for millions of events."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from nextrank.numeric.arrays import Bools, Ints, Times
from nextrank.schema.columns import Amounts

NO_TYPE = -1
EARLIEST_DATE = 3e8  # 1979
Column = TypeVar("Column", bound=np.ndarray)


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

    @property
    def remaining(self) -> Ints:
        """Return how many of its user's events come after each event."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.items))


@dataclass(frozen=True)
class Events(Sequences):
    """Adds times and types to sequences. One user's events at one time form a basket.

    The optional columns are None wherever they would say nothing.
    """

    times: Times
    types: Ints  # NO_TYPE where the log has none
    amounts: Amounts | None = None
    is_negative: Bools | None = None
    places: Ints | None = None  # in the log, where logins or orders have moved events
    own_times: Times | None = None  # where an order has given events its time
    senders: Ints | None = None  # each event's key in the log
    joined_at: Times | None = None  # of the login that made a visitor's event its user's, or -inf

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

    @cached_property
    def positive(self) -> "Events":
        """Return the events without the returns and dislikes."""
        return self if self.is_negative is None else self.where(~self.is_negative)

    def where(self, kept: Bools) -> "Events":
        offsets = np.append(0, kept.cumsum())[self.offsets]
        return self._taking(kept, offsets)

    def in_order(self) -> "Events":
        """Return the events without times, so that there are no baskets and each is a step."""
        return replace(self, times=np.broadcast_to(np.nan, self.times.shape))

    def regrouped(self, users: Ints, count: int) -> "Events":
        """Return the events sorted by these users and by time. Ties keep their order."""
        order = np.lexsort((self.times, users))
        offsets = np.append(0, np.bincount(users, minlength=count).cumsum())
        return self._taking(order, offsets)

    def _taking(self, chosen: Bools | Ints, offsets: Ints) -> "Events":
        columns = (
            taken(getattr(self, name), chosen) for name in list(self.__dataclass_fields__)[1:]
        )
        return Events(offsets, *columns)  # type: ignore[arg-type]


def distinct(values: Ints) -> Ints:
    """Return `np.unique(values)` by sorting, as its hashing is far slower for a whole log."""
    return np.unique(values, return_counts=True)[0]


def taken(column: Column | None, chosen: Bools | Ints | slice) -> Column | None:
    return None if column is None else column[chosen]  # type: ignore[return-value]
