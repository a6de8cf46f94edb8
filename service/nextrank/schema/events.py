"""Holds a log as it was read: its ids, its events with their details, and its logins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextrank.numeric.arrays import Bools, Ints, Times
from nextrank.schema.baskets import NO_ORDER, basket_times
from nextrank.schema.columns import Amounts, Entries
from nextrank.schema.event_types import BY_NAME
from nextrank.schema.sequences import NO_TYPE, Events, Sequences, distinct, taken


class Texts(NamedTuple):
    """Holds a text for each event, such as its order id."""

    codes: Ints  # places in `names`, or -1 where an event has none
    names: Sequence[str]  # sorted

    def at(self, events: slice | Ints) -> list[str | None]:
        return [None if code < 0 else self.names[code] for code in self.codes[events].tolist()]


class LoginRow(NamedTuple):
    visitor: str  # its key
    time: float
    user_id: str


@dataclass(frozen=True)
class EventLog:
    """A log holds events as they were sent: under their user's key, or else their visitor's.

    No key has the same item, type, time and order twice.
    """

    user_ids: list[str]  # the keys, sorted, so that the order of a file's rows does not matter
    item_ids: list[str]  # sorted
    sequences: Sequences  # of indices into `item_ids`
    times: Times | None  # one per event in `sequences.items`
    types: Ints | None = None  # likewise, as indices into `type_names`
    type_names: tuple[str, ...] = ()  # sorted
    amounts: Amounts | None = None
    orders: Texts | None = None
    queries: Texts | None = None
    logins: Sequence[LoginRow] = ()  # sorted

    @property
    def events(self) -> Events:
        offsets, items = self.sequences.offsets, self.sequences.items
        times = np.full(len(items), np.nan) if self.times is None else self.times
        types = self.types
        if types is None:  # a byte each, as every split of the log copies them
            types = np.full(len(items), NO_TYPE, np.int8)
        return Events(offsets, items, times, types, self.amounts)

    @property
    def moves_events(self) -> bool:
        """Say whether logins or orders may put a person's events in another order than this."""
        return self.times is not None and bool(self.logins or self.orders)

    def by_person(self) -> tuple[list[str], Events]:
        """Return the people's keys and their events, with visitors joined and orders as baskets.

        This is what `schema.people` gives for each of them once all logins are known.
        """
        keys, events = self.user_ids, self.events
        if not self.moves_events:
            return keys, events
        events = replace(events, places=np.arange(len(events.items)), senders=events.users)
        if self.logins:
            keys, people, joined_at = self._joined(events)
            events = replace(events, joined_at=joined_at).regrouped(people, len(keys))
        if self.orders:
            times = basket_times(events.users, events.times, self._order_ranks()[events.places])
            events = replace(events, times=times, own_times=events.times)
            events = events.regrouped(events.users, len(keys))
        return keys, events

    def entries(self, events: slice | Ints) -> Entries:
        """Return these events as a request would carry them."""
        types = None if self.types is None else self._names[1][self.types[events]].tolist()
        return Entries(
            self._names[0][self.sequences.items[events]].tolist(),
            times=None if self.times is None else self.times[events].copy(),
            types=types,
            amounts=taken(self.amounts, events),
            orders=self.orders.at(events) if self.orders else None,
        )

    def only(self, kept: Bools, logins_until: float) -> "EventLog":
        """Return the log of these events and of the logins up to a time, without unused ids."""
        users, lengths = np.unique(self.sequences.users[kept], return_counts=True)
        items, places = np.unique(self.sequences.items[kept], return_inverse=True)
        return EventLog(
            [self.user_ids[user] for user in users.tolist()],
            [self.item_ids[item] for item in items.tolist()],
            Sequences(np.append(0, lengths.cumsum()), places),
            taken(self.times, kept),
            taken(self.types, kept),
            self.type_names,
            taken(self.amounts, kept),
            _texts_at(self.orders, kept),
            _texts_at(self.queries, kept),
            [login for login in self.logins if login.time <= logins_until],
        )

    @cached_property
    def _names(self) -> tuple[np.ndarray, np.ndarray]:
        types = [*(name or None for name in self.type_names), None]
        return np.array(self.item_ids, object), np.array(types, object)

    def _order_ranks(self) -> Ints:
        """Rank each event's order id and type together. A return is no line of its order."""
        assert self.orders is not None
        codes, types = self.orders.codes.astype(np.int64), self.events.types
        is_line = np.array([not BY_NAME.of(name).negative for name in (*self.type_names, "")])
        ranks = codes * (len(self.type_names) + 1) + types + 1
        return np.where((codes >= 0) & is_line[types], ranks, NO_ORDER)

    def _joined(self, events: Events) -> tuple[list[str], Ints, Times]:
        """Return the people's keys, and each event's person with the time of that login."""
        visitors, times, users = zip(*self.logins, strict=True)
        keys = sorted({*self.user_ids, *users})
        places = {key: place for place, key in enumerate(keys)}
        people = np.array([places[key] for key in self.user_ids])[events.users]
        joined_at, at = np.full(len(people), -np.inf), np.array(times)
        logged_in = np.array([places[user] for user in users])
        firsts = dict(zip(reversed(visitors), reversed(range(len(at))), strict=True))
        lasts = dict(zip(visitors, range(len(at)), strict=True))
        for row, key in enumerate(self.user_ids):
            if (first := firsts.get(key)) is not None:
                own = slice(*events.offsets[row : row + 2])
                later = at[first + 1 : lasts[key] + 1]
                logins = first + later.searchsorted(events.times[own], "right")
                people[own], joined_at[own] = logged_in[logins], at[logins]
        used, people = np.unique(people, return_inverse=True)
        return [keys[place] for place in used.tolist()], people, joined_at


def _texts_at(texts: Texts | None, kept: Bools) -> Texts | None:
    if texts is None:
        return None
    used = distinct(codes := texts.codes[kept])
    used = used[used >= 0]
    names = [texts.names[code] for code in used.tolist()]
    return Texts(np.where(codes < 0, -1, used.searchsorted(codes)), names) if names else None
